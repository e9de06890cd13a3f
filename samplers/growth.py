"""Growing a tree from a root along likely relationships, which `grow` and `coverage` share."""

from __future__ import annotations

from collections.abc import Sequence

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike, NDArray

from samplers.wish import Wish

LINK_POWER = 1.5


def draw(weights: ArrayLike, random: np.random.Generator) -> int:
    """An index, with a chance in proportion to its weight."""
    reach = np.cumsum(weights)
    return int(np.searchsorted(reach, (1 - random.random()) * reach[-1]))


class Growth:
    def __init__(self, full: nx.DiGraph, wish: Wish) -> None:
        self.full, self.wish, self.names = full, wish, list(full)
        self.links = nx.to_numpy_array(full, weight="score") ** LINK_POWER
        starts = [
            start if wish.root is None else name == wish.root for name, start in full.nodes(data="start", default=1)
        ]
        self.starts = np.array(starts, float)

    def tree(self, appeal: NDArray[np.float64], random: np.random.Generator) -> nx.DiGraph:
        """`appeal` multiplies each node's chance of being taken."""
        taken, edges = [draw(self.starts * appeal, random)], []
        for _ in range(draw(self.wish.detail.relations, random)):
            weights = self.links[taken] * appeal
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
