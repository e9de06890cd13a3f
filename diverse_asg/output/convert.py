"""`convert`: results from one format into another, without a model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress
from diverse_asg.io.endings import endings
from diverse_asg.io.places import sha256_of
from diverse_asg.output.completion import complete, find_photo
from diverse_asg.output.destination import METADATA, Destination
from diverse_asg.output.formats import ImageFolder
from diverse_asg.output.reading import Content, read_contents
from diverse_asg.output.records import REDONE, Entry
from diverse_asg.output.sinks import Stream
from diverse_asg.output.text_files import TextFiles, holds_text, lines_of

PathName = str | os.PathLike[str]
Found = tuple[Content, str]  # a result, and its photo's place


@dataclass
class Conversion:
    written: int = 0
    without_captions: int = 0  # photos that were left out for that
    refused: list[InputError] = field(default_factory=list)  # one for each other photo that was left out


def convert(
    results: PathName,
    output: PathName | None = None,
    *,
    format: str | None = None,
    ids: PathName | None = None,
    n: int | None = None,
    overwrite: bool = False,
) -> Conversion:
    """Writes each photo's first `n` captions: by default all, or for `coco-results` one. `results` is only read."""
    source, target = Path(results), None if output is None else Path(output)
    if n is not None and n < 1:
        raise InputError(f"n is {n}; it must be 1 or more")
    if format is None and target and target.name == METADATA:
        format = "imagefolder"
    destination = Destination(format, target, overwrite, ids=None if ids is None else Path(ids))
    if not (contents := read_contents(source)):
        raise InputError(f"{source}: holds no results")
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    found = [(content, find_photo(content, folder)) for content in contents]
    converter = _Converter(n or destination.usual_count)
    if destination.name == "txt":
        with destination.text_files([place for _, place in found]) as files:
            converter.to_text_files(found, files)
    else:
        with destination.export(len(found) == 1, inputs=[source, destination.ids]) as stream:
            converter.to_stream(found, stream)
    return converter.outcome


class _Converter:
    def __init__(self, count: int | None) -> None:
        self.count, self.outcome = count, Conversion()

    def to_stream(self, found: Sequence[Found], stream: Stream) -> None:
        form = stream.form
        if isinstance(form, ImageFolder) and form.folder:
            found = [(content, _copy_in(form.folder, content, place)) for content, place in found]
        if form.shows_graphs and any("graph" not in c for content, _ in found for c in content["captions"]):
            note("note: captions that came without a graph get the whole picture as theirs")
        # A file's header names the first run's settings, and not those of a redo.
        every = (content["settings"] for content, _ in found if isinstance(content.get("settings"), dict))
        stream.header_settings = next((settings for settings in every if REDONE not in settings), {})
        for entry in self._entries(found, form.needs_size):
            if not (entry.result.captions or form.keeps_all):
                self.outcome.without_captions += 1
            elif isinstance(refusal := form.admit([entry.result.image])[0], InputError):
                self.outcome.refused.append(refusal)
            else:
                if form.needs_photo:
                    _check_photo(entry)
                stream.write(entry)
                self.outcome.written += 1
        if self.outcome.written:
            stream.finish({})

    def to_text_files(self, found: Sequence[Found], files: TextFiles) -> None:
        owners = dict[str, str]()
        # Of two photos that would share a file, one with captions gets it.
        for entry in self._entries(sorted(found, key=lambda pair: not pair[0]["captions"]), in_full=False):
            image, target = entry.result.image, files.target(entry.place)
            try:
                if not entry.result.captions and (not holds_text(target) or os.path.realpath(target) in owners):
                    self.outcome.without_captions += 1
                    continue
                if files.folder is None and not os.path.isfile(entry.place):
                    raise InputError(f"{image}: is not at {entry.place}; pass --output with a folder for its .txt file")
                if (key := os.path.realpath(target)) in owners:
                    raise InputError(f"{image}: refused, because it would share {target} with {owners[key]}")
                owners[key] = image
                if files.folder is None:
                    _check_photo(entry)
                if files.overwrite or not holds_text(target):
                    files.write(entry)
                elif target.read_text("utf-8-sig", errors="replace").strip() != lines_of(entry.result).strip():
                    raise InputError(f"{target}: holds other captions; pass --overwrite to replace them")
                self.outcome.written += 1
            except InputError as refusal:
                self.outcome.refused.append(refusal)

    def _entries(self, found: Sequence[Found], in_full: bool) -> Iterator[Entry]:
        with progress("converting", len(found), "photos") as advance:
            for content, place in found:
                try:
                    yield complete(content, place, self.count, in_full)
                except InputError as refusal:
                    self.outcome.refused.append(refusal)
                advance(1)


def _check_photo(entry: Entry) -> None:
    if not os.path.isfile(entry.place):
        note(f"note: {entry.result.image}: is no longer at {entry.place}")
    elif entry.result.sha256 and sha256_of(entry.place) not in (entry.result.sha256, None):
        note(f"note: {entry.result.image}: has changed since it was captioned")


def _copy_in(folder: Path, content: Content, place: str) -> str:
    """A data set's folder often holds copies of the photos, or the photos were moved there."""
    if Path(place).is_relative_to(folder) and os.path.isfile(place):
        return place
    copies = filter(os.path.isfile, (os.path.join(folder, *ending) for ending in endings(place)[1:]))
    same = (copy for copy in copies if sha256_of(copy) == (content.get("sha256") or sha256_of(place)))
    return next(same, place)
