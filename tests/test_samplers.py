from importlib.metadata import EntryPoint, EntryPoints
from itertools import islice, permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samplers
from samplers import DETAILS, Wish, sample
from samplers.strategies import Detail


def full_graph(size, seed=0):
    random, full = np.random.default_rng(seed), nx.DiGraph()
    for n in range(size):
        full.add_node(str(n), box=(n, 0, n + 1, 1), score=1, start=0.5**n, attribute_chances=[0.5, 0.3, 0.2])
    full.add_edges_from((a, b, {"score": random.random()}) for a, b in permutations(full, 2))
    return full


def shape(graph):
    return sorted(graph.nodes(data="attributes")), sorted(graph.edges)


@given(st.sampled_from(samplers.names()), st.integers(1, 8), st.integers(-5, 2**70))
def test_subgraphs_are_different_seeded_trees(name, size, seed):
    full = full_graph(size)
    graphs = sample(name, full, 10, seed)
    assert 0 < len({repr(shape(graph)) for graph in graphs}) == len(graphs) <= 10
    assert all(nx.is_arborescence(graph) and set(graph.edges) <= set(full.edges) for graph in graphs)
    assert list(map(shape, graphs)) == list(map(shape, sample(name, full, 10, seed)))


@pytest.mark.parametrize("name", samplers.names())
def test_a_root_is_obeyed(name):
    assert {graph.in_degree("3") for graph in sample(name, full_graph(6), 10, wish=Wish(root="3"))} == {0}


def test_triple_is_the_papers():
    graphs = sample("triple", full_graph(6), 30)
    assert {(len(graph), graph.size()) for graph in graphs} == {(2, 1)}
    assert {count for graph in graphs for _, count in graph.nodes(data="attributes")} == {0, 1}


def draws(name, full, wish, count=500, seed=0):
    """With repeats, which `sample` would drop."""
    return list(islice(samplers.find(name)(full, np.random.default_rng(seed), wish), count))


@pytest.mark.parametrize(
    ("detail", "relations", "attributes"), [("low", 0.8, 0.28), ("medium", 1.85, 1.22), ("high", 3.4, 1.41)]
)
def test_detail_sets_the_mean_size(detail, relations, attributes):
    graphs = draws("grow", full_graph(6), Wish(DETAILS[detail]), 200)
    assert np.mean([graph.size() for graph in graphs]) == pytest.approx(relations, abs=0.12)
    counts = [count for graph in graphs for _, count in graph.nodes(data="attributes")]
    assert np.mean(counts) == pytest.approx(attributes, abs=0.09)


@pytest.mark.parametrize(("name", "power"), [("grow", 1.5), ("triple", 1)])
def test_a_relation_is_drawn_by_its_score(name, power):
    full = full_graph(3)
    full.add_edges_from([("0", "1", {"score": 0.9}), ("0", "2", {"score": 0.3})])
    graphs = draws(name, full, Wish(Detail((0, 1), 1), root="0"))
    assert np.mean([graph.has_edge("0", "1") for graph in graphs]) == pytest.approx(3**power / (3**power + 1), abs=0.04)


@pytest.mark.parametrize(("name", "odds", "fatigue"), [("grow", 2, 1), ("coverage", 2, 2**-2.5)])
def test_a_start_is_drawn_by_its_score_and_coverage_tires_of_it(name, odds, fatigue):
    full, random = full_graph(2), np.random.default_rng(0)  # "0" is twice as likely a start as "1"
    starts = [[next(iter(graph)) for graph in draws(name, full, Wish(Detail((1,), 1)), 2, random)] for _ in range(400)]
    again = [second == "0" for first, second in starts if first == "0"]
    assert len(again) / len(starts) == pytest.approx(odds / (odds + 1), abs=0.07)
    assert np.mean(again) == pytest.approx(odds * fatigue / (odds * fatigue + 1), abs=0.08)


def test_coverage_starts_with_what_no_caption_has_said():
    full, random = full_graph(2), np.random.default_rng(0)
    full.nodes["0"]["said"] = 1
    starts = [next(iter(draws("coverage", full, Wish(Detail((1,), 1)), 1, random)[0])) for _ in range(200)]
    assert starts.count("1") > 2 * starts.count("0")


def test_other_packages_add_samplers(monkeypatch):
    plugin = EntryPoint("theirs", "samplers.strategies:triple", samplers.GROUP)
    monkeypatch.setattr(samplers, "entry_points", lambda group: EntryPoints([plugin]))
    assert list(map(shape, sample("theirs", full_graph(4), 3))) == list(map(shape, sample("triple", full_graph(4), 3)))
    with pytest.raises(LookupError, match="coverage, grow, theirs, triple"):
        samplers.find("nobody's")


@pytest.mark.parametrize(
    "own",
    [
        samplers.triple,
        lambda *arguments: list(islice(samplers.triple(*arguments), 50)),
        lambda *arguments: next(samplers.triple(*arguments)),
        "samplers.strategies:triple",
    ],
)
def test_a_function_is_a_sampler(own):
    graphs = sample(own, full_graph(4), 3, may_import=isinstance(own, str))
    assert list(map(shape, graphs)) == list(map(shape, sample("triple", full_graph(4), 3)))


def test_a_module_is_imported_only_on_request(tmp_path, monkeypatch):
    (tmp_path / "eager.py").write_text("open(__file__ + '.ran', 'w').close()\ndef draw(full, random, wish): ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(LookupError, match="unknown sampler"):
        sample("eager:draw", full_graph(2), 1)
    assert not (tmp_path / "eager.py.ran").exists()
    with pytest.raises(samplers.SamplerError, match="gave None"):
        sample("eager:draw", full_graph(2), 1, may_import=True)
    with pytest.raises(LookupError, match="unknown sampler"):
        samplers.find("eager:draw")


@pytest.mark.parametrize("name", [":", "no_such_module:draw", "samplers:nothing", "samplers:TRIES", "samplers:names"])
def test_what_is_no_sampler_is_named(name):
    with pytest.raises(LookupError, match="as module:function"):
        samplers.find(name, may_import=True)
