"""The hidden store of one folder of .txt files. Each folder has its own, so that it can move without the others."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from diverse_asg.io import permissions
from diverse_asg.io.folders import PICTURE_SUFFIXES, holds_text
from diverse_asg.io.locks import locked
from diverse_asg.io.places import place_of, sha256_of
from diverse_asg.output import migration
from diverse_asg.output.entries import WRITTEN_BACK, Entry, merged, updated, without_removed_words
from diverse_asg.output.recognition import Locator
from diverse_asg.output.store import RECORD, Record, Store, encode, file_checksum

STORE = ".diverse-asg.store"
UNKNOWN = Record(1, "")


class TextStore:
    """A run only adds to it, since runs beside the photos take no lock, and tidies it at the end."""

    def __init__(self, path: Path, top: Path | None) -> None:
        self.path, self.locator = path, Locator(path)
        self.owners: dict[str, str] = {}  # the photo of each file, in this run
        self._migrated = [] if (path / STORE).exists() else list(migration.text_entries(path, top))
        self._read()
        self._needs_tidying = bool(self._records)

    def _read(self) -> None:
        self.store, self._by_name, self._has_grown = Store(self.path / STORE), defaultdict[str, list[int]](list), False
        self._records = self.store.records(advice="or delete the file")
        self._by_digest = {record.sha256: number for number, record in self._records.items() if record.sha256}
        self._records = self._records or dict(enumerate(map(RECORD.validate_python, self._migrated)))
        for number, record in self._records.items():
            self._by_name[_file_name(record)].append(number)

    def record(self, file: Path) -> Record:
        return self._records[self._number(file)] if file.name in self._by_name else UNKNOWN

    def _number(self, file: Path) -> int:
        """The last one, unless a kill kept its text from replacing an earlier one's."""
        numbers = self._by_name[file.name]
        return ((numbers[1:] and self.from_model(file)) or numbers)[-1]

    def from_model(self, file: Path) -> list[int]:
        """The records by which the file holds just what the model wrote."""
        numbers = self._by_name.get(file.name, [])
        exported = (file.name, file_checksum(file) if numbers and file.is_file() else 0)
        return [number for number in numbers if self._records[number].txt_file == exported]

    def photo_of(self, record: Record) -> str:
        return place_of(os.path.join(self.path, record.path or ""))

    def follow(self, file: Path, image: str, sha256: str | None) -> None:
        """A renamed photo takes its record along, and also its file if that was left behind alone."""
        if (number := self._by_digest.get(sha256 or "")) is None or self.record(file).sha256 == sha256:
            return
        old = self.path / _file_name(record := self._records[number])
        if self.from_model(file) or old.name == file.name or sha256_of(self.photo_of(record)) == sha256:
            return
        if not holds_text(file):
            if old not in self.left_behind or not holds_text(old):
                return
            old.replace(file)
        about: Entry = {"path": self.locator.path(image), "txt_file": (file.name, (record.txt_file or (0, None))[1])}
        self.add(updated(self.store.read(number), {"image": image}) | about, None)
        self._by_name[file.name].append(key := -len(self._records))  # which is no line's number
        self._records[key] = replace(record, **about)

    @cached_property
    def left_behind(self) -> set[Path]:
        """The files that no photo has any more."""
        photos = (other for other in self.path.glob("*") if other.suffix.lower() in PICTURE_SUFFIXES)
        stems = {photo.stem for photo in photos}
        unclaimed = (self.path / name for name in self._by_name if name not in self.owners)
        return {f for f in unclaimed if f.stem not in stems and not os.path.isfile(self.photo_of(self.record(f)))}

    def add(self, entry: Entry, copy_of: Path | None) -> None:
        if not self.store.real.exists():
            with self.store.restarting(copy_of) as file:
                file.writelines(map(encode, self._migrated))
            self.store.path.with_name(migration.PHOTO_LIST).unlink(missing_ok=True)
        permissions.narrow(self.store.real, copy_of)
        self.store.append(entry)
        self._has_grown = True

    def tidy(self) -> None:
        """Leaves no words in the store that were taken out of their file, or whose file is gone."""
        if not (self._needs_tidying and self.store.real.exists()):
            return
        if self._has_grown:
            self._read()
        changes = dict[int, bytes]()
        for file in map(self.path.joinpath, filter(None, self._by_name)):
            changes |= dict.fromkeys({*self._by_name[file.name]} - {self._number(file)}, b"")
            changes |= {} if self.from_model(file) else self._caught_up(file)
        if changes:
            with locked(self.store.path):
                self.store.edit(changes, lambda number, _: changes[number], lambda: None)

    def _caught_up(self, file: Path) -> dict[int, bytes]:
        """The new line of the file's record, if it needs one."""
        entry = self.store.read(number := self._number(file))
        texts = caption_lines(file.read_bytes()) if file.is_file() else []
        if not (texts or (WRITTEN_BACK in entry and os.path.isfile(self.photo_of(self.record(file))))):
            return {number: b""}
        new = without_removed_words(merged({"captions": [{"text": text} for text in texts]}, entry))
        return {} if new == entry or not entry["captions"] else {number: encode(new | {"txt_file": [file.name, None]})}


def _file_name(record: Record) -> str:
    return record.txt_file[0] if record.txt_file else ""


def caption_lines(text: bytes) -> list[str]:
    return list(filter(None, map(str.strip, text.decode("utf-8-sig", errors="replace").splitlines())))
