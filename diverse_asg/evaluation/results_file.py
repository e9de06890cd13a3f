"""The captions that `score` is given: any results that `convert` reads, or a COCO results file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.console import note
from diverse_asg.metrics.ngrams import Words
from diverse_asg.output.entries import Entry, texts_of
from diverse_asg.output.imports import read_source
from diverse_asg.result import Caption
from diverse_asg.text import tokenize

_CAPTION = TypeAdapter(Caption)


@dataclass(frozen=True)
class Captions:
    """Of one photo."""

    words: list[Words]
    aligned: list[Caption]  # those that have a graph and an alignment
    size: tuple[float, float] | None


def read_results(path: Path) -> dict[str, Captions]:
    """By photo, in the file's order, which is their rank."""
    source, said = read_source(path), dict[str, Captions]()
    for entry in source.entries:
        if entry["image"] in said:
            raise InputError(f"{path}: {entry['image']} stands twice")
        said[entry["image"]] = _captions_of(entry, path)
    for refusal in source.refused:
        note(f"error: {refusal}")
    if source.refused:
        note(f"note: {path}: {len(source.refused)} files could not be read, and are not scored")
    if not any(captions.words for captions in said.values()):
        raise InputError(f"{path}: holds no captions")
    if empty := [name for name, captions in said.items() if not captions.words]:
        note(f"note: {path}: {len(empty)} photos have no captions and are not scored, such as {empty[0]}")
    return {name: captions for name, captions in said.items() if captions.words}


def _captions_of(entry: Entry, path: Path) -> Captions:
    size = (entry["width"], entry["height"]) if entry.get("width") and entry.get("height") else None
    aligned = [
        _aligned(caption, f"{path}: {entry['image']}: caption {rank}")
        for rank, caption in enumerate(entry["captions"], 1)
        if size and caption.get("alignment") and "graph" in caption
    ]
    return Captions(list(map(tokenize, texts_of(entry))), aligned, size)


def _aligned(content: Entry, source: str) -> Caption:
    try:
        return _CAPTION.validate_python({"score": 0} | content)
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from None
