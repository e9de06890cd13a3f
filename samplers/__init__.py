"""A photo's full graph in, subgraphs out.

The full graph is a `networkx.DiGraph`. A node has `box`, `score` (our confidence in it), `start`,
`attribute_chances` (for 0, 1, 2... attributes) and perhaps `name`; an edge has `score`.
Either may have `said`, the number of captions that already hold it.
A subgraph's nodes have `box` and `attributes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.metadata import entry_points
from inspect import signature
from itertools import islice
from pkgutil import resolve_name

import networkx as nx
import numpy as np

from samplers.strategies import DETAILS, Detail, Wish, coverage, grow, triple

__all__ = ["DETAILS", "Detail", "Sampler", "SamplerError", "Wish", "find", "names", "sample"]

Sampler = Callable[[nx.DiGraph, np.random.Generator, Wish], Iterable[nx.DiGraph] | nx.DiGraph]
GROUP = "diverse_asg.samplers"
TRIES = 6  # draws for each subgraph that is wanted, before we accept that there are no more
_OWN: dict[str, Sampler] = {"coverage": coverage, "grow": grow, "triple": triple}


class SamplerError(TypeError):
    """A sampler gave something other than graphs."""


def names() -> list[str]:
    return sorted({*_OWN, *entry_points(group=GROUP).names})


def find(name: str | Sampler, *, may_import: bool = False) -> Sampler:
    """One of ours, one that another package lists under the entry-point group `diverse_asg.samplers`, or a function.

    Only with `may_import` is `module:function` a name too. Importing runs code, so never allow it for a request.
    """
    if callable(name):
        return name
    return _imported(name) if may_import and ":" in name else _listed(name)


def sample(
    name: str | Sampler,
    full: nx.DiGraph,
    count: int,
    seed: int = 0,
    wish: Wish | None = None,
    *,
    may_import: bool = False,
) -> list[nx.DiGraph]:
    """Up to `count` different subgraphs."""
    wish = wish or Wish()
    found: dict[object, nx.DiGraph] = {}
    draws = _draws(find(name, may_import=may_import), full, np.random.default_rng(seed % 2**64), wish)
    for graph in islice(draws, TRIES * count):
        if not isinstance(graph, nx.DiGraph):
            raise SamplerError(f"a sampler must give networkx.DiGraph objects, but this one gave {graph!r:.60}")
        if wish.root is None or wish.root in graph:
            found.setdefault((frozenset(graph.nodes(data="attributes")), frozenset(graph.edges)), graph)
        if len(found) == count:
            break
    return list(found.values())


def _draws(sampler: Sampler, full: nx.DiGraph, random: np.random.Generator, wish: Wish) -> Iterator[object]:
    """A function that returns one graph is called again for each."""
    while isinstance(drawn := sampler(full, random, wish), nx.Graph) or not isinstance(drawn, Iterable):
        yield drawn
    yield from drawn


@cache
def _listed(name: str) -> Sampler:
    if name not in _OWN and name not in names():
        raise LookupError(f"unknown sampler {name!r}; choose from {', '.join(names())}")
    return _OWN.get(name) or entry_points(group=GROUP)[name].load()


def _imported(name: str) -> Sampler:
    try:
        sampler = resolve_name(name)
        signature(sampler).bind("full", "random", "wish")
    except Exception as error:  # the module's own code may raise anything
        raise LookupError(
            f"cannot use {name!r} as module:function(full, random, wish): {type(error).__name__}: {error}"
        ) from error
    return sampler
