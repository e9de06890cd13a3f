"""What both decoders must do."""

import gc
import weakref

import pytest
import tiny

from diverse_asg.decoders.protocol import CaptionRequest, Limits, Search
from diverse_asg.graph import Graph

GRAPH = Graph.from_dict({"objects": [{"id": "l", "box": [0, 0, 80, 120], "attributes": 1}]})


@pytest.fixture(params=["captioner", "lm_captioner"])
def either(request):
    return request.getfixturevalue(request.param)


def test_banned_words_are_those_of_each_graph(either):
    scene = either.see(tiny.draw(900)[0])
    [[free]] = either.encode_image(scene).generate([CaptionRequest(GRAPH, Search(2))])
    colour = free.words[1]
    banning = Limits(frozenset([colour]))
    requests = [(GRAPH, Search(2), banning), (GRAPH, Search(2)), (None, Search(20, top_p=1), banning)]
    [[without], [still], samples] = either.encode_image(scene).generate(
        [CaptionRequest(*request) for request in requests]
    )
    assert (colour in without.words, still.words) == (False, free.words)
    assert samples and not any(colour in found.words for found in samples)


def test_a_usual_caption_is_rated_above_its_words_in_reverse(either):
    scene, words = either.see(tiny.draw(900)[0]), "a square near a circle".split()
    usual, reverse = either.encode_image(scene).rate([words, words[::-1]])
    assert len(usual) == len(words) + 1
    assert sum(reverse) + 5 < sum(usual) < 0


def test_a_scene_is_looked_at_once_and_then_let_go(either):
    scene = either.see(tiny.draw(900)[0])
    speaker = weakref.ref(either.encode_image(scene))
    assert either.encode_image(scene) is speaker()
    gc.disable()
    try:
        del scene
        assert speaker() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("words", "after", "banned"),
    [
        ("", "", None),
        ("a red dog", "", "red"),
        ("a red-haired dog", "", "red"),
        ("a hot dog", "", "hot dog"),
        ("dog", "a hot", "hot dog"),
        ("dog", "a red", None),
    ],
)
def test_the_first_banned_word_or_pair_is_named(words, after, banned):
    limits = Limits(frozenset(["red"]), frozenset([("hot", "dog")]))
    assert limits.first_banned(words.split(), after.split()) == banned
