"""The shipped names, with a detector and an encoder that see exactly what each test says."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.graph import Graph
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import load_photo
from diverse_asg.pipeline.checks import check
from diverse_asg.pipeline.limits import guesses
from diverse_asg.result import Caption, Word
from diverse_asg.vision.boxes import as_boxes
from diverse_asg.vision.detector import Detections
from diverse_asg.vision.names import Names
from diverse_asg.vision.scene import Scene

LEFT, RIGHT, WITHIN = (0, 0, 0.4, 1), (0.6, 0, 1, 1), (0.1, 0.1, 0.3, 0.5)


@pytest.fixture(scope="module")
def names():
    return Names.load(SHIPPED_MODEL, Lexicon.load(SHIPPED_MODEL))


@pytest.fixture
def see(names):
    def see(subjects, *found, kind=None):
        """A red left half and a blue right one. Each of `found` is a box and its scores by name."""
        feature = sum(names.encoder[names.ids[name]] for name in subjects) / len(subjects)
        feature = 0.7 * (feature + 2 * names.kind_vectors[names.kinds.index(kind)] if kind else feature)
        scores = np.zeros((len(found), len(names.words)), np.float32)
        for row, (_, own) in zip(scores, found, strict=True):
            row[[names.ids[name] for name in own]] = list(own.values())

        class Encoder:
            def pool(self, _, boxes):
                return np.tile(feature, (len(boxes), 1))

        image = Image.new("RGB", (100, 100), "blue")
        ImageDraw.Draw(image).rectangle((0, 0, 50, 100), "red")
        detections = Detections(as_boxes([box for box, _ in found]), scores[:, :0], lambda _: scores.copy())
        return Scene(load_photo(image), detections, None, Encoder(), names)

    return see


def texts(scene):
    return [region.text for region in scene.survey.regions]


def said(text, box):
    """The last word is the noun of one object, in pixels."""
    graph, words = Graph.from_dict({"objects": [{"id": "a", "box": [100 * edge for edge in box]}]}), text.split()
    roles = [*["attribute"] * (len(words) - 1), "object"]
    return Caption(text, 0, graph, tuple(Word(word, role, ("a",)) for word, role in zip(words, roles, strict=True)))


def test_the_names_are_many_and_hold_no_junk(names):
    assert len(names.words) > 5000
    assert not {"day", "picture", "background", "clothing", "item"} & set(names.words)
    assert {"bird", "animal"} <= {names.words[at] for at in names.lineage(names.ids["macaw"])}


def test_the_pictures_own_name_beats_the_detectors_common_one(see):
    assert texts(see(["camel"], (LEFT, {"horse": 0.3, "camel": 0.05}))) == [None, "camel"]


def test_one_object_is_one_region(see):
    boxes = [(LEFT, {"camel": 0.3}), ((0, 0, 0.41, 1), {"camel": 0.2}), (WITHIN, {"camel": 0.2, "horse": 0.9})]
    assert texts(see(["camel"], *boxes)) == [None, "camel"]


def test_two_of_a_kind_are_also_a_group(see):
    assert texts(see(["camel"], (LEFT, {"camel": 0.3}), (RIGHT, {"camel": 0.3}))) == [None, "camel", "camel", "camels"]


@pytest.mark.parametrize(("subject", "kind", "whole"), [("beach", None, "beach"), ("island", "map", "map")])
def test_a_place_or_a_graphic_names_the_whole_picture(see, subject, kind, whole):
    assert texts(see([subject], (LEFT, {}), kind=kind)) == [whole]


@pytest.mark.parametrize(
    ("subject", "scores", "noun", "allowed"),
    [
        ("woman", {"woman": 0.4, "man": 0.1, "girl": 0.1}, "woman", {"woman", "her"}),
        ("boy", {"boy": 0.4, "man": 0.1, "girl": 0.1}, "boy", {"boy", "his"}),
        ("man", {"man": 0.4, "woman": 0.35}, "person", set()),
        ("woman", {"man": 0.4, "woman": 0.1}, "person", set()),  # the two backbones disagree
    ],
)
def test_gender_and_age_are_said_only_when_clear(see, subject, scores, noun, allowed):
    scene = see([subject], (LEFT, scores))
    assert texts(scene) == [None, noun]
    assert {"man", "woman", "boy", "girl", "his", "her", "asian", "muslim"} - guesses(scene) == allowed


def test_a_faint_figure_or_a_bystander_lends_the_main_person_no_gender(see):
    unclear = (LEFT, {"man": 0.3, "woman": 0.3})
    faint, clear = (see(["man"], unclear, (RIGHT, {"man": score, "person": 0.2})) for score in (0.05, 0.2))
    right = Graph.from_dict({"objects": [{"id": "r", "box": [60, 0, 100, 100]}]})
    assert ["man" in guesses(faint, right), "man" in guesses(clear, right)] == [True, False]
    assert "man" in guesses(clear)


def test_a_drawn_box_is_named_by_the_detection_that_fits_it_and_not_by_what_lies_inside(see):
    scene = see(["pizza"], (LEFT, {"table": 0.02}), (WITHIN, {"pizza": 0.9}), (RIGHT, {"hand": 0.1, "person": 0.1}))
    assert scene.survey.region((0, 0, 0.42, 0.9)).text == "table"
    assert scene.survey.region((0.6, 0, 1, 0.8)).text == "person"


def test_an_origin_may_be_said_only_within_the_pictures_own_name(see):
    assert {"french", "german"} - guesses(see(["french fries"], (LEFT, {"french fries": 0.3}))) == {"french"}


@pytest.mark.parametrize(
    ("text", "box", "wrong_colours", "wrong_counts"),
    [
        ("a red camel", LEFT, 0, 0),
        ("a blue camel", LEFT, 1, 0),
        ("a green and red camel", LEFT, 1, 0),
        ("a blue camel", RIGHT, 0, 0),
        ("a blue background", LEFT, 0, 0),
        ("a white background", LEFT, 1, 0),
        ("two camels", (0, 0, 1, 1), 0, 0),
        ("three camels", (0, 0, 1, 1), 0, 1),
    ],
)
def test_colours_and_counts_are_checked_against_their_region(see, text, box, wrong_colours, wrong_counts):
    found = check(see(["camel"], (LEFT, {"camel": 0.3}), (RIGHT, {"camel": 0.3})), said(text, box))
    assert (found.wrong_colours, found.wrong_counts) == (wrong_colours, wrong_counts)


@pytest.mark.parametrize(("boxes", "doubles"), [([LEFT], 1), ([LEFT, RIGHT], 0)])
def test_a_thing_is_named_twice_only_if_there_are_two(see, boxes, doubles):
    caption = said("a camel", LEFT)
    twice = replace(caption, alignment=(*caption.alignment, Word("and", "picture", ()), *caption.alignment))
    assert check(see(["camel"], *((box, {"camel": 0.3}) for box in boxes)), twice).doubles == doubles


def test_nouns_are_checked_against_their_region(see):
    scene = see(["camel"], (LEFT, {"camel": 0.3}))
    [camel], [animal], [toaster] = (check(scene, said(f"a {n}", LEFT)).supports for n in ("camel", "animal", "toaster"))
    assert toaster < 0.05 < 0.8 < min(camel, animal)


@pytest.mark.parametrize(("text", "wrong"), [("a camel", True), ("a sketch of a camel", False)])
def test_a_drawing_must_be_called_one(see, text, wrong):
    scene = see(["camel"], (LEFT, {"camel": 0.3}), kind="drawing")
    assert (check(scene, said(text, LEFT)).wrong_kind > 0.5) == wrong


@pytest.mark.parametrize(
    ("text", "wrong"),
    [("a cartoon camel", True), ("a simple drawing of a camel", True), ("a painted camel", False), ("a camel", False)],
)
def test_a_photo_must_not_be_called_a_drawing(see, text, wrong):
    assert (check(see(["camel"], (LEFT, {"camel": 0.3})), said(text, LEFT)).wrong_kind > 0.5) == wrong


@pytest.mark.parametrize(("subject", "found"), [("espresso", ["espresso", "cup"]), ("hamster", ["hamster"])])
def test_food_keeps_the_vessel_that_shares_its_box(see, subject, found):
    scene = see([subject], (LEFT, {subject: 0.3}), ((0, 0, 0.4, 0.9), {subject: 0.2, "cup": 0.9}))
    assert texts(scene)[1:] == found


@pytest.mark.parametrize(
    ("name", "general", "holds"),
    [
        ("turtle", "animal", True),
        ("banana", "food", True),
        ("turtle", "sweater", False),
        ("plate", "bag", False),
        ("poster", "horse", False),
        ("frog", "vehicle", False),
        ("pizza", "crockery", False),
    ],
)
def test_general_names_are_of_the_everyday_sense(names, name, general, holds):
    assert names.implies(names.ids[name], names.ids[general]) == holds


@pytest.mark.parametrize(("text", "wrong"), [("a white camel", 1), ("a red and white camel", 0), ("a red camel", 0)])
def test_a_highlight_does_not_make_a_thing_white(see, text, wrong):
    scene = see(["camel"], (LEFT, {"camel": 0.3}))
    ImageDraw.Draw(scene.photo.image).rectangle((0, 0, 40, 10), "white")
    assert check(scene, said(text, LEFT)).wrong_colours == wrong


@pytest.mark.parametrize(
    ("first", "box", "second", "count"),
    [(0.3, RIGHT, 0.2, 2), (0.1, RIGHT, 0.06, 1), (0.3, (0.9, 0.9, 1, 1), 0.2, 1)],
)
def test_a_faint_or_tiny_second_find_makes_no_plural(see, names, first, box, second, count):
    scene = see(["camel"], (LEFT, {"camel": first}), (box, {"camel": second}))
    assert len(scene.survey.instances(names.ids["camel"])) == count
    assert ("camels" in texts(scene)) == (count > 1)


def test_the_subject_lends_its_name_to_no_other_box(see):
    assert texts(see(["mosque"], (LEFT, {"mosque": 0.6}), (RIGHT, {"mosque": 0.15})))[1:] == ["mosque"]


@pytest.mark.parametrize(
    ("paper", "text", "wrong"),
    [
        ("white", "a black and white photo of a camel", 0),
        ("#a8d0f0", "a black and white photo of a camel", 1),
        ("white", "a white background behind a camel", 0),
        ("#c8dcf0", "a white background behind a camel", 1),
    ],
)
def test_a_tinted_picture_is_not_called_white(see, paper, text, wrong):
    scene = see(["camel"], (LEFT, {"camel": 0.3}))
    scene.photo.image.paste(paper, (0, 0, 100, 100))
    scene.photo.image.paste("black", (20, 20, 40, 80))
    scene.photo.image.paste("white", (0, 20, 10, 80))
    assert check(scene, said(text, LEFT)).wrong_colours == wrong
