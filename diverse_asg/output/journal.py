"""Resuming a file of any format. A hidden journal beside it holds the length and checksum of each piece written.

A piece goes to a hidden `pending` file, then to the results, and only then into the journal. So the results of a
killed run hold all that the journal lists and then a start of the pending piece; anything else is an edit.
A redo writes a `next` journal, then replaces the results, then the journal; whichever journal fits the results holds.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, NonNegativeInt, field_validator

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version
from diverse_asg.output.formats import Format, JsonLines, JsonList
from diverse_asg.output.recognition import still_to_do
from diverse_asg.output.records import Entry, Record, Settings
from diverse_asg.output.rewriting import Rewriter, hidden, store
from diverse_asg.output.sinks import REMEDY, encode, set_aside

VERSION = 2  # version 1 had no pending file, and listed a piece before writing it


class _Listed(BaseModel):
    version: int = 1
    length: NonNegativeInt
    checksum: int
    settings: Settings | None = None  # with the header
    photo: Record | None = None
    precision: str | None = None
    footer: bool = False

    @field_validator("photo", mode="before")
    @classmethod
    def _name_and_size(cls, photo: Any) -> Any:
        return dict(zip(("image", "width", "height"), photo, strict=True)) if isinstance(photo, list) else photo


class JournalledFile:
    def __init__(self, file: BinaryIO, path: Path, form: Format, overwrite: bool) -> None:
        self.file, self.path, self.form = file, path, form
        self.journal, self.pending = hidden(path.resolve(), "journal"), hidden(path.resolve(), "pending")
        if not self.journal.exists() and hidden(path, "journal").exists():
            self.journal = hidden(path, "journal")  # release 0.1 kept it beside a link
        self.next_journal = hidden(path.resolve(), "next")
        self._end_stopped_redo()
        self.records, self.earlier, self.precisions = list[Record](), list[Settings](), set[str]()
        self._file_end = self._journal_end = 0  # of the last photo's piece
        self._begun, self._half_line = False, b""
        self._is_whole = bool(path.stat().st_size)  # and so needs no footer, unless something is added
        if self._is_whole and not overwrite:
            self._verify()

    def _end_stopped_redo(self) -> None:
        if not self.next_journal.exists():
            return
        self.file.seek(0)
        with suppress(ValueError):  # it is half-written, so the results were not yet replaced
            listed = _parse(self.next_journal)
            fits = all(zlib.crc32(self.file.read(entry.length)) == entry.checksum for entry in listed)
            if fits and listed and listed[-1].footer and not self.file.read(1):
                os.replace(self.next_journal, self.journal)

    def _read_journal(self) -> tuple[list[tuple[_Listed, int]], bool]:
        """Each entry with the offset of its end, and whether half of another follows."""
        if not self.journal.exists():
            raise InputError(
                f"{self.path}: holds text that this command did not write, or was moved without its hidden "
                f"{self.journal.name}; {REMEDY}"
            )
        *lines, unfinished = self.journal.read_bytes().split(b"\n")
        entries, end = [], 0
        for number, line in enumerate(lines, 1):
            try:
                entry = _Listed.model_validate(json.loads(line))
            except (ValueError, RecursionError):
                entry = None
            if entry is None or not (entry.settings if number == 1 else entry.photo or entry.footer):
                raise InputError(f"{self.journal}: line {number} is damaged, so {self.path} cannot go on; {REMEDY}")
            if entry.version != 1:
                check_version(entry.version, VERSION, self.journal)
            end += len(line) + 1
            entries.append((entry, end))
        return entries, bool(unfinished)

    def _verify(self) -> None:
        entries, more_followed = self._read_journal()
        settings: Settings = {}
        self.file.seek(0)
        for entry, journal_end in entries:
            if entry.settings:
                settings, self.form.first_layout = entry.settings, entry.version == 1
                if type(self.form) is JsonLines and settings.get("format") == JsonList(None).name:
                    self.form = JsonList(self.form.folder)  # one photo is named, of a file that lists several
                if (before := settings.get("format")) != self.form.name:
                    change = f"format was {before}, now {self.form.name}"
                    raise InputError(f"{self.path}: written with different settings ({change}); {REMEDY}")
            piece = self.file.read(entry.length)
            self._is_whole = entry.footer and len(piece) == entry.length
            if len(piece) < entry.length and entry.version == 1 and entry is entries[-1][0] and not more_followed:
                return self._verify_last_of_version_1(entry, piece, settings)
            if len(piece) < entry.length or zlib.crc32(piece) != entry.checksum:
                raise self._edited()
            if entry.photo:
                self.records.append(entry.photo)
                self.earlier = [settings]
                self.precisions.add(entry.precision or str(settings.get("precision")))
                self._file_end, self._journal_end = self.file.tell(), journal_end
        if rest := self.file.read():
            if not self._is_pending(rest):
                raise InputError(f"{self.path}: holds text that this command did not write; {REMEDY}")
            self._is_whole = False

    def _verify_last_of_version_1(self, entry: _Listed, start: bytes, settings: Settings) -> None:
        """Its text was not kept. A header or footer can be made again; of a photo's, whole lines count as an edit."""
        if entry.photo:
            if start.endswith(b"\n"):
                raise self._edited()
            self._half_line = start
            return
        settings = {key: value for key, value in settings.items() if key != "format"}
        if not encode(self.form.footer(self.records) if entry.footer else self.form.header(settings)).startswith(start):
            raise self._edited()

    def _edited(self) -> InputError:
        return InputError(f"{self.path}: was edited after we wrote it, and is left as it is; {REMEDY}")

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        return self.form.admit(still_to_do(images, self.records, self.path), self.records)

    def write(self, entry: Entry) -> None:
        self._begin(entry.settings)
        record, text = Record.of(entry, self.form.folder), self.form.item(entry, len(self.records))
        self._append(text, photo=asdict(record), precision=entry.settings["precision"])
        self.records.append(record)

    def finish(self, settings: Settings) -> None:
        if self._begun or not self._is_whole:
            self._begin(settings)
            self._append(self.form.footer(self.records), footer=True)

    def replace(self, entries: dict[int, Entry], rewriter: Rewriter) -> None:
        """By the number of their record, in order; the numbers past the last are added."""
        if self._half_line:
            set_aside(self._half_line, self.path)
            self._half_line = b""
        lines = self.journal.read_bytes().splitlines(keepends=True)[: 1 + len(self.records)]
        lengths, new = [json.loads(line)["length"] for line in lines], dict[int, bytes]()
        for number, entry in entries.items():
            record, at = Record.of(entry, self.form.folder), number + 1  # the header comes first
            new[at] = encode(self.form.item(entry, number))
            lines[at : at + 1] = [_listing(new[at], photo=asdict(record), precision=entry.settings["precision"])]
            self.records[number:at] = [record]
        new[len(lines)] = footer = encode(self.form.footer(self.records))
        store(self.next_journal, [*lines, _listing(footer, footer=True)])
        rewriter.rewrite(self._with(new, lengths))
        os.replace(self.next_journal, self.journal)
        self.pending.unlink(missing_ok=True)

    def _with(self, new: dict[int, bytes], lengths: Sequence[int]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for at, length in enumerate(lengths):
                yield new.get(at, file.read(length))
        yield from (piece for at, piece in new.items() if at >= len(lengths))

    def _begin(self, settings: Settings) -> None:
        """Cuts what follows the last photo, in an order that a kill may interrupt anywhere."""
        if self._begun:
            return
        self._begun = True
        self.next_journal.unlink(missing_ok=True)
        if self._half_line:
            set_aside(self._half_line, self.path)
        if self.records:
            self.file.seek(self._file_end)
            if not self._is_pending(rest := self.file.read()):
                self.pending.write_bytes(rest)
            os.truncate(self.journal, self._journal_end)
            self.file.truncate(self._file_end)
        else:
            self.file.truncate(0)
            self.journal.write_bytes(b"")
            self.form.first_layout = False
            self._append(self.form.header(settings), settings=settings | {"format": self.form.name})

    def _is_pending(self, start: bytes) -> bool:
        return self.pending.exists() and self.pending.read_bytes().startswith(start)

    def _append(self, text: str, **about: object) -> None:
        piece = encode(text)
        self.pending.write_bytes(piece)
        _store(self.file, piece)
        with self.journal.open("ab") as journal:
            _store(journal, _listing(piece, **about))
        self.pending.unlink()


def recorded_photos(results: Path) -> list[Record]:
    """Empty if the journal is gone or damaged."""
    try:
        return [entry.photo for entry in _parse(hidden(results.resolve(), "journal")) if entry.photo]
    except (OSError, ValueError):
        return []


def _parse(journal: Path) -> list[_Listed]:
    return [_Listed.model_validate(json.loads(line)) for line in journal.read_bytes().split(b"\n")[:-1]]


def _listing(piece: bytes, **about: object) -> bytes:
    return encode(json.dumps({"version": VERSION, "length": len(piece), "checksum": zlib.crc32(piece), **about}) + "\n")


def _store(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())  # or a power cut could leave the two files at odds, which reads as an edit
