"""A review's steps, each with the lines that it replaced. They are kept in a hidden file, which only grows."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from diverse_asg.output.store import append_to, encode, hidden

Direction = Literal["undo", "redo"]
Replaced = dict[str, tuple[str, str]]  # by a photo's id: its old line, and the revision of the new one


@dataclass(frozen=True)
class Step:
    offset: int  # in the file
    tab: str
    direction: Direction  # that reverses it
    is_earlier: bool  # than this server, so that its tab may be long closed


class History:
    """A tab may reverse its own steps, and those of earlier servers. The tab "" is a program's, and may reverse any."""

    def __init__(self, results: Path) -> None:
        self.results, self.path, self._steps = results, hidden(results, "history"), dict[int, Step]()
        with suppress(OSError), self.path.open("rb") as file:
            for line in iter(file.readline, b""):
                with suppress(ValueError, KeyError, TypeError):  # blank, or cut short by a kill
                    step = json.loads(line)
                    self._add(file.tell() - len(line), step["tab"], step["reverses"], is_earlier=True)

    def last(self, direction: Direction, tab: str) -> Step | None:
        return next((step for step in reversed(self._of(tab)) if step.direction == direction), None)

    def lines(self, step: Step) -> Replaced:
        """Empty if the file has been deleted."""
        with suppress(OSError, ValueError, KeyError, TypeError), self.path.open("rb") as file:
            file.seek(step.offset)
            return dict(json.loads(file.readline())["lines"])
        return {}

    def drop(self, step: Step) -> None:
        del self._steps[step.offset]

    @contextmanager
    def recording(self, lines: Replaced, tab: str, reverses: Step | None) -> Iterator[Callable[[], object]]:
        """Yields the function that writes the step, which is taken out again if the results are not written."""
        end, before = self.path.stat().st_size if self.path.exists() else 0, reverses.offset if reverses else None
        step = b"\n" + encode({"tab": tab, "reverses": before, "lines": lines})  # on a new line even after half of one
        try:
            yield lambda: append_to(self.path, [step], self.results)
        except OSError:
            with suppress(OSError), self.path.open("r+b") as file:
                file.truncate(end)
            raise
        self._add(end + 1, tab, before, is_earlier=False)

    def _of(self, tab: str) -> list[Step]:
        return [step for step in list(self._steps.values()) if tab in ("", step.tab) or step.is_earlier]

    def _add(self, offset: int, tab: str, reverses: int | None, is_earlier: bool) -> None:
        reversed_step = self._steps.pop(reverses, None) if reverses else None
        if not reverses:  # a new change ends what could be redone
            for step in self._of(tab):
                if step.direction == "redo":
                    self.drop(step)
        direction: Direction = "redo" if reversed_step and reversed_step.direction == "undo" else "undo"
        self._steps[offset] = Step(offset, tab, direction, is_earlier)
