"""The order of a graph's nodes, which every decoder's alignment and every training example refers to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from diverse_asg.graph import Graph, start_index
from diverse_asg.result import Role


class Node(NamedTuple):
    role: Role
    objects: tuple[int, ...]  # positions of the object itself, of an attribute's owner, or of a relation's two ends
    number: int = 0  # of an attribute among its owner's, or of a relation among the graph's


def node_order(attribute_counts: Sequence[int], links: Sequence[tuple[int, int]]) -> list[Node]:
    """The picture, then the objects, then their attributes, then the relations."""
    return [
        Node("picture", ()),
        *(Node("object", (at,)) for at in range(len(attribute_counts))),
        *(Node("attribute", (at,), number) for at, count in enumerate(attribute_counts) for number in range(count)),
        *(Node("relation", link, number) for number, link in enumerate(links)),
    ]


def nodes_of(graph: Graph) -> list[Node]:
    return node_order([entry.attributes for entry in graph.objects], graph.links)


def speaking_order(count: int, links: Sequence[tuple[int, int]]) -> list[tuple[int | None, int, int]]:
    """Depth first from the start: each relation's number and ends. A new piece opens with (None, root, root)."""
    steps: list[tuple[int | None, int, int]] = []
    seen: set[int] = set()

    def visit(at: int) -> None:
        seen.add(at)
        for number, (subject, target) in enumerate(links):
            if subject == at:
                steps.append((number, subject, target))
                if target not in seen:
                    visit(target)

    targets = {target for _, target in links}
    for root in [start_index(count, links), *sorted(range(count), key=targets.__contains__)]:
        if root not in seen:
            steps.append((None, root, root))
            visit(root)
    return steps


def naming_order(count: int, links: Sequence[tuple[int, int]]) -> list[int]:
    """The objects, in the order in which a caption names them."""
    return list(dict.fromkeys(target for _, _, target in speaking_order(count, links)))
