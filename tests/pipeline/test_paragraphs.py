"""From believed captions to clauses, and from those to paragraphs, alt text and tags."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_scene import see, shipped_names

from diverse_asg.decoders.protocol import Limits, Sentence
from diverse_asg.graph import Graph, GraphObject
from diverse_asg.options import Options
from diverse_asg.pipeline import sentences
from diverse_asg.pipeline.alignment import aligned
from diverse_asg.pipeline.candidates import Candidate
from diverse_asg.pipeline.clauses import Clause
from diverse_asg.pipeline.content_selection import Bars, BelievedFacts
from diverse_asg.pipeline.fact_evidence import Statement, place_of
from diverse_asg.pipeline.paragraphs import Composer, plan, telling
from diverse_asg.pipeline.results import recalled, recorded
from diverse_asg.pipeline.tags import as_tags

BOXES = {"woman": (30, 0, 70, 100), "man": (75, 0, 100, 100), "jacket": (35, 20, 65, 55), "hat": (40, 0, 60, 15)}
BOXES |= {"table": (20, 60, 90, 100), "cake": (50, 50, 60, 62), "tree": (0, 0, 20, 60), "sky": (0, 0, 100, 30)}
BOXES |= {"bed": (0, 50, 40, 100), "beds": (0, 50, 100, 100), "room": (0, 0, 100, 100), "tail": (0, 90, 5, 100)}
BOXES |= {"sign": (0, 0, 10, 10), "door": (0, 70, 15, 90), "hill": (30, 70, 100, 100)}
BOXES |= dict.fromkeys(["boys", "hats"], (20, 0, 80, 100))
BOXES |= {"snow": (0, 70, 90, 100), "tank": (0, 40, 25, 60), "glass": (0, 0, 9, 9), "wine": (0, 0, 8, 8)}
BOXES |= dict.fromkeys(["temple", "building"], (10, 10, 90, 90))
BARS = Bars(0.5, 0.5)
SCENE = see(["woman"])


def caption(text, confidence=0.9, read=None, **boxes):
    def locate(noun, name, taken):
        box = (BOXES | boxes).get(noun.split()[-1])
        return box and GraphObject(id=f"{noun}2" if noun in boxes else noun, box=box, name=noun)

    words = tuple(text.split())
    sentence, graph = aligned(Sentence(words, (), 0), words, shipped_names(), None, locate)
    return replace(Candidate.of(sentence, graph, read).shown, confidence=confidence)


def believed(*texts):
    captions = [caption(text) if isinstance(text, str) else text for text in texts]
    evidence = {"confidence": np.array([one.confidence for one in captions]), "grammar_errors": np.zeros(len(texts))}
    return BelievedFacts(captions, evidence, SCENE, None)


def facts_of(*texts, doubted=()):
    facts = believed(*texts)
    facts.chances |= dict.fromkeys(doubted, 0.1)
    return facts.joined([next(facts.believed(facts.sound[0], BARS)), *facts.clauses(BARS)])


def prompts(planned):
    return [sentence.request(Limits()).prompt.partition(": ")[2] for sentence in planned]


def paragraph(*texts, writer=None, **options):
    captions = [caption(text) if isinstance(text, str) else text for text in texts]
    composer = Composer(writer, Options(long=True, **options))
    return composer.paragraph(plan(facts_of(*captions), [], [], composer.options), captions[0])


class Scripted:
    def __init__(self, *answers):
        self.answers = iter(answers)

    def write(self, requests):
        return [[tuple(text.split()) for text in own.split("|") if text] for own in islice(self.answers, len(requests))]


@pytest.mark.parametrize(
    ("texts", "wanted"),
    [
        (["a woman in a jacket", "a red jacket"], ["a woman in a red jacket"]),
        (["a woman in a red jacket", "a blue jacket on a table"], [..., "a table at the bottom"]),
        (["a woman at a table", "a woman sitting at a table"], ["a woman at a table"]),
        (["a woman in a jacket", "a woman in a jacket holding a cake"], [..., "that woman holding a cake"]),
        (["a woman in a jacket", "a woman in a jacket and a hat"], [..., "that woman in a hat"]),
        (["a woman sitting", "a woman in a jacket", "a black hat"], [..., "that woman in a jacket and a black hat"]),
        (["a woman sitting", "a woman sitting on a background"], [...]),
        (["a woman at a table", "a table with a man"], [...]),
        (["a wooden table", "a green table"], ["a green wooden table", "the table at the bottom"]),
        (["a woman sitting", "a black hat", "a long tail"], [..., "that woman wearing a black hat"]),
        (["a woman sitting", "a man in a hat"], [..., "a man in a hat on the right"]),
        (
            ["a woman sitting", caption("a woman in a hat", woman=BOXES["man"])],
            [..., "another woman in a hat on the right"],
        ),
        (["a woman sitting", "a bare tree", "a red sign"], [..., "a bare tree and a red sign on the left"]),
        (["a woman at a table", "a pink cake", "a cake on a table", "a man"], [..., "a pink cake on the table"]),
        (["a woman sitting", "a tree", caption("a sign", 0.4)], [..., "a tree on the left"]),
        (["a woman sitting", "a tree", "a sign", "a door"], [..., "a tree and a sign and a door on the left"]),
        (["a woman sitting", "a snow covered hill", "white snow"], [..., "a snow covered hill at the bottom"]),
        (["a woman standing on a table", "a woman walking on a hill"], [..., "a hill at the bottom"]),
        (["a woman under a blue sky", "a tree under a blue sky"], [..., "a tree on the left"]),
        (["a woman sitting on a bed", "a man sitting on a bed"], [...]),
        (["a woman in a hat", "a man in a hat"], [...]),
        (["a woman sitting", "a room with a tree"], [..., "a tree on the left", "a room"]),
        (["a woman near a tree by trees"], ["a woman near a tree"]),
        (["a woman sitting", "a woman with hair"], [...]),
        (["a woman at a table with hair"], ["a woman at a table"]),
        (["a tall temple", "a building behind a temple"], [...]),
        (["a woman near a tank", "a tan tank"], ["a woman near a tan tank"]),
        (["a woman in a red hat", "a tall hat"], ["a woman in a tall red hat"]),
        (["a woman in an orange spacesuit", "a woman in a space suit"], ["a woman in an orange spacesuit"]),
        (["a room with a bed", "two beds"], ["a room with two beds"]),
        (
            ["a woman sitting", "a light blue sky", "a bare tree"],
            [..., "a light blue sky at the top ; a bare tree on the left"],
        ),
        (["a woman at a table", "a sign on a table"], [..., "a sign on the left on the table"]),
        (["a woman sitting", "a woman under a tree"], [..., "that woman under a tree on the left"]),
        (["a door near a table"], [..., "the door on the left"]),
        (
            ["people on a hill", "a woman in a red jacket at a table"],
            [..., "a woman in a red jacket", "a table at the bottom"],
        ),
        (["people on a hill", "a woman in a jacket", "a woman on a hill"], [...]),
        (["a woman in a hat", "black hats"], [...]),
        (["two boys playing baseball", "boys are playing baseball"], [...]),
    ],
)
def test_each_fact_stands_once_and_in_its_order(texts, wanted):
    wanted = [texts[0] if text is ... else text for text in wanted]
    assert prompts(plan(facts_of(*texts), [], [], Options())) == wanted


@pytest.mark.parametrize(
    ("kind", "text", "wanted"),
    [
        ("attribute", "red jacket", ["a woman in a jacket holding a pink cake"]),
        ("thing", "cake", ["a woman in a red jacket"]),
        ("relation", "woman in jacket holding cake", ["a woman in a red jacket", "a pink cake in the center"]),
        ("thing", "jacket", ["a woman", "a pink cake in the center"]),
    ],
)
def test_a_doubtful_fact_is_cut_from_its_caption_and_the_sure_ones_stay(kind, text, wanted):
    facts = facts_of("a woman in a red jacket holding a pink cake", doubted=[Statement(kind, text)])
    assert prompts(plan(facts, [], [], Options())) == wanted


def test_a_second_name_for_what_the_detector_finds_in_one_place_is_left_out():
    found = [((0, 0.5, 1, 1), {"lake": 0.3, "bay": 0.2}), ((0, 0, 0.2, 0.6), {"tree": 0.4})]
    captions = [caption(text) for text in ("a woman at a lake", "a woman with a tree by a bay")]
    evidence = {"confidence": np.ones(2), "grammar_errors": np.zeros(2)}
    facts = BelievedFacts(captions, evidence, see(["woman"], *found), None)
    assert [thing.noun for thing in facts.joined(facts.clauses(BARS)).things] == [["woman"], ["lake"], ["tree"]]


def test_the_subject_is_told_with_its_place():
    assert prompts(plan(facts_of("a man sitting"), [], [], Options())) == ["a man sitting", "that man on the right"]


def test_a_doubtful_place_is_not_told():
    facts = facts_of("a woman sitting", "a bare tree", doubted=[Statement("place", "tree on the left")])
    assert prompts(plan(facts, [], [], Options()))[1] == "a bare tree"


@pytest.mark.parametrize("text", ["a tall glass pyramid", "a bottle of wine"])
def test_no_clause_ends_within_a_noun_phrase(text):
    facts = believed(text)
    facts.chances |= {one: 0.1 for one in facts.chances if one.kind == "relation"}
    assert [clause.words for clause in facts.clauses(BARS)] == [["wine"]] * text.endswith("wine")


@pytest.mark.parametrize(
    ("box", "place"),
    [((0, 0, 1, 1), ""), ((0, 0.4, 0.6, 0.6), ""), ((0.7, 0, 1, 1), "on the right"), ((0, 0.7, 1, 1), "at the bottom")],
)
def test_only_a_box_near_an_edge_has_a_place(box, place):
    assert place_of(box) == place


def test_what_the_writer_says_is_aligned_and_its_graph_gives_it_again():
    writer = Scripted("a woman sits at a wooden table", "she wears a red jacket , and holds a cake")
    texts = "a woman sitting at a wooden table", "a woman in a red jacket", caption("a woman holding a cake", 0.6)
    said = paragraph(*texts, writer=writer)
    assert said.text == "A woman sits at a wooden table. She wears a red jacket, and holds a cake."
    roles = {word.word: (word.role, *word.objects) for word in said.alignment}
    assert [roles[word] for word in ("She", "red", "jacket,", "sits")] == [
        ("object", "woman"),
        ("attribute", "jacket"),
        ("object", "jacket"),
        ("relation", "woman", "table"),
    ]
    assert said.confidence == pytest.approx(0.8)
    assert recalled(recorded(said, "photo").graph, "photo", Options(long=True)).alignment == said.alignment


@pytest.mark.parametrize("wrong", ["a red woman in a jacket", "a red jacket in a woman", "a woman in a red"])
def test_a_sentence_that_moves_a_fact_gives_way_to_the_next_or_to_the_caption(wrong):
    text = "a woman in a red jacket"
    assert paragraph(text, writer=Scripted(f"{wrong}|a woman wears a red jacket")).text == "A woman wears a red jacket."
    assert paragraph(text, writer=Scripted(wrong)).text == "A woman in a red jacket."


def test_words_that_no_caption_held_can_be_avoided_too():
    said = paragraph("a woman sitting", "a black hat", "a bare tree", avoid="wear, left")
    assert said.text == "A woman sitting. A bare tree."


def test_a_later_sentence_needs_a_verb():
    writer = Scripted("a woman sitting", "a bare tree on the left|a bare tree is on the left")
    assert paragraph("a woman sitting", "a bare tree", writer=writer).text.endswith(". A bare tree is on the left.")


def test_the_writer_gets_no_word_that_no_fact_holds_and_none_that_is_banned():
    [_, sentence] = plan(facts_of("a woman sitting", "a woman holding a pink cake"), [], [], Options())
    request = sentence.request(Limits(banned=frozenset({"holds", "she"})))
    assert sorted(map(min, request.required)) == ["cake", "held", "pink"]
    assert request.optional - sentences.LINKING_WORDS == {"woman", "her"}
    assert not any("holds" in forms for forms in request.required)


def test_a_thing_that_the_sentence_before_was_not_about_must_be_named():
    *_, sentence = plan(facts_of("a woman at a table", "a cake on a table"), [], [], Options())
    assert sorted(map(min, sentence.request(Limits()).required)) == ["cake", "table"]


def test_labels_and_quotations_stay_as_they_are():
    graph = Graph(objects=(GraphObject(id="sign", box=BOXES["woman"], name="woman", label="小白"),))
    named = Candidate.of(Sentence(("a", "woman", "sitting"), (0, 1, 0), 0, ((1, 2),)), graph).shown
    named = replace(named, confidence=0.9)
    sign = caption('a sign that says "', read="Wet Paint, Keep Off.")
    said = paragraph(named, "a woman in a hat", sign)
    assert said.text == '小白 sitting. 小白 in a hat. A sign that says "Wet Paint, Keep Off." on the left.'
    assert [entry.box for entry in said.graph.objects] == [BOXES["woman"], BOXES["hat"], BOXES["sign"]]


def test_alt_text_takes_the_most_facts_that_fit():
    captions = [caption("a woman sitting"), caption("a woman in a hat", 0.8), caption("a woman holding a cake", 0.7)]
    planned = telling(facts_of(*captions, "a bare tree"), [Clause.plain("a painting", 1)])
    assert prompts(planned)[0] == "a painting ; a woman sitting ; the woman in a hat ; the woman holding a cake"
    short = "a painting of a woman in a hat sitting"
    writer = Scripted(f"{short} and holding a cake", short, "")
    said = Composer(writer, Options(alt_text=True, prefix="x" * 80)).alt_text(planned, captions[0])
    assert (said.text, said.confidence) == (short, 0.8)


def test_tags_say_each_thing_once_with_its_attributes():
    captions = list(map(caption, ["a woman sitting at a table", "a woman holding a pink cake", "a wooden table"]))
    tags = as_tags(facts_of(*captions), ["black and white"], captions[0], None)
    assert tags.text == "woman, sitting, wooden table, pink cake, black and white"
    assert [word.objects[0] for word in tags.alignment if word.role == "object"] == ["woman", "table", "cake"]
    assert as_tags(facts_of(*captions), [], captions[0], 3).text == "woman, sitting"


PHRASES = st.tuples(st.sampled_from(["a", "a red", "a tall blue"]), st.sampled_from(sorted(BOXES))).map(" ".join)
LINKS = st.sampled_from([" on ", " and ", " holding ", " in "])
TEXTS = st.tuples(LINKS, st.lists(PHRASES, min_size=1, max_size=3)).map(lambda drawn: drawn[0].join(drawn[1]))


@given(st.lists(TEXTS, min_size=1, max_size=12), st.integers(15, 150))
def test_a_paragraph_keeps_its_limit_and_introduces_each_thing_once_before_it_returns(texts, most):
    said = paragraph(*texts, max_words=most)
    assert len(said.text.split()) <= most and recorded(said, "photo").graph.chosen
    for sentence in plan(facts_of(*texts), [], [], Options()):
        assert all(clause.parts for clause in sentence.clauses)
    words = said.words
    for at, word in enumerate(words[:-1]):
        if word == "the" and words[at + 1] in BOXES:
            assert words[at + 1] in words[:at]
