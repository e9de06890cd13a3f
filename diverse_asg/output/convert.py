"""`convert`: results from one format into another, without a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, tracked
from diverse_asg.io.folders import holds_text
from diverse_asg.io.places import sha256_of
from diverse_asg.output.destination import open_output
from diverse_asg.output.entries import Entry, Placed, completed
from diverse_asg.output.image_folder import METADATA, file_name
from diverse_asg.output.imports import read_placed
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import Output, Target
from diverse_asg.output.text_files import TextFiles

PathName = str | os.PathLike[str]
SHOW_GRAPHS = ("json", "jsonl", "table", "html")


def convert(
    results: PathName,
    output: PathName | None = None,
    *,
    format: str | None = None,
    ids: PathName | None = None,
    n: int | None = None,
    overwrite: bool = False,
    reviewed_only: bool = False,
) -> Tally:
    """Writes each photo's first `n` captions: by default all, or for `coco-results` one. `results` is only read."""
    path = None if output is None else Path(output)
    if n is not None and n < 1:
        raise InputError(f"n is {n}; it must be 1 or more")
    if format is None and path and path.name == METADATA:
        format = "imagefolder"
    target = Target(format, path, overwrite, annotations=None if ids is None else Path(ids), source=Path(results))
    found = read_placed(Path(results), tally := Tally())
    wanted = [(entry, place) for entry, place in found if entry.get("reviewed") or not reviewed_only]
    tally.unreviewed = len(found) - len(wanted)
    if target.format in SHOW_GRAPHS and any("graph" not in c for entry, _ in wanted for c in entry["captions"]):
        note("note: captions that came without a graph get the whole picture as theirs")
    # All photos, so that a .txt file lies in the same folder whichever are wanted.
    with open_output(target, [place for _, place in found], tally) as opened:
        opened.replace(list(_converted(wanted, opened, n or target.usual_count)))
    return tally


def _converted(found: list[Placed], output: Output, count: int | None) -> Iterator[Placed]:
    target, texts = output.target, output if isinstance(output, TextFiles) else None
    in_use = {texts.file(place) for entry, place in found if texts and entry["captions"]}
    for entry, place in tracked("converting", found, "photos"):
        with output.tally.skipping_failure():
            entry = completed(entry, place if target.format in (*SHOW_GRAPHS, "coco") else None, count)
            is_emptied = texts and texts.file(place) not in in_use and holds_text(texts.file(place))
            if not (entry["captions"] or is_emptied or target.format in ("json", "jsonl")):
                output.tally.without_captions += 1
            elif output.admits(entry["image"]):
                if target.format == "imagefolder" and target.file:
                    folder = target.file.resolve().parent
                    _check_photo(entry, os.path.join(folder, file_name(folder, entry, place)))
                elif target.format == "html" or (texts and texts.top is None):
                    _check_photo(entry, place)
                yield entry, place


def _check_photo(entry: Entry, place: str) -> None:
    if not os.path.isfile(place):
        note(f"note: {entry['image']}: is no longer at {place}")
    elif entry.get("sha256") and sha256_of(place) not in (entry["sha256"], None):
        note(f"note: {entry['image']}: has changed since it was captioned")
