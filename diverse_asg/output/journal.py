"""Resuming a file of any format. A hidden journal beside it holds the length and checksum of each piece written.

A piece goes to a hidden `pending` file, then to the results, and only then into the journal. So the results of a
killed run hold all that the journal lists and then a start of the pending piece; anything else is an edit.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, NonNegativeInt, field_validator

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version
from diverse_asg.output.formats import Format, Settings
from diverse_asg.output.recognition import still_to_do
from diverse_asg.output.records import Record
from diverse_asg.output.sinks import REMEDY, encode, set_aside
from diverse_asg.result import Result

VERSION = 2  # version 1 had no pending file, and listed a piece before writing it


class _Entry(BaseModel):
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
        self.file, self.path, self.form, self.format_name = file, path, form, type(form).__name__.lower()
        self.journal, self.pending = _hidden(path.resolve(), "journal"), _hidden(path.resolve(), "pending")
        if not self.journal.exists() and _hidden(path, "journal").exists():
            self.journal = _hidden(path, "journal")  # release 0.1 kept it beside a link
        self.records, self.earlier, self.precisions = list[Record](), list[Settings](), set[str]()
        self._file_end = self._journal_end = 0  # of the last photo's piece
        self._begun, self._half_line = False, b""
        self._is_whole = bool(path.stat().st_size)  # and so needs no footer, unless something is added
        if self._is_whole and not overwrite:
            self._verify()

    def _read_journal(self) -> tuple[list[tuple[_Entry, int]], bool]:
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
                entry = _Entry.model_validate(json.loads(line))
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
                if (before := settings.get("format")) != self.format_name:
                    change = f"format was {before}, now {self.format_name}"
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

    def _verify_last_of_version_1(self, entry: _Entry, start: bytes, settings: Settings) -> None:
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
        return still_to_do(images, self.records, self.path)

    def write(self, result: Result, settings: Settings) -> None:
        self._begin(settings)
        record, text = Record.of(result, self.form.folder), self.form.item(result, len(self.records), settings)
        self._append(text, photo=asdict(record), precision=settings["precision"])
        self.records.append(record)

    def finish(self, settings: Settings) -> None:
        if self._begun or not self._is_whole:
            self._begin(settings)
            self._append(self.form.footer(self.records), footer=True)

    def _begin(self, settings: Settings) -> None:
        """Cuts what follows the last photo, in an order that a kill may interrupt anywhere."""
        if self._begun:
            return
        self._begun = True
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
            self._append(self.form.header(settings), settings=settings | {"format": self.format_name})

    def _is_pending(self, start: bytes) -> bool:
        return self.pending.exists() and self.pending.read_bytes().startswith(start)

    def _append(self, text: str, **about: object) -> None:
        piece = encode(text)
        entry = {"version": VERSION, "length": len(piece), "checksum": zlib.crc32(piece), **about}
        self.pending.write_bytes(piece)
        _store(self.file, piece)
        with self.journal.open("ab") as journal:
            _store(journal, encode(json.dumps(entry) + "\n"))
        self.pending.unlink()


def _store(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())  # or a power cut could leave the two files at odds, which reads as an edit


def _hidden(results: Path, kind: str) -> Path:
    return results.with_name(f".{results.name}.{kind}")
