"""An output file with a store, which a run resumes, redoes or starts again. A `jsonl` file is its own store."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, tracked
from diverse_asg.io.files import keep_file
from diverse_asg.output.entries import Entry, Placed, content_checksum, is_from_model, redone
from diverse_asg.output.recognition import Recogniser
from diverse_asg.output.settings import START_AGAIN, RunSettings
from diverse_asg.output.store import Record, Store, encode, keep_text
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import IsStale, Output, Target

WORK_PER_SAVE = 20  # the time between two exports or rewrites, in units of the last one's


class StoredFile(Output):
    """Use it under the file's lock."""

    def __init__(self, target: Target, tally: Tally, path: Path, store: Path) -> None:
        super().__init__(target, tally)
        self.path, self.folder, self.store = path, path.resolve().parent, Store(store)
        self.records, self._starts_again = dict[int, Record](), target.overwrite
        self._old_lines: dict[str, list[int]] = {}  # of the photos that are done again
        self._waiting: dict[int, bytes] = {}  # their new lines

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        records = self.records = {} if self._starts_again else self._read()
        known, lines, done = Recogniser(records, self.folder), dict[str, list[int]](), dict[str, int]()
        for image in tracked("checking", {known.place(image): image for image in images}.values(), "photos"):
            lines[image] = known.find(image)
            for number in () if self.target.redo else lines[image]:
                if known.fits(number, image) and not (is_stale and is_stale(image, records[number])):
                    done[image] = number
        used = {n: (is_stale and record.checked_with) or record.settings or {} for n, record in records.items()}
        if self._is_empty() and not self.target.redo:  # it was deleted, so the store only saves work
            kept = {number for number in done.values() if not settings.changes(used[number])}
            if len(kept) < len(records):
                self._restart(line for number, line in self.store.lines() if number in kept)
                return self.remaining(images, settings, is_stale)
        settings.resume(() if self.target.redo else used.values(), self.path)
        if known.moved:
            note(f"note: {self.path}: holds {known.moved} of these under other paths")
        for record in records.values():
            self.admits(record.image)
        self.count_done([used[number] for number in done.values()])
        if self.target.redo or is_stale:
            self._old_lines = lines
        return [name for image in lines if image not in done and (name := self._name(image, lines[image], known))]

    def _name(self, image: str, lines: list[int], known: Recogniser) -> str | None:
        """The name under which to do a photo, unless it must be left."""
        if self._old_lines.get(image):
            return image
        if lines:
            cause = f"has changed since it was captioned, so its captions in {self.path} are of another picture"
            self.tally.fail(f"{image}: {cause}; pass --redo with this photo to caption it again")
            return None
        if os.path.normpath(image) in known.by_name:
            note(f"note: {image}: {self.path} holds another photo of this name, so this one gets its full path")
            image = known.place(image)
        return image if self.admits(image) else None

    def _read(self) -> dict[int, Record]:
        return self.store.records(advice=START_AGAIN)

    def add(self, results: Iterable[Placed]) -> None:
        due = 0.0
        try:
            for entry, place in results:
                self._add(self.target.as_written(entry, place, self.folder), self._old_lines.get(place, ()))
                self.tally.written += 1
                if (started := time.monotonic()) >= due:
                    with suppress(PermissionError):  # on Windows, while a spreadsheet has it open
                        self._save()
                    due = time.monotonic() + WORK_PER_SAVE * (time.monotonic() - started)
        except BaseException:
            with suppress(OSError, InputError):
                if self.tally.written:
                    self._save()
            raise
        if self.tally.written or self.records:
            self._finish()

    def replace(self, results: Sequence[Placed]) -> None:
        if not (self.target.overwrite or self._is_empty()):
            raise InputError(f"{self.path}: exists; pass --overwrite to replace it")
        if results:
            self._start_again([self.target.as_written(entry, place, self.folder) for entry, place in results])
            self.tally.written = len(results)
            self._finish()

    def _add(self, entry: Entry, old_lines: Sequence[int]) -> None:
        for number, old in ((number, self.records[number]) for number in old_lines):
            self._waiting[number] = encode(redone(entry, old.image, old.settings) if self.target.redo else entry)
        if self._starts_again:
            self._start_again([entry])
        elif not old_lines:
            self.store.append(redone(entry, entry["image"], None) if self.target.redo and self.records else entry)

    def _start_again(self, entries: list[Entry]) -> None:
        """With these entries. First the file is copied aside, if a person's text would be lost."""
        try:
            persons = {content_checksum(entry) for entry in self.store.entries() if not is_from_model(entry)}
            loses_text = bool(persons - set(map(content_checksum, entries))) or not self._is_ours()
        except InputError:
            loses_text = True
        if loses_text and not self._is_empty():
            self.copies.append(keep_file(self.path))
        self._restart(map(encode, entries))
        self._starts_again = False

    def _is_empty(self) -> bool:
        return not (self.path.exists() and self.path.stat().st_size)

    def _is_ours(self) -> bool:
        """Whether the file holds nothing but the store's entries."""
        return not self.store.unfinished

    def _restart(self, lines: Iterable[bytes]) -> None:
        self.store.restart(lines, self.target.source)

    def _save(self) -> None:
        if self._waiting:
            self.store.rewrite(self._waiting, self._keep)
            self._waiting = {}

    def _keep(self, replaced: dict[int, bytes]) -> None:
        self.copies.append(copy := keep_text(b"\n".join(replaced.values()), self.path))
        for entry in map(self.store.entry, replaced, replaced.values()):
            is_marked = entry.get("reviewed") or any(caption.get("edited") for caption in entry["captions"])
            if is_marked or ("checksum" in entry and not is_from_model(entry)):
                note(f"note: {entry['image']}: a person had edited its entry, which is now in {copy}")

    def _finish(self) -> None:
        self._save()
        if self.store.unfinished and not self.store.is_hidden:
            raise InputError(f"{self.path}: its last line is unfinished, and no photo was left to write; remove it")
