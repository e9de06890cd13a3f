"""The shipped names, with a detector and an encoder that see exactly what each test says."""

import networkx as nx
import pytest
from scripted_scene import see, shipped_names

from diverse_asg.graph import Graph
from diverse_asg.pipeline.full_graph import without_rivals
from diverse_asg.pipeline.limits import guesses

LEFT, RIGHT, WITHIN = (0, 0, 0.4, 1), (0.6, 0, 1, 1), (0.1, 0.1, 0.3, 0.5)


@pytest.fixture
def names():
    return shipped_names()


def texts(scene):
    return [region.text for region in scene.named.regions]


def test_the_names_are_many_and_hold_no_junk(names):
    assert len(names.words) > 5000
    assert not {"day", "picture", "background", "clothing", "item"} & set(names.words)
    assert {"bird", "animal"} <= {names.words[at] for at in names.lineage(names.ids["macaw"])}


def test_the_pictures_own_name_beats_the_detectors_common_one():
    assert texts(see(["camel"], (LEFT, {"horse": 0.3, "camel": 0.05}))) == [None, "camel"]


def test_one_object_is_one_region():
    boxes = [(LEFT, {"camel": 0.3}), ((0, 0, 0.41, 1), {"camel": 0.2}), (WITHIN, {"camel": 0.2, "horse": 0.9})]
    assert texts(see(["camel"], *boxes)) == [None, "camel"]


def test_two_of_a_kind_are_also_a_group():
    assert texts(see(["camel"], (LEFT, {"camel": 0.3}), (RIGHT, {"camel": 0.3}))) == [None, "camel", "camel", "camels"]


@pytest.mark.parametrize(("subject", "kind", "whole"), [("beach", None, "beach"), ("island", "map", "map")])
def test_a_place_or_a_graphic_names_the_whole_picture(subject, kind, whole):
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
def test_gender_and_age_are_said_only_when_clear(subject, scores, noun, allowed):
    scene = see([subject], (LEFT, scores))
    assert texts(scene) == [None, noun]
    assert {"man", "woman", "boy", "girl", "his", "her", "asian", "muslim"} - guesses(scene) == allowed


def test_a_faint_figure_or_a_bystander_lends_the_main_person_no_gender():
    unclear = (LEFT, {"man": 0.3, "woman": 0.3})
    faint, clear = (see(["man"], unclear, (RIGHT, {"man": score, "person": 0.2})) for score in (0.05, 0.2))
    right = Graph.from_dict({"objects": [{"id": "r", "box": [60, 0, 100, 100]}]})
    assert ["man" in guesses(faint, right), "man" in guesses(clear, right)] == [True, False]
    assert "man" in guesses(clear)


def test_a_drawn_box_is_named_by_the_detection_that_fits_it_and_not_by_what_lies_inside():
    scene = see(["pizza"], (LEFT, {"table": 0.02}), (WITHIN, {"pizza": 0.9}), (RIGHT, {"hand": 0.1, "person": 0.1}))
    assert scene.named.region((0, 0, 0.42, 0.9)).text == "table"
    assert scene.named.region((0.6, 0, 1, 0.8)).text == "person"


def test_an_origin_may_be_said_only_within_the_pictures_own_name():
    assert {"french", "german"} - guesses(see(["french fries"], (LEFT, {"french fries": 0.3}))) == {"french"}


def test_a_noun_is_supported_by_what_was_found(names):
    scene = see(["camel"], (LEFT, {"camel": 0.3}))
    camel, animal, toaster = (scene.named.support(names.ids[noun], LEFT) for noun in ("camel", "animal", "toaster"))
    assert toaster < 0.05 < 0.8 < min(camel, animal)


@pytest.mark.parametrize(("subject", "found"), [("espresso", ["espresso", "cup"]), ("hamster", ["hamster"])])
def test_food_keeps_the_vessel_that_shares_its_box(subject, found):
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
def test_a_faint_or_tiny_second_find_makes_no_plural(names, first, box, second, count):
    scene = see(["camel"], (LEFT, {"camel": first}), (box, {"camel": second}))
    assert len(scene.namer.instances(names.ids["camel"])) == count
    assert ("camels" in texts(scene)) == (count > 1)


def test_the_subject_lends_its_name_to_no_other_box():
    assert texts(see(["mosque"], (LEFT, {"mosque": 0.6}), (RIGHT, {"mosque": 0.15})))[1:] == ["mosque"]


def full_graph(scene):
    full = nx.DiGraph()
    for at, region in enumerate(scene.named.regions):
        about = {"box": scene.pixels(region.box), "start": region.confidence} | ({"name": region.text} if at else {})
        full.add_node(f"r{at}" if at else "scene", **about)
    return full


def test_a_named_subject_does_not_get_anothers_hat():
    hats = (WITHIN, {"hat": 0.5}), ((0.7, 0, 0.9, 0.2), {"hat": 0.5})
    scene = see(["dog", "hat"], (LEFT, {"dog": 0.5}), (RIGHT, {"dog": 0.5}), *hats)
    full = full_graph(scene)
    keys = {tuple(round(edge) for edge in box): key for key, box in full.nodes(data="box") if key != "scene"}
    left, own_hat, other_hat = keys[0, 0, 40, 100], keys[10, 10, 30, 50], keys[70, 0, 90, 20]
    kept = set(without_rivals(full, scene, left))
    assert {"scene", left, own_hat} <= kept
    assert not {keys[60, 0, 100, 100], other_hat} & kept


def test_people_in_the_background_leave_the_regions_to_the_things_in_front():
    crowd = [((0.5 + at / 10, 0, 0.55 + at / 10, 0.1), {"person": 0.5}) for at in range(4)]
    assert texts(see(["cake"], (LEFT, {"cake": 0.5}), *crowd))[1:] == ["cake"]
