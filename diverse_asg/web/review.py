"""A `jsonl` file under review: its photos by id, and changes that touch only their own lines."""

from __future__ import annotations

import errno
import hashlib
import threading
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.locks import locked
from diverse_asg.output.entries import Entry, read_entry, texts_of
from diverse_asg.output.store import CHANGED, Store, bare, decode, encode
from diverse_asg.web.history import Direction, History, Step


class Conflict(Exception):
    """A change was not written, and the file is as it was."""


@dataclass(frozen=True)
class Line:
    """One photo's line, and the little of it that lists and searches need."""

    number: int
    raw: bytes  # without its line ending
    image: str
    texts: tuple[str, ...]
    confidence: float | None  # which gives the photo its place in the list
    reviewed: bool

    @classmethod
    def of(cls, number: int, raw: bytes, entry: Entry) -> Line:
        confidence = entry.get("model_confidence", (entry["captions"] or [{}])[0].get("confidence"))
        texts = tuple(unicodedata.normalize("NFC", text) for text in texts_of(entry))
        rating = None if confidence is None else float(confidence)
        return cls(number, bare(raw), entry["image"], texts, rating, entry.get("reviewed", False))

    @property
    def entry(self) -> Entry:
        return _entry(self.raw, self.image)

    @property
    def revision(self) -> str:
        return _digest(self.raw)


class Review:
    def __init__(self, path: Path) -> None:
        self.path, self.store = path, Store(path)
        self.lines: dict[str, Line] = {}  # by the photo's id; replaced and never changed, so readers need no lock
        self._turn = threading.Lock()
        self.read()
        self.history = History(path)

    def read(self) -> None:
        """Takes in whatever has changed on disk."""
        with self._turn:
            if not self.store.real.is_file():
                raise InputError(f"{self.path}: no such file; write results with `caption --output NAME.jsonl`")
            known = {line.raw: key for key, line in self.lines.items()}
            kept, new = dict[str, Line](), list[Line]()
            store = Store(self.path)  # so that after a failure, the old one still refuses to write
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

    def change(self, edit: Callable[[dict[str, Line]], Iterable[tuple[str, Entry]]], tab: str) -> dict[str, Line]:
        """`edit` yields new entries, one at a time to spare memory. Returns the lines that changed."""
        with self._turn:
            lines = ((key, Line.of(self.lines[key].number, encode(entry), entry)) for key, entry in edit(self.lines))
            if changed := {key: line for key, line in lines if line.raw != self.lines[key].raw}:
                self._write(changed, tab)
            return changed

    def travel(self, direction: Direction, tab: str) -> list[str]:
        """Undoes or redoes this tab's last step. Returns the ids of the photos that changed."""
        with self._turn:
            if not (step := self.history.last(direction, tab)):
                return []
            old = self.history.lines(step)
            if not old or any(key not in self.lines or self.lines[key].revision != old[key][1] for key in old):
                self.history.drop(step)
                raise Conflict("Those captions have since been changed elsewhere, so they stay")
            raws = {key: text.encode() for key, (text, _) in old.items()}
            lines = {key: Line.of(self.lines[key].number, raw, _entry(raw, key)) for key, raw in raws.items()}
            self._write(lines, tab, step)
            return list(lines)

    def _write(self, lines: dict[str, Line], tab: str, reverses: Step | None = None) -> None:
        old = {key: (self.lines[key].raw.decode(), line.revision) for key, line in lines.items()}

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


def _entry(raw: bytes, source: str) -> Entry:
    return read_entry(decode(raw, source), source)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
