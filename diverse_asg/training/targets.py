"""What a parsed caption says about each of its graph's nodes, in `node_order`."""

from __future__ import annotations

from diverse_asg.data.records import ParsedCaption
from diverse_asg.decoders.order import node_order


def node_rows(caption: ParsedCaption) -> list[tuple[int, int]]:
    """Each node's two rows of regions: people's box, and the detector's."""
    rows = []
    for role, objects, number in node_order(caption.attribute_counts, caption.links):
        if role == "relation":
            rows.append(caption.relations[number].rows)
        else:
            rows.append(caption.objects[objects[0]].rows if objects else (0, 0))
    return rows


def word_nodes(caption: ParsedCaption) -> list[int]:
    """Each word's node. One that belongs to none, such as "a", gets the picture's, which is 0."""
    nodes = [0] * len(caption.words)
    for node, (role, objects, number) in enumerate(node_order(caption.attribute_counts, caption.links)):
        if role == "relation":
            positions = caption.relations[number].words
        elif role == "attribute":
            positions = [caption.objects[objects[0]].attributes[number]]
        else:
            positions = caption.objects[objects[0]].noun if objects else []
        for at in positions:
            nodes[at] = nodes[at] or node
    return nodes
