"""Where a graph's nodes and arrows go in a figure. Lengths are in inches, and y points down.

Objects stand in a column, with their attributes on the left. A relationship lies on the right, in a vertical lane and
level with a gap between two objects, so that no arrow runs through a node.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Literal

from diverse_asg.graph import Graph

Point = tuple[float, float]
NODE_WIDTH, NODE_HEIGHT = 0.62, 0.32  # of an attribute or a relationship
GAP, ARROW, SPACE, PORT = 0.4, 0.36, 0.08, 0.09


@dataclass(frozen=True)
class Node:
    role: Literal["object", "attribute", "relation"]
    index: int  # in the graph's relations or, for the other roles, in its objects
    x: float  # of its centre
    y: float
    width: float = NODE_WIDTH
    height: float = NODE_HEIGHT


@dataclass(frozen=True)
class Layout:
    nodes: list[Node]
    arrows: list[list[Point]]

    @property
    def width(self) -> float:
        return max(node.x + node.width / 2 for node in self.nodes)

    @property
    def height(self) -> float:
        return max(node.y + node.height / 2 for node in self.nodes)


def lay_out(graph: Graph, object_width: float) -> Layout:
    links, lanes = graph.links, _lanes(graph.links)
    ports = [_ports(at, links, lanes) for at in range(len(graph.objects))]
    heights = [max(NODE_HEIGHT + SPACE, PORT * (len(own) + 1)) for own in ports]
    rows = [max(h, entry.attributes * (NODE_HEIGHT + SPACE)) for h, entry in zip(heights, graph.objects, strict=True)]
    tops = list(accumulate((row + GAP for row in rows), initial=0.0))
    left = NODE_WIDTH + ARROW if any(entry.attributes for entry in graph.objects) else 0
    right = left + object_width

    nodes, arrows, ends = [], [], dict[tuple[int, int], float]()
    for at, entry in enumerate(graph.objects):
        middle = tops[at] + rows[at] / 2
        nodes.append(Node("object", at, (left + right) / 2, middle, object_width, heights[at]))
        for y in _spread(middle, entry.attributes, NODE_HEIGHT + SPACE):
            nodes.append(Node("attribute", at, NODE_WIDTH / 2, y))
            arrows.append([(left, middle), (NODE_WIDTH, y)])
        levels = _spread(middle, len(ports[at]), heights[at] / (len(ports[at]) + 1))
        ends |= {(at, link): y for link, y in zip(ports[at], levels, strict=True)}
    for link, (subject, target) in enumerate(links):
        x, y = right + ARROW + lanes[link] * (NODE_WIDTH + SPACE), tops[(subject + target + 1) // 2] - GAP / 2
        tip = NODE_HEIGHT / 2 if subject < target else -NODE_HEIGHT / 2
        nodes.append(Node("relation", link, x, y))
        arrows.append([(right, ends[subject, link]), (x, ends[subject, link]), (x, y - tip)])
        arrows.append([(x, y + tip), (x, ends[target, link]), (right, ends[target, link])])
    return Layout(nodes, arrows)


def _lanes(links: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Each link takes the nearest lane that is free between its ends. Short ones choose first, so few arrows cross."""
    lanes, taken = {}, set[tuple[int, int]]()
    for link in sorted(range(len(links)), key=lambda at: abs(links[at][0] - links[at][1])):
        gaps = range(*sorted(links[link]))
        lanes[link] = next(lane for lane in count() if taken.isdisjoint((lane, gap) for gap in gaps))
        taken.update((lanes[link], gap) for gap in gaps)
    return lanes


def _ports(at: int, links: Sequence[tuple[int, int]], lanes: dict[int, int]) -> list[int]:
    """The links of one object from its top down: those that run up, nearest lane first, then those that run down."""
    up, down = ([link for link, ends in enumerate(links) if end(ends) == at] for end in (max, min))
    return [*sorted(up, key=lanes.__getitem__), *sorted(down, key=lanes.__getitem__, reverse=True)]


def _spread(middle: float, number: int, step: float) -> list[float]:
    return [middle + (at - (number - 1) / 2) * step for at in range(number)]
