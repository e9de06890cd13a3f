"""An output file with a store, which a run resumes, redoes or starts again. A `jsonl` file is its own store."""

from __future__ import annotations

import os
import time
from collections import defaultdict, deque
from collections.abc import Container, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from itertools import starmap
from pathlib import Path
from typing import BinaryIO

from diverse_asg.errors import InputError
from diverse_asg.io.console import listed, note
from diverse_asg.io.files import keep_file
from diverse_asg.output.entries import Entry, Placed, is_from_model, redone, updated
from diverse_asg.output.recognition import Location
from diverse_asg.output.settings import START_AGAIN, RunSettings
from diverse_asg.output.store import ResultRecord, ResultStore, decode, encode, holds_bytes, keep_text
from diverse_asg.output.target import IsStale, ResultWriter, Tally, Target, unless_empty

WORK_PER_SAVE = 20  # the time between two exports or rewrites, in units of the last one's


class StoreWriter(ResultWriter):
    """Use it under the file's lock."""

    def __init__(self, target: Target, tally: Tally, path: Path, store: Path) -> None:
        super().__init__(target, tally, path.resolve().parent)
        self.path, self.store = path, ResultStore(store)
        self.records, self._starts_again = dict[int, ResultRecord](), target.overwrite
        self._old_lines: dict[str, list[int]] = {}  # of the photos that are done again
        self._waiting: dict[int, bytes] = {}  # their new lines

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        records = self.records = {} if self._starts_again else self._read()
        named = {self.locator.place(image): image for image in images}
        found = self.locator.locate(records, named)
        lines, done = self._lines_of(named, found), dict[str, int]()
        for place, image in () if self.target.redo else named.items():
            for number in lines[image]:
                if self.locator.fits(records[number], place) and not (is_stale and is_stale(image, records[number])):
                    done[image] = number
        used = {n: (is_stale and record.checked_with) or record.settings or {} for n, record in records.items()}
        if self._is_empty() and not self.target.redo:  # it was deleted, so the store only saves work
            kept = {number for number in done.values() if not settings.changes(used[number])}
            if len(kept) < len(records):
                with self._restarting() as file:
                    file.writelines(line for number, line in self.store.lines() if number in kept)
                return self.remaining(images, settings, is_stale)
        settings.resume(() if self.target.redo else used.values(), self.path)
        if moves := {number: at for number, at in found.items() if at.state in ("moved", "replaced")}:
            self._follow(moves)
            return self.remaining(images, settings, is_stale)
        for record in records.values():
            self.admits(record.image)
        self.target.add_columns(records.values())
        self.count_done([used[number] for number in done.values()])
        if self.target.redo or is_stale:
            self._old_lines = lines
        taken = {os.path.normpath(record.image) for record in records.values()}
        return [name for image in lines if image not in done and (name := self._name(image, lines[image], taken))]

    def _lines_of(self, named: dict[str, str], found: dict[int, Location]) -> dict[str, list[int]]:
        """Those of the file at each photo's place, even if it has changed; or else of a copy under the same name."""
        by_place, by_name = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for number, at in found.items():
            if at.state != "replaced":
                by_place[at.place].append(number)
                by_name[os.path.normpath(at.image)].append(number)
        return {
            image: by_place[place]
            or [n for n in by_name[os.path.normpath(image)] if self.locator.fits(self.records[n], place)]
            for place, image in named.items()
        }

    def _follow(self, moves: dict[int, Location]) -> None:
        """Entries take their photos' new names. One whose name is now another picture's is taken out."""
        gone = dict[int, bytes]()

        def change(number: int, line: bytes) -> bytes:
            if (at := moves[number]).state == "replaced":
                gone[number] = line
                return b""
            entry = updated(decode(line, str(self.path)), {"image": at.image})
            return encode(entry | {"path": self.target.path_to(entry, at.place, self.locator)})

        self._mark_stale()
        self.store.edit(moves, change, lambda: self._keep(gone) if gone else None)
        if len(moves) > len(gone):
            note(f"note: {self.path}: {len(moves) - len(gone)} photos have moved, and their entries follow them")
        if gone:
            names = listed([moves[number].image for number in gone])
            note(f"note: {self.path}: these photos are gone and others have their names, so their entries go: {names}")

    def _name(self, image: str, lines: list[int], taken: Container[str]) -> str | None:
        """The name under which to do a photo, unless it must be left."""
        if self._old_lines.get(image):
            return image
        if lines:
            cause = f"has changed since it was captioned, so its captions in {self.path} are of another picture"
            self.tally.fail(f"{image}: {cause}; pass --redo with this photo to caption it again")
            return None
        if os.path.normpath(image) in taken:
            note(f"note: {image}: {self.path} holds another photo of this name, so this one gets its full path")
            image = self.locator.place(image)
        return image if self.admits(image) else None

    def _read(self) -> dict[int, ResultRecord]:
        return self.store.records(START_AGAIN, checks_captions=not self.store.is_hidden)

    def add(self, results: Iterable[Placed]) -> None:
        due = 0.0
        try:
            for entry, place in results:
                self._add(entry, place)
                if (started := time.monotonic()) >= due:
                    with suppress(PermissionError):  # on Windows, while a spreadsheet has it open
                        self._save()
                    due = time.monotonic() + WORK_PER_SAVE * (time.monotonic() - started)
        except BaseException:
            with suppress(OSError, InputError):
                if due:
                    self._save()
            raise
        if due or self.records:
            self._finish()

    def replace(self, results: Iterable[Placed]) -> None:
        if not self.target.overwrite and (files := self._files()):
            raise InputError(f"{files[0]}: exists; pass --overwrite to replace it")
        if entries := unless_empty(starmap(self._counted, results)):
            with closing(self._starting_again(entries)) as stored:
                self._export(stored)
            self._finish()

    def _add(self, entry: Entry, place: str) -> None:
        old_lines = self._old_lines.get(place, ())
        for number, old in ((number, self.records[number]) for number in old_lines):
            new = redone(entry, old.image, old.settings) if self.target.redo else entry
            kept = {"columns": old.columns} if old.columns and self.target.redo else {}
            self._waiting[number] = encode(self.target.as_written(new | kept, place, self.locator))
        if self.target.redo and self.records:
            entry = redone(entry, entry["image"], None)
        entry = self._counted(entry, place)
        if self._starts_again:
            deque(self._starting_again([entry]), maxlen=0)
        elif not old_lines:
            self.store.append(entry)

    def _starting_again(self, entries: Iterable[Entry]) -> Generator[Entry, None, None]:
        """Hands on each entry as it is written. At the end they replace the store, once a person's text is copied."""
        written = set()
        with self._restarting() as file:
            for entry in entries:
                file.write(line := encode(entry))
                written.add(hash(line))
                yield entry
            try:
                lost = (self.store.entry(n, line) for n, line in self.store.lines() if hash(line) not in written)
                loses_text = bool(self._files()) and not (all(map(is_from_model, lost)) and self._is_ours())
            except InputError:
                loses_text = True
            if loses_text:
                self._keep_files()
        self._starts_again = False

    def _files(self) -> list[Path]:
        """Those of the output that hold something."""
        return [self.path] * holds_bytes(self.path)

    def _is_empty(self) -> bool:
        return not self._files()

    def _is_ours(self) -> bool:
        """Whether the file holds nothing but the store's entries."""
        return not self.store.unfinished

    def _keep_files(self) -> None:
        self.copies += map(keep_file, self._files())

    def _restarting(self) -> AbstractContextManager[BinaryIO]:
        return self.store.restarting(self.target.source)

    def _export(self, entries: Iterable[Entry]) -> None:
        deque(entries, maxlen=0)

    def _save(self) -> None:
        if self._waiting:
            self._mark_stale()
            self.store.rewrite(self._waiting, self._keep)
            self._waiting = {}

    def _mark_stale(self) -> None:
        """Before lines of the store change."""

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
