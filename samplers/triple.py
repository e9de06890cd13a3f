"""`triple`, the paper's sampler: one subject-relationship-object triple, with an attribute on either end at random."""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx
import numpy as np

from samplers.growth import draw, subgraph
from samplers.wish import Wish


def triple(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    """Relations are drawn by their score. Detail changes only the chance of an attribute."""
    edges = [edge for edge in full.edges(data="score", default=1) if edge[2] > 0 and wish.root in (None, edge[0])]
    while True:
        if edges:
            subject, target, _ = edges[draw([score for _, _, score in edges], random)]
            names, links = [subject, target], [(subject, target)]
        else:
            names, links = [wish.root or list(full)[random.integers(len(full))]], []
        yield subgraph(full, {name: draw([1, wish.detail.attribute_odds], random) for name in names}, links)
