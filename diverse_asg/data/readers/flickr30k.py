"""Flickr30k Entities: sentences whose phrases are linked to boxes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from diverse_asg.data.records import SPLITS, Annotation, Mention, Sample
from diverse_asg.errors import InputError
from diverse_asg.io.files import read_lines
from diverse_asg.text import tokenize
from diverse_asg.vision.boxes import Box

_ENTITY = re.compile(r"\[/EN#(\d+)\S* ([^\]]*)\]")


def read(folder: Path) -> Iterator[Sample]:
    splits = [split for split in SPLITS if (folder / f"{split}.txt").is_file()]
    if not splits:
        raise InputError(f"{folder}: no train.txt, val.txt or test.txt here")
    for split in splits:
        for name in read_lines(folder / f"{split}.txt"):
            size, boxes = _read_boxes(folder / "Annotations" / f"{name}.xml")
            image = folder / "flickr30k-images" / f"{name}.jpg"
            yield Sample(name, split, str(image), _read_sentences(folder, name, boxes), size)


def read_without_photos(listing: Path) -> Iterator[Sample]:
    """`listing` names the ids, and lies beside `Sentences/`."""
    for name in read_lines(listing):
        yield Sample(name, "train", None, _read_sentences(listing.parent, name, {}))


def _read_sentences(folder: Path, name: str, boxes: dict[str, list[Box]]) -> list[Annotation]:
    annotations = []
    for line in read_lines(folder / "Sentences" / f"{name}.txt"):
        mentions = []
        for match in _ENTITY.finditer(line):
            if match[1] in boxes:
                start = len(tokenize(_ENTITY.sub(r"\2", line[: match.start()])))
                mentions.append(Mention(start, start + len(tokenize(match[2])), boxes[match[1]]))
        annotations.append(Annotation(_ENTITY.sub(r"\2", line), mentions))
    return annotations


def _read_boxes(path: Path) -> tuple[tuple[float, float], dict[str, list[Box]]]:
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    boxes: dict[str, list[Box]] = defaultdict(list)
    for entry in root.iter("object"):
        for entity in (name.text.strip() for name in entry.iter("name") if name.text):
            if entry.find("bndbox") is not None:
                x1, y1, x2, y2 = (
                    float(entry.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
                )
                boxes[entity].append((x1, y1, x2, y2))
            elif entry.findtext("scene", "").strip() == "1":
                boxes.setdefault(entity, [])
    return (float(root.findtext("size/width", "")), float(root.findtext("size/height", ""))), dict(boxes)
