"""Samplers that leave something out, to measure what it gives. Name one as `samplers.ablations:random_links`."""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx
import numpy as np

from samplers.strategies import Wish, coverage


def random_links(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    """`coverage`, with every link equally likely. Starts and attribute counts stay as they were scored."""
    even = full.copy()
    nx.set_edge_attributes(even, 1.0, "score")
    return coverage(even, random, wish)
