"""The shipped names, with a detector and an encoder that see exactly what each test says."""

import networkx as nx
import numpy as np
import pytest
from PIL import Image, ImageDraw

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.protocol import Sentence
from diverse_asg.graph import Graph
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import load_photo
from diverse_asg.pipeline.alignment import aligned
from diverse_asg.pipeline.candidates import Candidate
from diverse_asg.pipeline.full_graph import without_rivals
from diverse_asg.pipeline.limits import guesses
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
    return [region.text for region in scene.named.regions]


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
    assert scene.named.region((0, 0, 0.42, 0.9)).text == "table"
    assert scene.named.region((0.6, 0, 1, 0.8)).text == "person"


def test_an_origin_may_be_said_only_within_the_pictures_own_name(see):
    assert {"french", "german"} - guesses(see(["french fries"], (LEFT, {"french fries": 0.3}))) == {"french"}


def test_a_noun_is_supported_by_what_was_found(see, names):
    scene = see(["camel"], (LEFT, {"camel": 0.3}))
    camel, animal, toaster = (scene.named.support(names.ids[noun], LEFT) for noun in ("camel", "animal", "toaster"))
    assert toaster < 0.05 < 0.8 < min(camel, animal)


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


@pytest.mark.parametrize(
    ("first", "box", "second", "count"),
    [(0.3, RIGHT, 0.2, 2), (0.1, RIGHT, 0.06, 1), (0.3, (0.9, 0.9, 1, 1), 0.2, 1)],
)
def test_a_faint_or_tiny_second_find_makes_no_plural(see, names, first, box, second, count):
    scene = see(["camel"], (LEFT, {"camel": first}), (box, {"camel": second}))
    assert len(scene.namer.instances(names.ids["camel"])) == count
    assert ("camels" in texts(scene)) == (count > 1)


def test_the_subject_lends_its_name_to_no_other_box(see):
    assert texts(see(["mosque"], (LEFT, {"mosque": 0.6}), (RIGHT, {"mosque": 0.15})))[1:] == ["mosque"]


def full_graph(scene):
    full = nx.DiGraph()
    for at, region in enumerate(scene.named.regions):
        about = {"box": scene.pixels(region.box), "start": region.confidence} | ({"name": region.text} if at else {})
        full.add_node(f"r{at}" if at else "scene", **about)
    return full


def test_a_named_subject_does_not_get_anothers_hat(see):
    hats = (WITHIN, {"hat": 0.5}), ((0.7, 0, 0.9, 0.2), {"hat": 0.5})
    scene = see(["dog", "hat"], (LEFT, {"dog": 0.5}), (RIGHT, {"dog": 0.5}), *hats)
    full = full_graph(scene)
    keys = {tuple(round(edge) for edge in box): key for key, box in full.nodes(data="box") if key != "scene"}
    left, own_hat, other_hat = keys[0, 0, 40, 100], keys[10, 10, 30, 50], keys[70, 0, 90, 20]
    kept = set(without_rivals(full, scene, left))
    assert {"scene", left, own_hat} <= kept
    assert not {keys[60, 0, 100, 100], other_hat} & kept


def test_a_sentence_without_a_graph_is_aligned_by_the_regions_names(see):
    scene = see(["camel"], (LEFT, {"camel": 0.5}), (RIGHT, {"cart": 0.9}))
    words = tuple("a tall animal pulls a cart under the sky".split())
    caption = Candidate.of(*aligned(Sentence(words, (0,) * 9, 0), scene, full_graph(scene))).shown
    camel, cart = caption.graph.objects
    assert (camel.box[0], camel.attributes, cart.box[0], caption.graph.links) == (0, 1, 60, [(0, 1)])
    roles = {word.word: (word.role, word.objects) for word in caption.alignment}
    assert roles["tall"] == ("attribute", (camel.id,))
    assert roles["pulls"] == ("relation", (camel.id, cart.id))
    assert roles["sky"] == ("picture", ())
