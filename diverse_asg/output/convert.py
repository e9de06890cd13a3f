"""`convert`: results from one format into another, without a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import listed, note, tracked
from diverse_asg.output.destination import open_output
from diverse_asg.output.entries import Placed, completed
from diverse_asg.output.image_folder import METADATA
from diverse_asg.output.imports import Source, read_located
from diverse_asg.output.recognition import Location, relocated
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import WHOLE, Output, Target
from diverse_asg.output.write_back import WriteBack, as_read
from diverse_asg.result import Result

PathName = str | os.PathLike[str]
DRAW_GRAPHS = ("table", "html", "odvg")


def convert(
    results: PathName,
    output: PathName | None = None,
    *,
    format: str | None = None,
    ids: PathName | None = None,
    n: int | None = None,
    overwrite: bool = False,
    reviewed_only: bool = False,
    allow_changed: bool = False,
) -> Tally:
    """Writes each photo's first `n` captions: by default all, or for `coco-results` one. `results` is only read."""
    path = None if output is None else Path(output)
    if n is not None and n < 1:
        raise InputError(f"n is {n}; it must be 1 or more")
    if format is None and path and path.name == METADATA:
        format = "imagefolder"
    target = Target(format, path, overwrite, annotations=None if ids is None else Path(ids), source=Path(results))
    source, found = read_located(Path(results), tally := Tally())
    target.add_columns(source.records)
    # All photos, so that a .txt file lies in the same folder whichever are wanted.
    places = [at.place for at in found]
    mirrored = [os.path.realpath(results)] * (target.format == "txt" and source.path.is_dir())
    with open_output(target, places + mirrored, tally) as opened:
        wanted = _wanted(source, found, tally, reviewed_only, allow_changed)
        ready = WriteBack(opened, places).merge(_completed(wanted, opened, n or target.usual_count))
        opened.replace(_admitted(ready, opened))
    if missing := [at.image for at in found if at.state == "missing"]:
        note(f"note: these photos are not where the results say: {listed(missing)}")
    return tally


def _wanted(
    source: Source, found: list[Location], tally: Tally, reviewed_only: bool, allow_changed: bool
) -> Iterator[Placed]:
    for at, entry in zip(tracked("converting", found, "photos"), source.entries, strict=True):
        if reviewed_only and not entry.get("reviewed"):
            tally.unreviewed += 1
            continue
        with tally.skipping_failure():
            yield as_read(relocated(entry, at, allow_changed), at.place, source), at.place


def _completed(results: Iterator[Placed], output: Output, count: int | None) -> Iterator[Placed]:
    form = output.target.format
    tells_of_graphs = form in (*WHOLE, "table", "html")
    for entry, place in results:
        if tells_of_graphs and any("graph" not in caption for caption in entry["captions"]):
            note("note: captions that came without a graph get the whole picture as theirs")
            tells_of_graphs = False
        with output.tally.skipping_failure():
            entry = completed(entry, place if form in (*WHOLE, *DRAW_GRAPHS, "coco") else None, count)
            if form in DRAW_GRAPHS:  # so that a faulty graph fails its own photo, and not the whole export
                Result.from_dict(entry, entry["image"])
            yield entry, place


def _admitted(results: Iterator[Placed], output: Output) -> Iterator[Placed]:
    """For `txt`, a photo without captions loses its file."""
    for entry, place in results:
        if not (entry["captions"] or output.target.format in (*WHOLE, "txt")):
            output.tally.without_captions += 1
        elif output.admits(entry["image"]):
            yield entry, place
