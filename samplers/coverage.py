"""`coverage`: like `grow`, but a region or a link loses appeal each time that a caption or a subgraph covers it."""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx
import numpy as np

from samplers.growth import Growth
from samplers.wish import Wish

SAID_LINK_WEIGHT = 0.1
NAMESAKE_SHARE = 0.5  # how far a subgraph covers the other regions of the same name
COVERAGE_EXPONENT = 2.5  # how fast a region's chance falls each time that a subgraph covers it


def coverage(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    growth, boxes = Growth(full, wish), np.array([box for _, box in full.nodes(data="box")], float)
    low, high = np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])
    shared = (high - low).clip(0).prod(-1)
    overlap = (shared / (shared.diagonal()[:, None] + shared.diagonal() - shared).clip(1e-9)) ** 2
    names = np.array([name or key for key, name in full.nodes(data="name")], str)
    overlap = np.maximum(overlap, NAMESAKE_SHARE * (names[:, None] == names))
    covered, places = np.array([min(said, 1) for _, said in full.nodes(data="said", default=0)], float), list(full)
    said = [(subject, target) for subject, target, times in full.edges(data="said") if times]
    while True:
        for subject, target in said:
            growth.links[places.index(subject), places.index(target)] *= SAID_LINK_WEIGHT
        graph = growth.tree((1 + covered) ** -COVERAGE_EXPONENT, random)
        covered, said = covered + overlap[[name in graph for name in full]].sum(0), list(graph.edges)
        yield graph
