"""A split's captions as one table of fixed-size rows, from which a batch is cut by indexing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum
from random import Random

import numpy as np
from numpy.typing import NDArray

from diverse_asg.data.records import ParsedCaption, Record
from diverse_asg.decoders.lexicon import END, Lexicon
from diverse_asg.decoders.lstm.nodes import NODE, NodeRow, lay_out
from diverse_asg.decoders.protocol import node_order
from diverse_asg.training.augment import cut, turn

MAX_WORDS = 28  # with the end token; a longer caption, or a larger graph, is learned from only through its parts
MAX_NODES = 20
Examples = NDArray[np.void]
EXAMPLE = np.dtype(
    [
        ("words", "<i4", MAX_WORDS),
        ("alignment", "i1", MAX_WORDS),  # each word's node; 0 for none
        ("nodes", NODE, MAX_NODES),
        ("rows", "<i2", (2, MAX_NODES)),  # from `first_row`: people's boxes, and the detector's
        ("nouns", "<i2", MAX_NODES),  # an object's id in `Lexicon.nouns`; -1 for none
        ("first_row", "<i4"),
        ("proposals", "i1"),  # 0 for a caption without a photo
        ("origin", "i1"),
        ("source", "<i2"),
    ]
)


class Origin(IntEnum):
    WHOLE = 0
    CUT = 1
    TURNED = 2


def caption_nodes(caption: ParsedCaption) -> tuple[list[NodeRow], list[tuple[int, int]]]:
    """The graph of a parsed caption, and each node's two rows of regions."""
    return lay_out(caption.attribute_counts, caption.links), node_rows(caption)


def build_examples(records: Iterable[Record], lexicon: Lexicon, augment: bool) -> Examples:
    return np.fromiter(_rows(records, lexicon, augment), EXAMPLE)


def _rows(records: Iterable[Record], lexicon: Lexicon, augment: bool) -> Iterator[tuple[object, ...]]:
    random, sources = Random(0), dict[str, int]()
    for record in records:
        source = sources.setdefault(record.source, len(sources))
        for whole in record.captions:
            variants = (whole, cut(whole, random), turn(whole, random)) if augment else (whole,)
            for origin, caption in zip(Origin, variants, strict=False):
                if caption and caption.objects and (encoded := _encode(caption, lexicon)):
                    yield *encoded, record.first_row if record.image else 0, record.proposal_count, origin, source


def _encode(caption: ParsedCaption, lexicon: Lexicon) -> tuple[object, ...] | None:
    nodes, rows = caption_nodes(caption)
    if len(caption.words) >= MAX_WORDS or len(nodes) > MAX_NODES:
        return None
    nouns = [-1 if (noun := lexicon.find_noun(entry.name)) is None else noun for entry in caption.objects]
    spare = MAX_NODES - len(nodes)
    return (
        [*lexicon.encode(caption.words), END, *[0] * MAX_WORDS][:MAX_WORDS],
        [*word_nodes(caption), *[0] * MAX_WORDS][:MAX_WORDS],
        nodes + [(0, 0, 0, 0)] * spare,
        list(zip(*rows, *[(0, 0)] * spare, strict=True)),
        [-1, *nouns, *[-1] * MAX_NODES][:MAX_NODES],
    )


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
