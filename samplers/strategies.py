"""Our samplers, `grow`, `coverage` and `triple`, and what a user may ask of any sampler."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike, NDArray

LINK_POWER = 1.5
SAID_LINK_WEIGHT = 0.1
NAMESAKE_SHARE = 0.5  # how far a subgraph covers the other regions of the same name
COVERAGE_EXPONENT = 2.5  # how fast a region's chance falls each time that a subgraph covers it


@dataclass(frozen=True)
class Detail:
    relations: tuple[float, ...]  # the chance of 0, 1, 2... relations
    attribute_odds: float  # multiplies the odds of each further attribute


DETAILS = {
    "low": Detail((0.2, 0.8), 0.4),
    "medium": Detail((0.0, 0.3, 0.55, 0.15), 2.2),
    "high": Detail((0.0, 0.0, 0.0, 0.6, 0.4), 3.0),
}


@dataclass(frozen=True)
class Wish:
    detail: Detail = DETAILS["medium"]
    root: str | None = None  # the node that every subgraph must start from


def draw(weights: ArrayLike, random: np.random.Generator) -> int:
    """An index, with a chance in proportion to its weight."""
    reach = np.cumsum(weights)
    return int(np.searchsorted(reach, (1 - random.random()) * reach[-1]))


class TreeSampler:
    """Grows a tree from a root along likely relationships."""

    def __init__(self, full: nx.DiGraph, wish: Wish) -> None:
        self.full, self.wish, self.names = full, wish, list(full)
        self.links = nx.to_numpy_array(full, weight="score") ** LINK_POWER
        starts = [
            start if wish.root is None else name == wish.root for name, start in full.nodes(data="start", default=1)
        ]
        self.starts = np.array(starts, float)

    def tree(self, prior: NDArray[np.float64], random: np.random.Generator) -> nx.DiGraph:
        """`prior` multiplies each node's chance of being taken."""
        taken, edges = [draw(self.starts * prior, random)], []
        for _ in range(draw(self.wish.detail.relations, random)):
            weights = self.links[taken] * prior
            weights[:, taken] = 0
            if not weights.any():
                break
            subject, target = divmod(draw(weights, random), len(self.names))
            edges.append((self.names[taken[subject]], self.names[target]))
            taken.append(target)
        names = [self.names[index] for index in taken]
        return subgraph(self.full, {name: self._attributes(name, random) for name in names}, edges)

    def _attributes(self, name: str, random: np.random.Generator) -> int:
        chances = self.full.nodes[name].get("attribute_chances", (0.5, 0.5))
        return draw([chance * self.wish.detail.attribute_odds**count for count, chance in enumerate(chances)], random)


def subgraph(full: nx.DiGraph, attributes: dict[str, int], edges: Sequence[tuple[str, str]]) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from((name, {"box": full.nodes[name]["box"], "attributes": n}) for name, n in attributes.items())
    graph.add_edges_from(edges)
    return graph


def grow(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    """Starts from a region that people would mention, and follows likely relationships."""
    trees, even = TreeSampler(full, wish), np.ones(len(full))
    while True:
        yield trees.tree(even, random)


def coverage(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    """Like `grow`, but a region or a link gets less likely each time that a caption or a subgraph covers it."""
    trees, boxes = TreeSampler(full, wish), np.array([box for _, box in full.nodes(data="box")], float)
    low, high = np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])
    shared = (high - low).clip(0).prod(-1)
    overlap = (shared / (shared.diagonal()[:, None] + shared.diagonal() - shared).clip(1e-9)) ** 2
    names = np.array([name or key for key, name in full.nodes(data="name")], str)
    overlap = np.maximum(overlap, NAMESAKE_SHARE * (names[:, None] == names))
    covered, places = np.array([min(said, 1) for _, said in full.nodes(data="said", default=0)], float), list(full)
    said = [(subject, target) for subject, target, times in full.edges(data="said") if times]
    while True:
        for subject, target in said:
            trees.links[places.index(subject), places.index(target)] *= SAID_LINK_WEIGHT
        graph = trees.tree((1 + covered) ** -COVERAGE_EXPONENT, random)
        covered, said = covered + overlap[[name in graph for name in full]].sum(0), list(graph.edges)
        yield graph


def triple(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    """The paper's sampler: one subject-relationship-object triple, with an attribute on either end at random.

    Relations are drawn by their score. Detail changes only the chance of an attribute.
    """
    edges = [edge for edge in full.edges(data="score", default=1) if edge[2] > 0 and wish.root in (None, edge[0])]
    while True:
        if edges:
            subject, target, _ = edges[draw([score for _, _, score in edges], random)]
            names, links = [subject, target], [(subject, target)]
        else:
            names, links = [wish.root or list(full)[random.integers(len(full))]], []
        yield subgraph(full, {name: draw([1, wish.detail.attribute_odds], random) for name in names}, links)
