"""The user's words, with both decoders."""

import json
import re

import pytest
import tiny

from diverse_asg import InputError
from diverse_asg.decoders.protocol import Sentence
from diverse_asg.graph import Graph
from diverse_asg.options import Options
from diverse_asg.pipeline.candidates import Candidate
from diverse_asg.pipeline.judge_files import Linear
from diverse_asg.pipeline.limits import is_allowed, suits_alt_text

LEFT, RIGHT = {"id": "l", "box": [0, 0, 80, 120]}, {"id": "r", "box": [80, 0, 160, 120]}
LINK = [{"subject": "l", "object": "r"}]


@pytest.fixture(params=["captioner", "lm_captioner"], scope="module")
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def scene(either):
    return either.see(tiny.draw(900)[0])


@pytest.fixture(scope="module")
def usual(either, scene):
    return either.caption(scene).captions


def texts(either, scene, **options):
    return [caption.text for caption in either.caption(scene, **options).captions]


@pytest.mark.parametrize(
    ("avoid", "people", "text", "broken"),
    [
        ("sit", "as-seen", "a cat sat down", True),
        ("Sitting", "as-seen", "a cat sits", True),
        ("men", "as-seen", "a man", True),
        ("man", "as-seen", "a woman in a mansion", False),
        ("large", "as-seen", "the largest dog", True),
        ("frisbee", "as-seen", "two frisbees", True),
        ("hot dog", "as-seen", "two hot dogs", True),
        ("hot dog", "as-seen", "a dog on a hot day", False),
        ("@colors", "as-seen", "a red-haired dog", True),
        ("", "neutral", "a person with her dog", True),
        ("", "neutral", "an old person", True),
        ("", "neutral", "a babe on a beach", True),
        ("", "neutral", "a person by an old barn", False),
    ],
)
def test_what_is_avoided(avoid, people, text, broken):
    assert is_allowed(text, Options(avoid=avoid, people=people)) != broken


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"avoid": "@sizes"}, "neither a word"),
        ({"people": "none"}, "choose from"),
        ({"subject": " "}, "must hold a word"),
        ({"prefix": "a\nb"}, "one line"),
        ({"min_words": 9, "max_words": 8}, "more than max_words"),
        ({"max_words": 0}, "from 1 to 40"),
    ],
)
def test_bad_wishes_name_the_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        Options(**options)


@pytest.mark.parametrize(
    ("spoken", "span", "label", "shown"),
    [
        ("a small brown dog on a bed", (3, 4), "Rex", "Rex on a bed"),
        ("a bed under the black and white dog", (7, 8), "Zoë Ann", "a bed under Zoë Ann"),
        ("a cat and a dog", (4, 5), "Rex", "a cat and Rex"),
        ("a dog on a bed", (1, 2), "éclair", "an éclair on a bed"),
        ("a dog on a bed", (1, 2), "iPad mini", "an iPad mini on a bed"),
        ("a dog on a bed", (1, 2), "TV", "a TV on a bed"),
        ("a dog on a bed", (1, 2), "T-shirt", "a T-shirt on a bed"),
        *(
            ("a small dog on a bed", (2, 3), label, f"{label} on a bed")
            for label in ("my dog", "the merlot", "mom's dog", "O'Malley", "DJ Rex", "小白")
        ),
    ],
)
def test_a_label_takes_its_stand_ins_place(spoken, span, label, shown):
    words, graph = tuple(spoken.split()), Graph.from_dict({"objects": [LEFT | {"label": label}]})
    candidate = Candidate.of(Sentence(words, (0,) * len(words), 0, (span,)), graph)
    assert (candidate.spoken.text, candidate.shown.text) == (spoken, shown)


def test_avoided_words_leave_n_captions(either, scene, usual):
    assert any("near" in caption.words for caption in usual)
    found = texts(either, scene, n=4, avoid="nearing, @colours")
    assert len(found) == 4
    assert not {"near", *tiny.COLOURS} & set(" ".join(found).split())


@pytest.mark.parametrize("subject", ["circle", "ohwx", "Rex"])
def test_every_caption_names_the_subject(either, scene, subject):
    captions = either.caption(scene, n=4, subject=subject).captions
    assert len(captions) == 4
    for caption in captions:
        assert (subject, (caption.graph.start.id,)) in [(word.word, word.objects) for word in caption.alignment]


def test_a_drawn_graph_uses_all_its_labels(either, scene):
    graph = {"objects": [LEFT | {"label": "accordion"}, RIGHT | {"label": "Rex"}], "relations": LINK}
    assert {"accordion", "Rex"} <= set(texts(either, scene, graph=graph)[0].split())
    with pytest.raises(InputError, match="to be avoided"):
        either.caption(scene, graph=graph, avoid=["accordions"])


@pytest.mark.parametrize(("least", "most"), [(None, 3), (7, None), (5, 6)])
def test_the_number_of_words(either, scene, least, most):
    lengths = [len(text.split()) for text in texts(either, scene, n=3, min_words=least, max_words=most)]
    assert len(lengths) == 3
    assert (least or 1) <= min(lengths) <= max(lengths) <= (most or 99)


def test_a_prefix_changes_nothing_else_and_nor_does_n(either, scene, usual):
    assert texts(either, scene, n=1, prefix="TOK, ") == [f"TOK, {usual[0].text}"]


def test_a_captions_graph_gives_that_caption_until_something_changes(either, scene, usual):
    saved = [json.loads(caption.graph.to_json()) for caption in usual]
    again = either.caption(scene, graph=saved).captions
    assert [(c.text, c.alignment) for c in again] == [(c.text, c.alignment) for c in usual]
    bare = [{key: graph[key] for key in ("objects", "relations")} for graph in saved[-2:]]
    forged = [graph | {"chosen": graph["chosen"] | {"text": "a lie"}} for graph in saved[-2:]]
    assert texts(either, scene, graph=forged) == texts(either, scene, graph=bare)
    other = either.see(tiny.draw(901)[0])
    assert texts(either, other, graph=saved[-2:]) == texts(either, other, graph=bare)
    assert "near" not in " ".join(texts(either, scene, graph=saved, avoid="near"))


def test_a_paragraph_says_each_thing_once(either, scene):
    result = either.caption(scene, n=2, long=True, max_words=10)
    for caption in result.captions:
        assert caption.text[0].isupper() and caption.text.endswith(".")
        assert " ".join(word.word for word in caption.alignment) == caption.text
        for shape in set(tiny.SHAPES) & set(caption.words):
            assert len(re.findall(rf"\ban? (?:(?!another)\w+ ){{0,2}}{shape}", caption.text.lower())) == 1
        assert len(caption.words) <= 10
    assert texts(either, scene, n=1, long=True, max_words=10) == [result.captions[0].text]


def test_boxes_in_fractions_are_refused(either, scene):
    with pytest.raises(InputError, match="boxes are in pixels"):
        either.caption(scene, graph={"objects": [{"id": "a", "box": [0.1, 0.2, 0.9, 1]}]})


def test_a_prefix_may_hold_any_kind_of_space():
    assert Options(prefix="ohwx\u00a0dog,").prefix == "ohwx dog,"


def test_words_without_their_comma_get_a_note(either, scene):
    assert any("write red,square" in note for note in either.caption(scene, n=1, avoid="red square").notes)
    assert not any("phrase" in note for note in either.caption(scene, n=1, avoid="red,square").notes)


def test_alt_text_is_one_short_sentence(either, scene, usual):
    [caption] = either.caption(scene, n=1, alt_text=True).captions
    assert caption.text[0].isupper() and caption.text.endswith(".") and caption.text.count(".") == 1
    assert [word for word in caption.words if word in usual[0].words] == usual[0].words
    assert " ".join(word.word for word in caption.alignment) == caption.text
    assert texts(either, scene, graph=caption.graph, alt_text=True) == [caption.text]


@pytest.mark.parametrize(
    ("text", "prefix", "suits"),
    [
        ("a" * 124, "", True),
        ("a" * 125, "", False),
        ("a" * 120, "ohwx,", False),
        ("a picture of a dog", "", False),
        ("an image of a dog", "", False),
        ("a picture frame on a wall", "", True),
        ("a painting of a dog", "", True),
    ],
)
def test_what_suits_alt_text(text, prefix, suits):
    assert suits_alt_text(text, prefix) == suits


def test_a_paragraph_stops_where_the_judge_does_unless_a_length_is_asked_for(either, scene, monkeypatch):
    monkeypatch.setattr(either.judge, "plain_fit", either.judge.plain_fit.model_copy(update={"truth": Linear(bias=-1)}))
    result = either.caption(scene, n=1, long=True)
    assert result.captions[0].text.count(".") == 1
    assert not any("paragraphs have under" in note for note in result.notes)
    assert any("under 70 words" in note for note in either.caption(scene, n=1, long=True, min_words=70).notes)


def test_tags_are_one_line_that_keeps_to_the_limits_on_words(either, scene):
    result = either.caption(scene, tags=True, avoid="@colours", prefix="ohwx,")
    [caption] = result.captions
    prefix, *tags = caption.text.split(", ")
    assert (prefix, sorted(tag.split()[-1] for tag in tags)) == ("ohwx", sorted(tiny.SHAPES))
    assert set(tiny.COLOURS).isdisjoint(caption.words)
    assert " ".join(word.word for word in caption.alignment) == caption.text
    assert not any("different captions" in note for note in result.notes)
    assert len(texts(either, scene, tags=True, max_words=2)[0].split()) <= 2


def test_no_caption_is_a_bare_noun_and_each_says_whether_it_was_steered(either, scene, usual):
    assert min(len(caption.words) for caption in usual) > 2
    assert {caption.to_dict()["steered"] for caption in either.caption(scene, n=3, detail="low").captions} == {True}


def test_a_box_that_cannot_be_named_gets_a_note(either, scene, monkeypatch):
    monkeypatch.setattr("diverse_asg.pipeline.box_names.MIN_NAME_CHANCE", 2)
    graph = {"objects": [{"id": "speck", "box": [1, 110, 6, 118]}]}
    assert either.caption(scene, graph=graph).notes == ("the box 'speck' could not be named; give it a label",)
    assert "could not be named" in either.caption(scene, n=1, focus=(1, 110, 6, 118)).notes[0]
