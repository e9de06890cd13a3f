"""Opening the writer that a target names, and `convert`, which feeds it the results of another format."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import listed, note, tracked
from diverse_asg.io.files import note_copies
from diverse_asg.io.locks import locked, only_writer
from diverse_asg.output.entries import Placed, completed
from diverse_asg.output.exported_file import ExportWriter
from diverse_asg.output.exports import Export, table
from diverse_asg.output.image_folder import METADATA
from diverse_asg.output.imports import ResultSource, read_located
from diverse_asg.output.recognition import Location, relocated
from diverse_asg.output.stored_file import StoreWriter
from diverse_asg.output.target import WHOLE, ResultWriter, StreamWriter, Tally, Target
from diverse_asg.output.text_files import TextFileWriter
from diverse_asg.output.write_back import WriteBack, as_read
from diverse_asg.result import Result

PathName = str | os.PathLike[str]
DRAW_GRAPHS = ("table", "html", "odvg")


@contextmanager
def open_output(target: Target, photos: Sequence[str], tally: Tally, table: Export = table) -> Iterator[ResultWriter]:
    """`photos` are the files and folders that were named."""
    with ExitStack() as stack:
        if target.format == "txt":
            output: ResultWriter = (files := TextFileWriter(target, tally, photos))
            if files.top and files.top.is_file():
                raise InputError(f"{files.top}: is a file, but the txt format needs a folder as --output")
            if files.top:
                stack.enter_context(only_writer(files.top / ".diverse-asg.lock", files.top))
        else:
            path, one_photo = target.file, len(photos) == 1 and not os.path.isdir(photos[0])
            is_stream = path is None or (path.exists() and not path.is_file())
            export = table if target.format == "table" else target.export(one_photo, to_file=not is_stream)
            if path is None or is_stream:
                file = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
                output = StreamWriter(target, tally, file, export)
            elif any(read and _is_same(path, read) for read in (target.source, target.annotations)):
                raise InputError(f"{path}: is being read; choose another --output")
            else:
                stack.enter_context(locked(path))
                is_store = target.format == "jsonl"
                output = (
                    StoreWriter(target, tally, path, path) if is_store else ExportWriter(target, tally, path, export)
                )
        try:
            yield output
        finally:
            note_copies(dict.fromkeys(output.copies))


def _is_same(output: Path, read: Path) -> bool:
    return output.exists() and read.exists() and output.samefile(read)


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
    source: ResultSource, found: list[Location], tally: Tally, reviewed_only: bool, allow_changed: bool
) -> Iterator[Placed]:
    for at, entry in zip(tracked("converting", found, "photos"), source.entries, strict=True):
        if reviewed_only and not entry.get("reviewed"):
            tally.unreviewed += 1
            continue
        with tally.skipping_failure():
            yield as_read(relocated(entry, at, allow_changed), at.place, source), at.place


def _completed(results: Iterator[Placed], output: ResultWriter, count: int | None) -> Iterator[Placed]:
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


def _admitted(results: Iterator[Placed], output: ResultWriter) -> Iterator[Placed]:
    """For `txt`, a photo without captions loses its file."""
    for entry, place in results:
        if not (entry["captions"] or output.target.format in (*WHOLE, "txt")):
            output.tally.without_captions += 1
        elif output.admits(entry["image"]):
            yield entry, place
