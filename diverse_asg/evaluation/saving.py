"""Saves an evaluation's captions and ground truth as COCO files, from which `score` gives the same figures."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from diverse_asg.data.records import Record
from diverse_asg.io.files import write_json
from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import detokenize

MAX_NAME = 80  # characters of a system's name in its file's


def save_captions(
    folder: Path, source: str, records: Sequence[Record], systems: Mapping[str, Sequence[Sequence[Words]]]
) -> None:
    """`systems` has each record's captions. The files are numbered, so that a shell lists them in this order."""
    for number, (name, photos) in enumerate(systems.items(), 1):
        stem = re.sub(r"[^\w.]+", "-", name)[-MAX_NAME:].strip("-.")
        write_json(folder / source / f"{number:02}-{stem}.json", _annotations(records, photos))
    images = [{"id": record.id, "file_name": record.image} for record in records]
    references = _annotations(records, [[caption.words for caption in record.captions] for record in records])
    write_json(folder / f"{source}-references.json", {"images": images, "annotations": references})
    labels = [(record.id, instance.category) for record in records for instance in record.instances]
    if classes := sorted({name for _, name in labels}):
        categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
        annotations = [{"image_id": key, "category_id": classes.index(name)} for key, name in labels]
        content = {"images": images, "categories": categories, "annotations": annotations}
        write_json(folder / f"{source}-instances.json", content)


def _annotations(records: Sequence[Record], photos: Sequence[Sequence[Words]]) -> list[dict[str, str]]:
    pairs = zip(records, photos, strict=True)
    return [{"image_id": record.id, "caption": detokenize(words)} for record, captions in pairs for words in captions]
