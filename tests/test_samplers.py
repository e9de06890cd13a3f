from importlib.metadata import EntryPoint, EntryPoints
from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samplers
from samplers import DETAILS, Wish, sample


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


def test_detail_sets_the_size():
    low, medium, high = (sum(map(len, sample("grow", full_graph(8), 20, wish=Wish(d)))) for d in DETAILS.values())
    assert low < medium < high


def test_coverage_starts_from_more_places_than_grow():
    def roots(name):
        return sum(len({next(iter(g)) for g in sample(name, full_graph(10), 8, seed)}) for seed in range(30))

    assert roots("coverage") > roots("grow")


def test_other_packages_add_samplers(monkeypatch):
    plugin = EntryPoint("theirs", "samplers.triple:triple", samplers.GROUP)
    monkeypatch.setattr(samplers, "entry_points", lambda group: EntryPoints([plugin]))
    assert len(sample("theirs", full_graph(4), 3)) == 3
    with pytest.raises(LookupError, match="coverage, grow, theirs, triple"):
        samplers.find("nobody's")
