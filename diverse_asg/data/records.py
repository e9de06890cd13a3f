"""What a reader yields, and what the store keeps of it. Boxes are in pixels of the annotation's own size."""

from __future__ import annotations

import os
import zlib
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from diverse_asg.vision.boxes import Box

SPLITS = ("train", "val", "test")


def split_by_name(name: str) -> str:
    """One in twenty to val and one to test; a photo keeps its split when others are added."""
    return {0: "val", 1: "test"}.get(zlib.crc32(os.fsencode(name)) % 20, "train")


@dataclass
class Mention:
    """Words `start` to `end` of a caption, as `tokenize` counts them, name these boxes. No boxes: the whole scene."""

    start: int
    end: int
    boxes: list[Box]


@dataclass
class Annotation:
    text: str
    mentions: list[Mention] = field(default_factory=list)


@dataclass
class Instance:
    category: str
    box: Box


@dataclass
class Sample:
    """One photo of a data set, or captions whose photo we lack (`image` is None)."""

    id: str
    split: str
    image: str | None
    annotations: list[Annotation]
    size: tuple[float, float] | None = None  # that the boxes refer to; by default the file's
    instances: list[Instance] = field(default_factory=list)


@dataclass
class ParsedObject:
    """`span`, `noun` and `attributes` are positions in the caption's words.

    `rows` are two rows of the photo's regions: the box that people drew where there is one, and the detector's.
    """

    name: str
    plural: bool
    span: tuple[int, int]
    noun: list[int]
    attributes: list[int]
    rows: tuple[int, int] = (0, 0)
    drawn: bool = False  # whether people drew the first of those


@dataclass
class ParsedRelation:
    subject: int
    object: int
    name: str
    words: list[int]
    rows: tuple[int, int] = (0, 0)  # the union boxes


@dataclass
class ParsedCaption:
    text: str
    words: list[str]
    objects: list[ParsedObject]
    relations: list[ParsedRelation]

    @property
    def attribute_counts(self) -> list[int]:
        return [len(entry.attributes) for entry in self.objects]

    @property
    def links(self) -> list[tuple[int, int]]:
        return [(relation.subject, relation.object) for relation in self.relations]


@dataclass
class Record:
    """One photo in the store. Its regions are `row_count` rows from `first_row`, the proposals first."""

    id: str
    source: str
    image: str | None
    captions: list[ParsedCaption]
    size: tuple[float, float] | None = None
    instances: list[Instance] = field(default_factory=list)
    first_row: int = 0
    row_count: int = 0
    proposal_count: int = 0


RECORD = TypeAdapter(Record)
