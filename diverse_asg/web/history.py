"""A review's steps, each with the lines that it replaced. They are kept in a hidden file, which only grows."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from diverse_asg.output.store import append_to, encode, hidden

Direction = Literal["undo", "redo"]


class Replaced(NamedTuple):
    """A photo's old line, and what is known of the new one. Release 0.2 recorded only its digest."""

    line: str
    digest: str
    texts: Sequence[str] | None = None
    reviewed: bool = False


@dataclass(frozen=True)
class Tab:
    id: str  # "" is a program's
    open_ids: frozenset[str]  # of the tabs that are open in its browser


@dataclass(frozen=True)
class UndoStep:
    offset: int  # in the file
    tab: str
    direction: Direction  # that reverses it
    is_earlier: bool  # than this server, so that its tab may be long closed


class History:
    """A tab may reverse its own steps, and a program any. A new tab also inherits from before this server."""

    def __init__(self, results: Path) -> None:
        self.results, self.path, self._steps = results, hidden(results, "history"), dict[int, UndoStep]()
        self._earlier_tabs = set[str]()
        with suppress(OSError), self.path.open("rb") as file:
            for line in iter(file.readline, b""):
                with suppress(ValueError, KeyError, TypeError):  # blank, or cut short by a kill
                    step = json.loads(line)
                    self._earlier_tabs.add(step["tab"])
                    self._add(file.tell() - len(line), Tab(step["tab"], frozenset()), step["reverses"], is_earlier=True)

    def steps(self, direction: Direction, tab: Tab) -> list[UndoStep]:
        """Those that the tab may reverse, the latest first."""
        is_new = tab.id not in self._earlier_tabs
        return [
            step
            for step in list(self._steps.values())[::-1]
            if step.direction == direction
            and (tab.id in ("", step.tab) or (is_new and step.is_earlier and step.tab not in tab.open_ids))
        ]

    def lines(self, step: UndoStep) -> dict[str, Replaced]:
        """By the photo's id. Empty if the file has been deleted."""
        with suppress(OSError, ValueError, KeyError, TypeError), self.path.open("rb") as file:
            file.seek(step.offset)
            return {key: Replaced(*row) for key, row in json.loads(file.readline())["lines"].items()}
        return {}

    @contextmanager
    def recording(
        self, lines: dict[str, Replaced], tab: Tab, reverses: UndoStep | None
    ) -> Iterator[Callable[[], object]]:
        """Yields the function that writes the step, which is taken out again if the results are not written."""
        end, before = self.path.stat().st_size if self.path.exists() else 0, reverses.offset if reverses else None
        step = b"\n" + encode({"tab": tab.id, "reverses": before, "lines": lines})  # a new line even after half of one
        try:
            yield lambda: append_to(self.path, [step], self.results)
        except OSError:
            with suppress(OSError), self.path.open("r+b") as file:
                file.truncate(end)
            raise
        self._add(end + 1, tab, before, is_earlier=False)

    def _add(self, offset: int, tab: Tab, reverses: int | None, is_earlier: bool) -> None:
        reversed_step = self._steps.pop(reverses, None) if reverses else None
        if not reverses:  # a new change ends what could be redone
            for step in self.steps("redo", tab):
                del self._steps[step.offset]
        direction: Direction = "redo" if reversed_step and reversed_step.direction == "undo" else "undo"
        self._steps[offset] = UndoStep(offset, tab.id, direction, is_earlier)
