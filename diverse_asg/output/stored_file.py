"""An output file and its store. A `jsonl` file is its own store; any other is an export of a hidden one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io import permissions
from diverse_asg.io.console import note
from diverse_asg.output import image_folder, migration
from diverse_asg.output.entries import Entry, Placed, content_checksum, is_from_model, redone
from diverse_asg.output.exporter import MAIN, Exporter
from diverse_asg.output.exports import Export
from diverse_asg.output.recognition import Recogniser
from diverse_asg.output.settings import START_AGAIN, RunSettings
from diverse_asg.output.store import Record, Store, encode, hidden, keep_file, keep_text
from diverse_asg.output.target import IsStale, Output, Target

WORK_PER_SAVE = 20  # the time between two exports or rewrites, in units of the last one's


class StoredFile(Output):
    """Use it under the file's lock."""

    def __init__(self, target: Target, fail: Callable[[InputError], None], path: Path, export: Export) -> None:
        super().__init__(target, fail)
        self.path, self.folder, self.is_export = path, path.resolve().parent, target.format != "jsonl"
        self.store = Store(hidden(path, "store") if self.is_export else path)
        self.exporter = Exporter(target, path, self.store, export, self.copies)
        self.records: dict[int, Record] = {}
        self._kept: Collection[int] | None = None  # if the run starts again: the lines that it takes along
        self._lines_of: dict[str, list[int]] = {}  # of the photos that are done again
        self._waiting: dict[int, bytes] = {}  # their new lines

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        if self.target.overwrite or not self._resume():
            self._kept = ()
            return super().remaining(images, settings)
        known = Recogniser(self.records, self.path)
        images = list({known.place(image): image for image in images}.values()) if self.target.redo else images
        found = list(zip(images, known.find(images), strict=True))
        recorded = {
            n: (record.checked_with if is_stale else None) or record.settings for n, record in self.records.items()
        }
        done = {n for image, n in found if n is not None and not (is_stale and is_stale(image, self.records[n]))}
        if self.target.redo:
            done.clear()
        elif _is_empty(self.path):  # it was deleted, so the store only saves work
            self._kept = done = {number for number in done if not settings.changes(recorded[number] or {})}
            self.records = {number: self.records[number] for number in done}
            known.by_place.clear()
        settings.resume(() if self.target.redo else map(recorded.get, self.records), self.path)
        for record in self.records.values():
            self.admits(record.image)
        self.done_before, replaces = len(done), self.target.redo or bool(is_stale)
        plans = (self._plan(image, number, known, replaces) for image, number in found if number not in done)
        return list(filter(None, plans))

    def _plan(self, image: str, number: int | None, known: Recogniser, replaces: bool) -> str | None:
        """The name under which to do a photo, unless it must be left."""
        own = known.at_place_of(image)
        lines = [n for n in own if n in known.unclaimed] + ([] if number is None else [number])
        if replaces and lines and self._kept is None:
            self._lines_of[image] = lines
            return image
        if own and not any(known.fits(n, image) for n in own):
            cause = f"has changed since it was captioned, so its captions in {self.path} are of another picture"
            self.fail(InputError(f"{image}: {cause}; pass --redo with this photo to caption it again"))
            return None
        if not own and os.path.normpath(image) in self._names:
            note(f"note: {image}: {self.path} holds another photo of this name, so this one gets its full path")
            image = known.place(image)
        return image if self.admits(image) else None

    @cached_property
    def _names(self) -> set[str]:
        return {os.path.normpath(record.image) for record in self.records.values()}

    def _resume(self) -> bool:
        """Reads the store. False if the run must start again."""
        has_export = self.is_export and not _is_empty(self.path)
        if has_export and not self.store.real.exists() and not self._migrate():
            return False
        try:
            self.records = self.store.records()
        except InputError as error:
            raise InputError(f"{error}; mend or remove that line, {START_AGAIN}") from None
        if has_export:
            self._refuse_others(self.store.marks.get(MAIN, {}).get("format"), not self.exporter.is_ours())
            permissions.narrow(self.store.real, self.path)
        return True

    def _refuse_others(self, written_as: str | None, is_edited: bool) -> None:
        if written_as is None:
            cause = f"holds text that we did not write, or was moved without its hidden {self.store.path.name}"
        elif written_as != self.exporter.format:
            cause = f"written with different settings (format was {written_as}, now {self.exporter.format})"
        elif is_edited:
            cause = "was edited after we wrote it, and is left as it is; to go on with the edits, convert it to jsonl"
        else:
            return
        raise InputError(f"{self.path}: {cause}; {START_AGAIN}")

    def _migrate(self) -> bool:
        """Gives a store to a file that an earlier release began. False if its format cannot be read back."""
        run = migration.earlier_run(self.path)
        self._refuse_others(run.format if run else None, bool(run and run.is_edited))
        if run is None or run.entries is None:
            if self.target.redo:
                raise InputError(f"{self.path}: is of an earlier release and cannot be read back; {START_AGAIN}")
            note(f"note: {self.path}: is of an earlier release and cannot be read back, so the run starts again")
            return False
        if run.has_other_text:
            self.copies.append(keep_file(self.path))
        mark, lines = [encode(self.exporter.mark(MAIN))], list(map(encode, run.entries))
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
        entry = self.target.as_written(entry, place, self.folder)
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
            old = (self.store.entry(number, line) for number, line in self.store.lines() if number not in kept)
            loses = sum(not (is_from_model(entry) or content_checksum(entry) in same) for entry in old) > 0
        except InputError:
            loses = True
        loses |= not self.exporter.is_ours() if self.is_export else bool(self.store.unfinished)
        if loses and not _is_empty(self.path):
            self.copies.append(keep_file(self.path))
        # After a kill, the old files must still count as ours.
        names = sorted({MAIN, *filter(self.exporter.is_ours, self.store.marks)}) if self.is_export else []
        taken = (line for number, line in self.store.lines() if number in kept) if kept else ()
        new = chain(map(encode, map(self.exporter.mark, names)), taken, map(encode, entries))
        self.store.restart(new, self.path if self.is_export and self.path.exists() else self.target.source)
        migration.remove_journal(self.path)
        self._kept = None

    def _save(self) -> None:
        if self._waiting:
            self.store.rewrite(self._waiting, self._keep_replaced)
            self._waiting = {}
        if self.is_export and (self.target.annotations or not self.exporter.is_current()):  # their ids may be new
            self.exporter.write()

    def _keep_replaced(self, lines: dict[int, bytes]) -> None:
        old = {line: self.store.entry(number, line) for number, line in lines.items()}
        if kept := [line for line, entry in old.items() if not (self.is_export and is_from_model(entry))]:
            self.copies.append(copy := keep_text(b"\n".join(kept), self.path))
            for entry in old.values():
                is_marked = entry.get("reviewed") or any(caption.get("edited") for caption in entry["captions"])
                if is_marked or ("checksum" in entry and not is_from_model(entry)):
                    note(f"note: {entry['image']}: a person had edited its entry, which is now in {copy}")

    def _finish(self) -> None:
        self._save()
        if self.store.unfinished and not self.is_export:
            raise InputError(f"{self.path}: its last line is unfinished, and no photo was left to write; remove it")
        if self.target.format == "imagefolder":
            names = [record.path or record.image for record in self.store.records().values()]
            for warning in image_folder.warnings(self.path, names):
                note(f"note: {warning}")
        for file in sorted(self.exporter.left):
            self.fail(InputError(f"{file}: is not as we wrote it, and is left; pass --overwrite to replace it"))


def _is_empty(path: Path) -> bool:
    return not (path.exists() and path.stat().st_size)
