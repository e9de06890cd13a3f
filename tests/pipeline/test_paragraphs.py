"""From believed captions to clauses, and from those to paragraphs, alt text and tags."""

from dataclasses import replace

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
from diverse_asg.pipeline.clauses import Clause, Clauses
from diverse_asg.pipeline.paragraphs import Composer, place_of, plan, telling
from diverse_asg.pipeline.results import recalled, recorded
from diverse_asg.pipeline.tags import as_tags

BOXES = {"woman": (30, 0, 70, 100), "man": (75, 0, 100, 100), "jacket": (35, 20, 65, 55), "hat": (40, 0, 60, 15)}
BOXES |= {"table": (20, 60, 90, 100), "cake": (50, 50, 60, 62), "tree": (0, 0, 20, 60), "sky": (0, 0, 100, 30)}
BOXES |= {"bed": (0, 50, 40, 100), "beds": (0, 50, 100, 100), "room": (0, 0, 100, 100), "tail": (0, 90, 5, 100)}
BOXES |= {"sign": (0, 0, 10, 10)}
SCENE = see(["woman"])


def caption(text, confidence=0.9, read=None, **boxes):
    def locate(noun, name, taken):
        box = (BOXES | boxes).get(noun.split()[-1])
        return box and GraphObject(id=f"{noun}2" if noun in boxes else noun, box=box, name=noun)

    words = tuple(text.split())
    sentence, graph = aligned(Sentence(words, (), 0), words, shipped_names(), None, locate)
    return replace(Candidate.of(sentence, graph, read).shown, confidence=confidence)


def facts_of(*texts):
    return Clauses.of([caption(text) if isinstance(text, str) else text for text in texts], shipped_names())


def prompts(planned):
    return [sentence.request(Limits()).prompt.partition(": ")[2] for sentence in planned]


def paragraph(*texts, writer=None, **options):
    captions = [caption(text) if isinstance(text, str) else text for text in texts]
    composer = Composer(writer, Options(long=True, **options))
    return composer.paragraph(plan(facts_of(*captions), [], [], SCENE, composer.options), captions[0])


class Scripted:
    def __init__(self, *answers):
        self.answers = answers

    def write(self, requests):
        return [[tuple(text.split()) for text in own.split("|") if text] for own in self.answers[: len(requests)]]


@pytest.mark.parametrize(
    ("texts", "wanted"),
    [
        (["a woman in a jacket", "a red jacket"], ["a woman in a red jacket"]),
        (["a woman in a red jacket", "a blue jacket on a table"], ["a woman in a red jacket"]),
        (["a woman at a table", "a woman sitting at a table"], ["a woman at a table"]),
        (["a woman in a jacket", "a woman in a jacket holding a cake"], [..., "that woman holding a cake"]),
        (["a woman in a jacket", "a woman in a jacket and a hat"], [..., "that woman in a hat"]),
        (["a woman sitting", "a black hat", "a long tail"], [..., "that woman wearing a black hat"]),
        (["a woman sitting", "a man in a hat"], [..., "a man in a hat"]),
        (["a woman sitting", caption("a woman in a hat", woman=BOXES["man"])], [..., "another woman in a hat"]),
        (["a woman sitting", "a bare tree", "a red sign"], [..., "a bare tree and a red sign on the left"]),
        (["a woman at a table", "a pink cake", "a cake on a table", "a man"], [..., "a pink cake in the center"]),
        (["a woman sitting", "a tree", caption("a sign", 0.8)], [..., "a tree on the left"]),
        (["a woman in a red hat", "a tall hat"], ["a woman in a tall red hat"]),
        (["a woman in an orange spacesuit", "a woman in a space suit"], ["a woman in an orange spacesuit"]),
        (["a room with a bed", "two beds"], ["a room with two beds"]),
        (["a woman sitting", "a light blue sky", "a bare tree"], [..., "a bare tree on the left", "a light blue sky"]),
    ],
)
def test_each_fact_stands_once_and_in_its_order(texts, wanted):
    wanted = [texts[0] if text is ... else text for text in wanted]
    assert prompts(plan(facts_of(*texts), [], [], SCENE, Options())) == wanted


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
    [_, sentence] = plan(facts_of("a woman sitting", "a woman holding a pink cake"), [], [], SCENE, Options())
    request = sentence.request(Limits(banned=frozenset({"holds", "she"})))
    assert sorted(map(min, request.required)) == ["cake", "held", "pink"]
    assert request.optional - sentences.LINKING_WORDS == {"woman", "her"}
    assert not any("holds" in forms for forms in request.required)


def test_labels_and_quotations_stay_as_they_are():
    graph = Graph(objects=(GraphObject(id="sign", box=BOXES["woman"], name="woman", label="小白"),))
    named = Candidate.of(Sentence(("a", "woman", "sitting"), (0, 1, 0), 0, ((1, 2),)), graph).shown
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
    tags = as_tags(captions, ["black and white"], shipped_names(), None)
    assert tags.text == "woman, sitting, wooden table, pink cake, black and white"
    assert [word.objects[0] for word in tags.alignment if word.role == "object"] == ["woman", "table", "cake"]
    assert as_tags(captions, [], shipped_names(), 3).text == "woman, sitting"


PHRASES = st.tuples(st.sampled_from(["a", "a red", "a tall blue"]), st.sampled_from(sorted(BOXES))).map(" ".join)
LINKS = st.sampled_from([" on ", " and ", " holding ", " in "])
TEXTS = st.tuples(LINKS, st.lists(PHRASES, min_size=1, max_size=3)).map(lambda drawn: drawn[0].join(drawn[1]))


@given(st.lists(TEXTS, min_size=1, max_size=12), st.integers(15, 150))
def test_a_paragraph_keeps_its_limit_and_introduces_each_thing_once_before_it_returns(texts, most):
    said = paragraph(*texts, max_words=most)
    assert len(said.text.split()) <= most and recorded(said, "photo").graph.chosen
    for sentence in plan(facts_of(*texts), [], [], SCENE, Options()):
        assert all(clause.parts for clause in sentence.clauses)
    words = said.words
    for at, word in enumerate(words[:-1]):
        if word == "the" and words[at + 1] in BOXES:
            assert words[at + 1] in words[:at]
