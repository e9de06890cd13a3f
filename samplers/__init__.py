"""A photo's full graph in, subgraphs out.

The full graph is a `networkx.DiGraph`. A node has `box`, `score` (our confidence in it), `start`,
`attribute_chances` (for 0, 1, 2... attributes) and perhaps `name`; an edge has `score`.
A subgraph's nodes have `box` and `attributes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import entry_points
from itertools import islice

import networkx as nx
import numpy as np

from samplers.coverage import coverage
from samplers.grow import grow
from samplers.triple import triple
from samplers.wish import DETAILS, Detail, Wish

__all__ = ["DETAILS", "Detail", "Sampler", "Wish", "find", "names", "sample"]

Sampler = Callable[[nx.DiGraph, np.random.Generator, Wish], Iterator[nx.DiGraph]]
GROUP = "diverse_asg.samplers"
TRIES = 6  # draws for each subgraph that is wanted, before we accept that there are no more
_OWN: dict[str, Sampler] = {"coverage": coverage, "grow": grow, "triple": triple}


def names() -> list[str]:
    return sorted({*_OWN, *entry_points(group=GROUP).names})


@cache
def find(name: str) -> Sampler:
    """One of ours, or one that another package lists under the entry-point group `diverse_asg.samplers`."""
    if name not in _OWN and name not in names():
        raise LookupError(f"unknown sampler {name!r}; choose from {', '.join(names())}")
    return _OWN.get(name) or entry_points(group=GROUP)[name].load()


def sample(name: str, full: nx.DiGraph, count: int, seed: int = 0, wish: Wish | None = None) -> list[nx.DiGraph]:
    """Up to `count` different subgraphs."""
    wish = wish or Wish()
    found: dict[object, nx.DiGraph] = {}
    for graph in islice(find(name)(full, np.random.default_rng(seed % 2**64), wish), TRIES * count):
        if wish.root is None or wish.root in graph:
            found.setdefault((frozenset(graph.nodes(data="attributes")), frozenset(graph.edges)), graph)
        if len(found) == count:
            break
    return list(found.values())
