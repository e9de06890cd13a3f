"""`coverage`: like `grow`, but a part of the picture loses appeal each time that a subgraph covers it."""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx
import numpy as np

from samplers.growth import Growth
from samplers.wish import Wish

COVERAGE_EXPONENT = 1.5  # how fast a region's chance falls each time that a subgraph covers it


def coverage(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    growth, boxes = Growth(full, wish), np.array([box for _, box in full.nodes(data="box")], float)
    low, high = np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])
    shared = (high - low).clip(0).prod(-1)
    overlap = shared / (shared.diagonal()[:, None] + shared.diagonal() - shared).clip(1e-9)
    covered = np.zeros(len(full))
    while True:
        graph = growth.tree((1 + covered) ** -COVERAGE_EXPONENT, random)
        covered += overlap[[name in graph for name in full]].sum(0)
        yield graph
