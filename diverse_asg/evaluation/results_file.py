"""The captions that `score` is given: any results that `convert` reads, or a COCO results file."""

from __future__ import annotations

from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.metrics.ngrams import Words
from diverse_asg.output.entries import texts_of
from diverse_asg.output.imports import read_source
from diverse_asg.text import tokenize

Captions = dict[str, list[Words]]


def read_results(path: Path) -> Captions:
    """By photo, in the file's order, which is their rank."""
    source, said = read_source(path), Captions()
    for entry in source.entries:
        if entry["image"] in said:
            raise InputError(f"{path}: {entry['image']} stands twice")
        said[entry["image"]] = list(map(tokenize, texts_of(entry)))
    for refusal in source.refused:
        note(f"error: {refusal}")
    if source.refused:
        note(f"note: {path}: {len(source.refused)} files could not be read, and are not scored")
    if not any(said.values()):
        raise InputError(f"{path}: holds no captions")
    if empty := [name for name, captions in said.items() if not captions]:
        note(f"note: {path}: {len(empty)} photos have no captions and are not scored, such as {empty[0]}")
    return {name: captions for name, captions in said.items() if captions}
