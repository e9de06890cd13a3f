from dataclasses import replace
from itertools import product
from statistics import fmean

import pytest
import tiny
import torch

from diverse_asg.decoders.lm.adapter import Adapter, AdapterConfig, find_base, load_adapter
from diverse_asg.decoders.lm.decoder import LmDecoder
from diverse_asg.decoders.protocol import CaptionRequest, Limits, Search
from diverse_asg.graph import Graph
from diverse_asg.metrics.ngrams import ngrams
from diverse_asg.models.language_model import text_config
from diverse_asg.text import DANGLING, tokenize

SEARCHES = [Search(1, max_words=8), Search(4, keep=3, max_words=8), Search(6, top_p=0.9, max_words=8)]
LEFT, RIGHT = {"id": "l", "box": [0, 0, 80, 120]}, {"id": "r", "box": [80, 0, 160, 120], "attributes": 1}
LOOKS = (0, 0, 0.5, 1), (0.8, 0.1, 0.9, 0.2)  # the second is small enough for a pass of the tower
GRAPHS = [
    Graph.from_dict({"objects": [LEFT]}),
    Graph.from_dict({"objects": [LEFT, RIGHT], "relations": [{"subject": "l", "object": "r"}]}),
]


@pytest.fixture(scope="module")
def scene(lm_captioner):
    return lm_captioner.see(tiny.draw(900)[0])


@pytest.fixture(scope="module")
def state(lm_model, scene, cpu):
    return LmDecoder(*load_adapter(lm_model, None), cpu, words=tiny.WORDS).encode_image(scene)


@pytest.mark.parametrize("search", SEARCHES)
def test_even_an_untrained_adapter_never_loops_or_stops_in_mid_phrase(language_model, scene, cpu, search):
    base = find_base(language_model)
    torch.manual_seed(0)
    adapter = Adapter(AdapterConfig(first_layer=0, grid=2), text_config(base))
    requests = [CaptionRequest(graph, replace(search, insist=True)) for graph in GRAPHS]
    for sentences in LmDecoder(adapter, base, cpu, words=tiny.WORDS).encode_image(scene).generate(requests):
        assert sentences
        for sentence in sentences:
            assert 0 < len(sentence.words) == len(sentence.chances) <= search.max_words
            assert list(sentence.words) == tokenize(" ".join(sentence.words))
            assert sentence.words[-1] not in DANGLING
            assert set(ngrams(sentence.words, 3).values()) <= {1}


def test_requests_in_one_tree_are_said_as_each_is_alone(state):
    cases = product((*GRAPHS, None), SEARCHES[:2], (None, *LOOKS))
    requests = [CaptionRequest(graph, search, look=look) for graph, search, look in cases]
    together, alone = state.generate(requests), [state.generate([request])[0] for request in requests]
    assert [[(s.words, s.nouns) for s in found] for found in together] == [
        [(s.words, s.nouns) for s in found] for found in alone
    ]


def test_a_samples_score_is_its_rating(state):
    [samples] = state.generate([CaptionRequest(None, Search(30, top_p=0.95))])
    samples = [s for s in samples if set(s.words) <= set(tiny.WORDS[:-1])]
    assert len({sample.words for sample in samples}) > 3
    rated = state.rate([sample.words for sample in samples])
    assert list(map(fmean, rated)) == pytest.approx([sample.log_probability for sample in samples], abs=1e-3)


def test_spread_makes_one_graph_give_several_captions(state):
    def different(spread):
        return {found[0].words for found in state.generate([CaptionRequest(GRAPHS[1], Search(1, spread=spread))] * 4)}

    assert len(different(0)) == 1 < len(different(20))


def test_two_boxes_with_one_name_are_told_apart(state):
    graphs = [Graph.from_dict({"objects": [LEFT | {"box": box}]}) for box in ([0, 0, 9, 9], [150, 110, 160, 120])]
    first, second = (state._prompt(graph, Limits(names=("square",))) for graph in graphs)
    assert first[1:] == second[1:]
    assert not torch.allclose(state.tree.embed_box(first[0]), state.tree.embed_box(second[0]), atol=0.01)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("names", [("square", "circle"), ("circle", "square"), ("zebra", "circle")])
@pytest.mark.parametrize("link", [("l", "r"), ("r", "l")])
def test_every_object_is_named_and_the_subject_first(state, search, names, link):
    graph = Graph.from_dict({"objects": [LEFT, RIGHT], "relations": [{"subject": link[0], "object": link[1]}]})
    [sentences] = state.generate(
        [CaptionRequest(graph, replace(search, max_words=14, insist=True), Limits(names=names))]
    )
    assert sentences
    for sentence in sentences:
        assert tuple(" ".join(sentence.words[slice(*span)]) for span in sentence.nouns) == names
        assert (sentence.nouns[0] < sentence.nouns[1]) == (link[0] == "l")


def test_a_close_look_changes_what_the_model_sees_but_not_for_an_adapter_without_them(state, monkeypatch):
    def scores():
        requests = [CaptionRequest(GRAPHS[0], Search(1), look=look) for look in (None, *LOOKS)]
        return {round(found[0].log_probability, 4) for found in state.generate(requests)}

    assert len(scores()) == 3
    monkeypatch.setattr(state.decoder.adapter, "config", AdapterConfig(first_layer=0, grid=2))
    assert len(scores()) == 1
