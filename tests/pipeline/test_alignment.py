"""From a decoder's sentence to an aligned caption, its regions and its facts."""

from itertools import pairwise

import networkx as nx
import pytest
from scripted_scene import see, shipped_names

from diverse_asg.decoders.protocol import CaptionRequest, Search, Sentence
from diverse_asg.graph import Graph, Relation
from diverse_asg.pipeline.candidates import candidates_of
from diverse_asg.pipeline.facts import facts_of
from diverse_asg.pipeline.full_graph import sayable
from diverse_asg.pipeline.judge_files import TaughtWords
from diverse_asg.pipeline.limits import makes_guess
from diverse_asg.pipeline.regions import Regions

LEFT, RIGHT, CAKE, TABLE = (0, 0, 0.4, 1), (0.6, 0, 1, 1), (0.5, 0.5, 0.7, 0.7), (0.3, 0.6, 1, 1)


def said(regions, text, *keys, nouns=(), taught=None):
    """The caption, or None if it is not shown. `keys` are the chain of objects that was asked for."""
    words, objects = tuple(text.split()), tuple(regions.graph_object(key, 1) for key in keys)
    links = tuple(Relation(subject=a, object=b) for a, b in pairwise(keys))
    spans = tuple((words.index(noun), words.index(noun) + 1) for noun in nouns)
    request = CaptionRequest(Graph(objects=objects, relations=links) if keys else None, Search())
    answers, names = [[Sentence(words, (), 0, nouns=spans)]], regions.scene.names
    found = candidates_of([request], answers, None, names, TaughtWords(meanings=taught or {}), regions)
    return found[0].shown if found else None


def boxes(caption):
    placed = {(entry.id,): tuple(round(edge) / 100 for edge in entry.box) for entry in caption.graph.objects}
    return {word.word: placed[word.objects] for word in caption.alignment if word.role == "object"}


@pytest.fixture
def party():
    found = (
        (LEFT, {"woman": 0.6, "man": 0.01}),
        (CAKE, {"cake": 0.6}),
        (TABLE, {"table": 0.6}),
        ((0.8, 0.5, 0.9, 0.6), {"fork": 0.04}),
    )
    regions = Regions(see(["cake", "woman", "table"], *found))
    return regions, {region.text: key for key, region in regions.found.items()}


def test_required_nouns_have_their_own_boxes_and_others_the_detectors_or_none(party):
    regions, keys = party
    text = "a woman sitting at a wooden table with a cake near a giraffe in a kitchen"
    caption = said(regions, text, keys["woman"], keys["table"], nouns=["woman", "table"])
    assert boxes(caption) == {"woman": LEFT, "table": TABLE, "cake": CAKE, "kitchen": (0, 0, 1, 1)}
    roles = {word.word: (word.role, word.objects) for word in caption.alignment}
    assert roles["sitting"] == ("relation", (keys["woman"], keys["table"]))
    assert (roles["wooden"], roles["giraffe"]) == (("attribute", (keys["table"],)), ("picture", ()))
    assert (caption.steered, caption.graph.start.id) == (True, keys["woman"])


@pytest.mark.parametrize(
    ("text", "is_shown"), [("a woman with a cake", False), ("a cake box", False), ("a plate of cake", True)]
)
def test_a_caption_that_is_about_something_else_is_not_shown(party, text, is_shown):
    regions, keys = party
    assert bool(said(regions, text, keys["cake"], nouns=["cake"])) == is_shown


def test_a_sentence_without_a_graph_gets_one():
    regions = Regions(see(["camel"], (LEFT, {"camel": 0.5}), (RIGHT, {"cart": 0.9})))
    caption = said(regions, "a tall animal pulls a cart")
    camel, cart = caption.graph.objects
    assert (camel.box[0], camel.attributes, cart.box[0], caption.graph.links) == (0, 1, 60, [(0, 1)])
    assert [word.role for word in caption.alignment if word.word in ("tall", "pulls")] == ["attribute", "relation"]
    assert caption.steered is False
    assert boxes(said(regions, "a zorblat resting", taught={"zorblat": "camel"})) == {"zorblat": LEFT}


def test_a_plural_lights_all_of_its_things_and_two_nouns_two_boxes():
    regions = Regions(see(["dog"], (LEFT, {"dog": 0.5}), (RIGHT, {"dog": 0.4})))
    [dogs] = said(regions, "two dogs").graph.objects
    assert (dogs.box, [round(part[0]) for part in dogs.parts]) == ((0, 0, 100, 100), [0, 60])
    assert [round(entry.box[0]) for entry in said(regions, "a dog chasing another dog").graph.objects] == [0, 60]


def test_a_thing_that_a_believed_caption_names_becomes_a_region_under_that_name():
    scene = see(["cake"], (CAKE, {"cake": 0.6}), (LEFT, {"vase": 0.021}), (RIGHT, {"lamp": 0.021}))
    regions = Regions(scene, lambda found: [0.1 if one.text == "lamp" else 0.9 for one in found])
    captions = [said(regions, text) for text in ("a cake next to a vase", "a dessert under a lamp")]
    assert [regions.found[key].text for key in regions.believed[1:]] == ["cake"]
    regions.believe(captions, are_shown=True)
    assert [regions.found[key].text for key in regions.believed[1:]] == ["cake", "vase"]
    assert (regions.said["r2"], regions.said["r1", "r2"], regions.said["r2", "r1"]) == (1, 1, 0)


@pytest.mark.parametrize("person", ["a black soccer player", "a brown smiling woman"])
@pytest.mark.parametrize("nodes", [(), (0, 0, 0, 1)])
def test_no_decoder_gives_a_person_a_colour(party, person, nodes):
    """The LSTM's sentences come with their nodes, and the language model's without."""
    regions, keys = party
    request = CaptionRequest(Graph(objects=(regions.graph_object(keys["woman"]),)), Search())
    answers = [[Sentence(tuple(text.split()), nodes, 0) for text in (person, "a tall smiling woman")]]
    found = candidates_of([request], answers, None, regions.scene.names, TaughtWords(), regions)
    assert [one.shown.text for one in found] == ["a tall smiling woman"]


def test_nor_does_a_person_with_a_label_get_a_colour():
    texts = "a black soccer player", "a black soccer ball"
    assert [makes_guess(Sentence(tuple(text.split()), (), 0, ((3, 4),))) for text in texts] == [True, False]


def test_a_link_is_said_one_way_and_only_between_near_things():
    full = nx.DiGraph()
    things = {"scene": (0, 0, 100, 100), "cup": (10, 10, 20, 20), "table": (0, 15, 50, 60), "lamp": (90, 0, 100, 9)}
    full.add_nodes_from((key, {"box": box, "name": key}) for key, box in things.items())
    full.add_edges_from(((a, b) for a in things for b in things if a != b), score=0.1)
    nx.set_edge_attributes(full, {("cup", "table"): 0.9, ("cup", "lamp"): 0.9}, "score")

    def links(root):
        return {(a, b) for a, b, score in sayable(full, see(["cup"]), root).edges(data="score") if score}

    assert links(None) == {("cup", "table"), *((key, "scene") for key in ("cup", "table", "lamp"))}
    assert links("table") - links(None) == {("table", "cup")}


@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        ("a gray sofa on a rug", "a carpet under a grey couch", set()),
        ("a dog on a bed", "a brown dog sleeping", {"brown", "sleep"}),
        ("a red car and a white bus", "a white car", {"white"}),
    ],
)
def test_a_new_wording_is_no_new_fact(first, second, new):
    known, facts = (facts_of(text.split(), shipped_names()) for text in (first, second))
    assert {fact.word for fact in facts - known} == new
