"""`grow`: start from a region that people would mention, and follow likely relationships."""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx
import numpy as np

from samplers.growth import Growth
from samplers.wish import Wish


def grow(full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[nx.DiGraph]:
    growth, even = Growth(full, wish), np.ones(len(full))
    while True:
        yield growth.tree(even, random)
