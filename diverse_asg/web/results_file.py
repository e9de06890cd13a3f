"""A `jsonl` file under review. Each change replaces the file at one stroke, and touches only its own lines."""

from __future__ import annotations

import codecs
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import replacing
from diverse_asg.io.locks import lock_all_names, lock_file_of, only_writer
from diverse_asg.web.lines import Entry, Line

MAX_UNDO_BYTES = 200_000_000  # the last step is kept, whatever its size
Step = dict[int, tuple[Line, Line]]  # by line number: what is there, and what takes its place


class Conflict(Exception):
    """A change was not written, and the file is as it was."""


class ResultsFile:
    def __init__(self, path: Path) -> None:
        self.path, self.real = path, Path(os.path.realpath(path))
        self.lines: dict[int, Line] = {}  # by number, from 1; replaced and never changed, so readers need no lock
        self.past, self.future = list[Step](), list[Step]()
        self._raw: list[bytes] = []  # also blank lines, and a last one that a run has not finished
        self._turn = threading.Lock()
        self.read()

    def read(self) -> None:
        """Takes in whatever has changed on disk."""
        with self._turn:
            if self.real.exists() and not self.real.is_file():
                raise InputError(f"{self.path}: is not a file; write results with `caption --output NAME.jsonl`")
            try:
                with self.real.open("rb") as file:
                    raw = file.readlines()
            except OSError as error:
                raise InputError(f"{self.path}: {error.strerror}") from None
            known = {line.raw: line for line in self.lines.values()}
            found = {number: known.get(text) or self._parse(text, number) for number, text in enumerate(raw, 1)}
            if not (lines := {number: line for number, line in found.items() if line}):
                raise InputError(f"{self.path}: holds no results")
            self.lines, self._raw = lines, [lines[n].raw if n in lines else text for n, text in enumerate(raw, 1)]

    def change(self, edit: Callable[[dict[int, Line]], Iterable[tuple[int, Entry]]]) -> dict[int, Line]:
        """`edit` yields new entries, one at a time to spare memory. Returns the lines that changed."""
        with self._turn:
            pairs = {n: (self.lines[n], self.lines[n].holding(entry)) for n, entry in edit(self.lines)}
            if step := {number: (old, new) for number, (old, new) in pairs.items() if old.raw != new.raw}:
                self._write(step)
                self.past.append(_reversed(step))
                self.future.clear()
                self._forget_old_steps()
            return {number: new for number, (_, new) in step.items()}

    def undo(self) -> list[int]:
        return self._travel(self.past, self.future)

    def redo(self) -> list[int]:
        return self._travel(self.future, self.past)

    def _travel(self, source: list[Step], target: list[Step]) -> list[int]:
        with self._turn:
            if not source:
                return []
            if any(self.lines.get(number) != there for number, (there, _) in source[-1].items()):
                source.clear()
                raise Conflict(f"{self.path}: those results have since been changed elsewhere, so they stay")
            self._write(source[-1])
            target.append(_reversed(source.pop()))
            return list(target[-1])

    def _forget_old_steps(self) -> None:
        sizes = [sum(len(line.raw) for line, _ in step.values()) for step in self.past]
        while len(sizes) > 1 and sum(sizes) > MAX_UNDO_BYTES:
            del sizes[0], self.past[0]

    def _write(self, step: Step) -> None:
        raw = [step[number][1].raw if number in step else text for number, text in enumerate(self._raw, 1)]
        with self._unsaved_on_failure(), only_writer(lock_file_of(self.path), self.path):
            with replacing(self.real) as scratch, self.real.open("r+b", buffering=2**20) as old:
                lock_all_names(old, self.path)
                with scratch.open("wb", buffering=2**20) as new:
                    shutil.copymode(self.real, scratch)
                    new.writelines(raw)
                    new.flush()
                    os.fsync(new.fileno())
                # Last of all, and by content: an editor takes no lock, and a file's times may be coarse.
                same = all(old.read(len(text)) == text for text in self._raw) and not old.read(1)
                if not (same and os.path.samestat(os.fstat(old.fileno()), self.real.stat())):
                    raise Conflict(f"{self.path}: has changed since the page read it")
            self.lines, self._raw = self.lines | {number: line for number, (_, line) in step.items()}, raw

    @contextmanager
    def _unsaved_on_failure(self) -> Iterator[None]:
        try:
            yield
        except InputError as busy:
            raise Conflict(str(busy)) from None
        except OSError as error:
            raise Conflict(f"{self.path}: {error.strerror}") from None

    def _parse(self, raw: bytes, number: int) -> Line | None:
        source = f"{self.path}: line {number}"
        if not raw.removeprefix(codecs.BOM_UTF8).strip():
            return None
        try:
            return Line.parse(raw, source)
        except ValidationError as error:
            raise InputError(f"{source} is not one of our results ({explain(error)})") from None
        except UnicodeError:
            raise InputError(f"{source} is not UTF-8 text; save the file as UTF-8") from None
        except (json.JSONDecodeError, RecursionError):
            if number > 1 and not raw.endswith(b"\n"):  # a run is writing it, or was killed; the next one mends it
                return None
            raise InputError(f"{source} is not a whole JSON object; a review takes the jsonl format") from None


def _reversed(step: Step) -> Step:
    return {number: (new, old) for number, (old, new) in step.items()}
