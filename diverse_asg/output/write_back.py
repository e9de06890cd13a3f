"""Writing results back to the export that they were read from, which is a merge.

An entry's `read_from` has a checksum of the captions that each such file held. Once other captions have been written
back, that file's store has `written_back`: the checksum as it was read, and that of the captions that we wrote.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.folders import CaptionFiles
from diverse_asg.io.paths import path_from
from diverse_asg.output.entries import (
    READ_FROM,
    WRITTEN_BACK,
    Entry,
    Placed,
    checksum,
    completed,
    one_line,
    texts_of,
    without,
)
from diverse_asg.output.imports import ResultSource, read_caption_files, read_source
from diverse_asg.output.recognition import Location, relocated
from diverse_asg.output.target import ResultWriter
from diverse_asg.output.text_files import TextFileWriter

BESIDE = "."  # in `read_from`, the photo's own caption file; any other is named by its path from the photo


def as_read(entry: Entry, place: str, source: ResultSource) -> Entry:
    if not source.is_export:
        return entry
    key = BESIDE if source.path.is_dir() else _key(source.path, place)
    return without(entry, [WRITTEN_BACK]) | {READ_FROM: entry.get(READ_FROM, {}) | {key: _checksum(entry)}}


class WriteBack:
    def __init__(self, output: ResultWriter, places: Sequence[str]) -> None:
        self.output, self.places = output, places
        self.file = None if isinstance(output, TextFileWriter) else output.target.file

    def merge(self, results: Iterable[Placed]) -> Iterator[Placed]:
        """What the output is to get: of each photo, the captions that have changed since they were read from it."""
        seen, is_merge = set(), False
        for entry, place in results:
            if (read := self._as_read(entry, place)) is None or not self._current:
                yield entry, place
            elif ours := self._ours(entry, place, read):
                yield ours, place
            else:
                yield from self._theirs(place)
            seen.add(place)
            is_merge |= read is not None
        for place in self._current if is_merge else ():
            yield from () if place in seen else self._theirs(place)

    def _as_read(self, entry: Entry, place: str) -> int | None:
        """None unless the entry was read from the file that it goes to."""
        if READ_FROM not in entry:
            return None
        if isinstance(self.output, TextFileWriter):
            return entry[READ_FROM].get(BESIDE) if self.output.is_beside(place) else None
        return entry[READ_FROM].get(_key(self.file, place)) if self.file else None

    def _ours(self, entry: Entry, place: str, read: int) -> Entry | None:
        """None if the file's captions have changed since, and so stay."""
        base, ours, theirs = read, _checksum(entry), _checksum({"captions": []})
        if place in self._current:
            source, at, _ = self._current[place]
            theirs, written = _checksum(source.entry(at)), source.records[at].written_back
            base = written[1] if written and written[0] == read else read
        if theirs in (base, ours):
            return entry if ours == read else entry | {WRITTEN_BACK: [read, ours]}
        if ours == base:
            self.output.tally.changed_since += 1
        else:
            cause = "its captions were changed both in the results and in the file that they were read from"
            self.output.tally.fail(f"{entry['image']}: {cause}; those of the file stay, so make your change there")
        return None

    def _theirs(self, place: str) -> Iterator[Placed]:
        """A file of many photos is written whole, so it needs the rows that stay as well."""
        if self.file and place in self._current:
            source, at, location = self._current[place]
            with self.output.tally.skipping_failure():
                entry = relocated(source.entry(at), location, allow_changed=True)
                yield completed(entry, place if self.output.target.format == "coco" else None), place

    @cached_property
    def _current(self) -> dict[str, tuple[ResultSource, int, Location]]:
        """What the output holds now, by photo. Where its files are all gone, there is nothing to merge with."""
        with suppress(InputError):
            if self.file:
                source = read_source(self.file)
            elif any(map(CaptionFiles().of, photos := list(map(Path, self.places)))):
                source, _ = read_caption_files(photos[0].parent, photos, [])
            else:
                return {}
            self.output.target.add_columns(source.records)
            located = sorted(enumerate(source.locate()), key=lambda found: found[1].state != "replaced")
            return {location.place: (source, at, location) for at, location in located}
        return {}


def _key(file: Path, place: str) -> str:
    return path_from(Path(os.path.dirname(place)), str(file))


def _checksum(entry: Entry) -> int:
    return checksum(list(filter(None, map(one_line, texts_of(entry)))))
