"""A `jsonl` file under review: its photos by id, and changes that touch only their own lines."""

from __future__ import annotations

import errno
import hashlib
import json
import threading
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.locks import locked
from diverse_asg.io.paths import sha256_of, stamp_of
from diverse_asg.output.entries import Entry, read_entry, texts_of
from diverse_asg.output.recognition import Location, Locator
from diverse_asg.output.store import CHANGED, ResultRecord, ResultStore, bare, decode, encode
from diverse_asg.web.history import Direction, History, Replaced, Tab, UndoStep

_OF_THE_PHOTO = ("version", "image", "width", "height", "sha256", "path")


class Conflict(Exception):
    """A change was not written, and the file is as it was."""


@dataclass(frozen=True)
class Line:
    """One photo's line, and the little of it that lists and searches need."""

    number: int
    raw: bytes  # without its line ending
    record: ResultRecord  # of no more than tells which photo it is about
    texts: tuple[str, ...]
    confidence: float | None  # which gives the photo its place in the list
    reviewed: bool

    @classmethod
    def of(cls, number: int, raw: bytes, entry: Entry) -> Line:
        confidence = entry.get("model_confidence", (entry["captions"] or [{}])[0].get("confidence"))
        texts = tuple(unicodedata.normalize("NFC", text) for text in texts_of(entry))
        rating = None if confidence is None else float(confidence)
        record = ResultRecord(**{key: entry[key] for key in _OF_THE_PHOTO if key in entry})
        return cls(number, bare(raw), record, texts, rating, entry.get("reviewed", False))

    @property
    def image(self) -> str:
        return self.record.image

    @property
    def entry(self) -> Entry:
        return _entry(self.raw, self.image)

    @property
    def revision(self) -> str:
        """Of the words alone, since a change to anything else is in nobody's way."""
        return _digest(json.dumps(self.texts).encode())


# From a photo's line as it is, as it was before a step, and what the step made of it: its new entry, and whether
# that takes back all of the step.
Revert = Callable[[Line, Line, Replaced], tuple[Entry, bool]]


class Review:
    def __init__(self, path: Path) -> None:
        self.path, self.store = path, ResultStore(path)
        self.lines: dict[str, Line] = {}  # by the photo's id; replaced and never changed, so readers need no lock
        self.id = _digest(bytes(self.store.real))
        self._turn = threading.Lock()
        self._refused = set[UndoStep]()  # of which nothing could be reversed
        self._sha256 = cache(lambda photo, stamp: sha256_of(photo))  # a search for a lost photo reads its whole folder
        self.read()
        self.history = History(path)

    def refresh(self) -> None:
        if self.store.has_changed():
            self.read()

    def read(self) -> None:
        """Takes in whatever has changed on disk."""
        with self._turn:
            if not self.store.real.is_file():
                raise InputError(f"{self.path}: no such file; write results with `caption --output NAME.jsonl`")
            known = {line.raw: key for key, line in self.lines.items()}
            kept, new = dict[str, Line](), list[Line]()
            store = ResultStore(self.path)  # so that after a failure, the old one still refuses to write
            try:
                for number, raw in store.lines():
                    if known and (key := known.pop(bare(raw), None)):
                        kept[key] = replace(self.lines[key], number=number)
                    else:
                        new.append(Line.of(number, raw, store.entry(number, raw)))
            except OSError as error:
                raise InputError(f"{self.path}: {error.strerror}") from None
            except InputError as error:
                advice = "" if kept or new else "; a review takes the jsonl format, which `convert` writes"
                raise InputError(f"{error}{advice}") from None
            for line in new:  # we never change a photo's name, so its id outlasts moves and edits
                name = _digest(line.image.encode(errors="backslashreplace"))
                kept[next(key for n in count() if (key := name + f"-{n}" * bool(n)) not in kept)] = line
            if not kept:
                raise InputError(f"{self.path}: holds no results")
            self.store, self.lines = store, dict(sorted(kept.items(), key=lambda item: item[1].number))

    def locate(self, line: Line) -> Location:
        """Asked anew each time, since photos may be renamed during a review."""
        locator = Locator(self.store.real.parent, lambda photo: self._sha256(photo, stamp_of(photo)))
        return locator.locate_one(line.record, [other.record for other in self.lines.values()])

    def change(self, edit: Callable[[dict[str, Line]], Iterable[tuple[str, Entry]]], tab: Tab) -> dict[str, Line]:
        """`edit` yields new entries, one at a time to spare memory. Returns the lines that changed."""
        with self._turn:
            lines = ((key, Line.of(self.lines[key].number, encode(entry), entry)) for key, entry in edit(self.lines))
            if changed := {key: line for key, line in lines if line.raw != self.lines[key].raw}:
                self._write(changed, tab)
            return changed

    def reverse(self, direction: Direction, tab: Tab, revert: Revert) -> tuple[list[str], list[str]]:
        """Undoes or redoes what it can of the tab's last step.

        Returns the ids of the photos that changed, and the names of those that are changed elsewhere. A step of which
        nothing can be reversed is refused once, and then passed over for as long as that lasts.
        """
        with self._turn:
            refusal = None
            for step in self.history.steps(direction, tab):
                lines, conflicts = self._reversed(step, revert)
                if lines:
                    self._write(lines, tab, step)
                    return list(lines), conflicts
                refusal = _refusal(conflicts)
                if step not in self._refused:
                    self._refused.add(step)
                    break
            if refusal:
                raise refusal
            return [], []

    def _reversed(self, step: UndoStep, revert: Revert) -> tuple[dict[str, Line], list[str]]:
        lines, conflicts = dict[str, Line](), list[str]()
        for key, replaced in self.history.lines(step).items():
            now, entry = self.lines.get(key), _entry(raw := replaced.line.encode(), key)
            if not now:
                conflicts.append(entry["image"])
            elif _digest(now.raw) == replaced.digest:
                lines[key] = Line.of(now.number, raw, entry)
            else:
                entry, is_whole = revert(now, Line.of(now.number, raw, entry), replaced)
                if entry != now.entry:
                    lines[key] = Line.of(now.number, encode(entry), entry)
                if not is_whole or key not in lines:
                    conflicts.append(now.image)
        return lines, conflicts

    def _write(self, lines: dict[str, Line], tab: Tab, reverses: UndoStep | None = None) -> None:
        old = {
            key: Replaced(self.lines[key].raw.decode(), _digest(line.raw), line.texts, line.reviewed)
            for key, line in lines.items()
        }

        def keep(replaced: dict[int, bytes]) -> None:
            if replaced != {self.lines[key].number: self.lines[key].raw for key in lines}:
                raise OSError(errno.EBUSY, CHANGED)  # although its size and time are the same
            record()

        try:
            with locked(self.path), self.history.recording(old, tab, reverses) as record:
                self.store.rewrite({line.number: line.raw for line in lines.values()}, keep)
        except InputError as busy:
            raise Conflict(str(busy)) from None
        except OSError as error:
            raise Conflict(f"{self.path}: {error.strerror}") from None
        self.lines = self.lines | lines


def _refusal(names: list[str]) -> Conflict:
    if not names:
        return Conflict("The history of that change has been deleted")
    others = f" and {len(names) - 1} more" * (len(names) > 1)
    return Conflict(f"The captions of {names[0]}{others} have since been changed elsewhere")


def _entry(raw: bytes, source: str) -> Entry:
    return read_entry(decode(raw, source), source)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
