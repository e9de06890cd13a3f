"""An output file and its store. A `jsonl` file is its own store; any other is an export of a hidden one."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io import permissions
from diverse_asg.io.console import note
from diverse_asg.output import exports, image_folder, migration
from diverse_asg.output.entries import Entry, Placed, content_checksum, is_from_model, redone
from diverse_asg.output.recognition import Recogniser
from diverse_asg.output.settings import START_AGAIN, RunSettings
from diverse_asg.output.store import BUFFER, Record, Store, encode, hidden, keep_file, keep_text, staged
from diverse_asg.output.target import IsStale, Output, Target

WORK_PER_SAVE = 20  # the time between two exports or rewrites, in units of the last one's
MAIN = ""  # the name that a store gives its output file, which may be renamed with it


class StoredFile(Output):
    """Use it under the file's lock."""

    def __init__(self, target: Target, fail: Callable[[InputError], None], path: Path, export: exports.Export) -> None:
        super().__init__(target, fail)
        self.path, self.export, self.folder = path, export, path.resolve().parent
        self.is_export = target.format != "jsonl"
        self.format = target.format + " with --ids" * bool(target.annotations)
        self.store = Store(hidden(path, "store") if self.is_export else path)
        self.records: dict[int, Record] = {}
        self._kept: Collection[int] | None = None  # if the run starts again: the lines that it takes along
        self._lines_of: dict[str, list[int]] = {}  # of the photos that are done again
        self._waiting: dict[int, bytes] = {}
        self._left: set[Path] = set()  # metadata files of splits that are a person's
        self._is_current = False

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        if self.target.overwrite or not self._resume():
            self._kept = ()
            return super().remaining(images, settings)
        redo, known = self.target.redo, Recogniser(self.records, self.path)
        images = list({known.place(image): image for image in images}.values()) if redo else images
        found = known.find(images) if self.records else [None] * len(images)
        binding = {n: (record.check if is_stale else None) or record.settings for n, record in self.records.items()}
        if not redo and _is_empty(self.path):  # it was deleted, so the store serves only to save work
            same = ((image, n) for image, n in zip(images, found, strict=True) if n is not None)
            same = ((image, n) for image, n in same if not (is_stale and is_stale(image, self.records[n])))
            self._kept = {n for _, n in same if not settings.changes(binding[n] or {})}
            self.records = {n: self.records[n] for n in self._kept}
            known.by_place.clear()
        if not redo:
            settings.resume((binding[number] for number in self.records), self.path)
        for record in self.records.values():
            self.admits(record.image)
        names, todo = {os.path.normpath(record.image) for record in self.records.values()}, []
        for image, number in zip(images, found, strict=True):
            lines = [number] if number is not None and number in self.records else []
            if lines and not (redo or (is_stale and is_stale(image, self.records[lines[0]]))):
                self.done_before += 1
                continue
            own = known.at_place_of(image)
            if (redo or is_stale) and (lines := lines + [n for n in own if n in known.unclaimed]):
                self._lines_of[image] = lines
                todo.append(image)
            elif own and not any(known.fits(n, image) for n in own):
                self.fail(InputError(_CHANGED.format(image=image, path=self.path)))
            else:
                if not own and os.path.normpath(image) in names:
                    note(f"note: {image}: {self.path} holds another photo of this name, so this one gets its full path")
                    image = known.place(image)
                todo += [image] * self.admits(image)
        return todo

    def _resume(self) -> bool:
        """Reads the store. False if the run must start again."""
        if self.is_export and not self.store.real.exists() and not _is_empty(self.path) and not self._migrate():
            return False
        try:
            self.records = self.store.records()
        except InputError as error:
            raise InputError(f"{error}; mend or remove that line, {START_AGAIN}") from None
        if self.is_export and not _is_empty(self.path):
            self._check(self.store.exports[-1]["format"] if self.store.exports else None, not self._is_ours(MAIN))
            self._is_current = self.store.last_export == self._mark(MAIN, self.path) and not self.target.annotations
            permissions.narrow(self.store.real, self.path)
        return True

    def _check(self, written_as: str | None, is_edited: bool) -> None:
        if written_as is None:
            cause = f"holds text that we did not write, or was moved without its hidden {self.store.path.name}"
        elif written_as != self.format:
            cause = f"written with different settings (format was {written_as}, now {self.format})"
        elif is_edited:
            cause = "was edited after we wrote it, and is left as it is; to go on with the edits, convert it to jsonl"
        else:
            return
        raise InputError(f"{self.path}: {cause}; {START_AGAIN}")

    def _migrate(self) -> bool:
        """Gives a store to a file that an earlier release began. False if its format cannot be read back."""
        run = migration.earlier_run(self.path)
        self._check(run.format if run else None, bool(run and run.is_edited))
        if run is None or run.entries is None:
            if self.target.redo:
                raise InputError(f"{self.path}: is of an earlier release and cannot be read back; {START_AGAIN}")
            note(f"note: {self.path}: is of an earlier release and cannot be read back, so the run starts again")
            return False
        if run.has_other_text:
            self.copies.append(keep_file(self.path))
        mark, lines = [encode(self._mark(MAIN, self.path))], list(map(encode, run.entries))
        self.store.restart(lines + mark if run.is_finished else mark + lines, self.path)
        migration.remove_journal(self.path)
        return True

    def add(self, results: Iterable[Placed]) -> int:
        written, due = 0, 0.0
        try:
            for entry, place in results:
                self._add(entry, place)
                written += 1
                if (started := time.monotonic()) >= due:
                    with suppress(PermissionError):  # on Windows, while a spreadsheet has it open
                        self._save()
                    due = time.monotonic() + WORK_PER_SAVE * (time.monotonic() - started)
        except BaseException:
            with suppress(OSError, InputError):
                if written:
                    self._save()
            raise
        if self._kept:  # all was in the store
            self._restart([])
        if self._kept is None and (written or self.records):
            self._finish()
        return written

    def replace(self, results: Sequence[Placed]) -> int:
        if not (self.target.overwrite or _is_empty(self.path)):
            raise InputError(f"{self.path}: exists; pass --overwrite to replace it")
        if results:
            self._restart([self.target.as_written(entry, place, self.folder) for entry, place in results])
            self._finish()
        return len(results)

    def _add(self, entry: Entry, place: str) -> None:
        entry, self._is_current = self.target.as_written(entry, place, self.folder), False
        numbers = self._lines_of.get(place, ())
        for number, record in ((number, self.records[number]) for number in numbers):
            self._waiting[number] = encode(redone(entry, record.image, record.settings) if self.target.redo else entry)
        if self._kept is not None:
            self._restart([entry])
        elif not numbers:
            self.store.append(redone(entry, entry["image"], None) if self.target.redo and self.records else entry)

    def _restart(self, entries: list[Entry]) -> None:
        """Begins a new store. First it copies aside each file that would lose a person's text."""
        kept, same = self._kept or (), {content_checksum(entry) for entry in entries}
        try:
            lines = ((number, line) for number, line in self.store.lines() if number not in kept)
            old = (self.store.entry(*line) for line in lines)
            loses = sum(not (is_from_model(entry) or content_checksum(entry) in same) for entry in old) > 0
        except InputError:
            loses = True
        loses |= bool(self.store.unfinished) if not self.is_export else not self._is_ours(MAIN)
        if loses and not _is_empty(self.path):
            self.copies.append(keep_file(self.path))
        # After a kill, the old files must still count as ours.
        names = {mark["exported"] for mark in self.store.exports if self._is_ours(mark["exported"])} | {MAIN}
        marks = [self._mark(name, self._file(name)) for name in sorted(names) if self._file(name).exists()]
        taken = (line for number, line in self.store.lines() if number in kept) if kept else ()
        new = chain(map(encode, marks * self.is_export), taken, map(encode, entries))
        self.store.restart(new, self.path if self.is_export and self.path.exists() else self.target.source)
        migration.remove_journal(self.path)
        self._kept, self._is_current = None, False

    def _save(self) -> None:
        if self._waiting:
            self.store.rewrite(self._waiting, self._keep_replaced)
            self._waiting = {}
        if self.is_export and not self._is_current:
            has_splits = self.format == "imagefolder" and self.path.name == image_folder.METADATA
            files = image_folder.by_split(self.store.entries()) if has_splits else {}
            for name in {mark["exported"] for mark in self.store.exports} - {MAIN, *files}:
                if self._is_ours(name):
                    self._file(name).unlink(missing_ok=True)
            for name, rows in files.items():
                self._export(name, rows)
            self._export(MAIN, self.store.entries())
            self._is_current = True

    def _keep_replaced(self, lines: dict[int, bytes]) -> None:
        old = {line: self.store.entry(number, line) for number, line in lines.items()}
        if kept := [line for line, entry in old.items() if not (self.is_export and is_from_model(entry))]:
            self.copies.append(copy := keep_text(b"\n".join(kept), self.path))
            for entry in old.values():
                is_marked = entry.get("reviewed") or any(caption.get("edited") for caption in entry["captions"])
                if is_marked or ("checksum" in entry and not is_from_model(entry)):
                    note(f"note: {entry['image']}: a person had edited its entry, which is now in {copy}")

    def _export(self, name: str, entries: Iterable[Entry]) -> None:
        """The store learns the new checksum before the file takes its place, so a kill is never taken for an edit."""
        file = self._file(name)
        if name != MAIN and not (file.parent.is_dir() and (self.target.overwrite or self._is_ours(name))):
            self._left.add(file)
            return
        with staged(file, map(exports.as_bytes, self.export(entries)), self._original(file)) as scratch:
            self.store.append(self._mark(name, scratch))
            if not self._is_ours(name):
                self.copies.append(keep_file(file))

    def _finish(self) -> None:
        self._save()
        if self.store.unfinished and not self.is_export:
            raise InputError(f"{self.path}: its last line is unfinished, and no photo was left to write; remove it")
        if self.target.format == "imagefolder":
            names = [record.path or record.image for record in self.store.records().values()]
            for warning in image_folder.warnings(self.path, names):
                note(f"note: {warning}")
        for file in sorted(filter(Path.exists, self._left)):
            self.fail(InputError(f"{file}: is not as we wrote it, and is left; pass --overwrite to replace it"))

    def _original(self, file: Path) -> Path | None:
        """What a file must be as private as."""
        return self.target.source or (None if file.exists() else self.store.real)

    def _file(self, name: str) -> Path:
        return self.path if name == MAIN else self.folder / name

    def _mark(self, name: str, content: Path) -> dict[str, object]:
        return {"exported": name, "checksum": _checksum(content), "format": self.format}

    def _is_ours(self, name: str) -> bool:
        """Whether the file holds nothing, or just what the store has exported."""
        known = {mark["checksum"] for mark in self.store.exports if mark["exported"] == name}
        return _is_empty(self._file(name)) or _checksum(self._file(name)) in known


_CHANGED = (
    "{image}: has changed since it was captioned, so its captions in {path} are of another picture; "
    "pass --redo with this photo to caption it again"
)


def _is_empty(path: Path) -> bool:
    return not (path.exists() and path.stat().st_size)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BUFFER):
            checksum = zlib.crc32(block, checksum)
    return checksum
