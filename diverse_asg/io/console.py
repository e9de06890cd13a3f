"""Progress and notes, which go to stderr, and the one way that users' text reaches a terminal."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")
FIRST_LOG, LOG_INTERVAL = 5, 30  # seconds to the first line of progress, and between them, if stderr is no terminal
MAX_LISTED = 10
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """With control characters spelt out, so that a file's name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def note(text: str) -> None:
    stderr.print(printable(text))


def listed(names: Collection[object]) -> str:
    """The first few, and the number of the others."""
    more = len(names) - MAX_LISTED
    return ", ".join(map(str, islice(names, MAX_LISTED))) + f" and {more} more" * (more > 0)


@contextmanager
def progress(title: str, total: int | None, unit: str, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar with rate and time left. Only the first process under torchrun shows it."""
    shown = os.environ.get("RANK", "0") == "0" and total != 1
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[rate]}")
    bar = Progress(*columns, TimeRemainingColumn(), console=stderr, transient=True, redirect_stdout=False)
    task = bar.add_task(title, total=total, completed=done, rate="")
    started = time.monotonic()
    logged = started - LOG_INTERVAL + FIRST_LOG
    count, has_bar = 0, shown and stderr.is_terminal

    def advance(step: int) -> None:
        nonlocal count, logged
        count, now = count + step, time.monotonic()
        rate = count / max(now - started, 1e-6)
        if has_bar:
            bar.update(task, advance=step, rate=describe_rate(rate, unit))
        elif shown and now - logged > LOG_INTERVAL and count:
            logged = now
            left = f" of {total}, {(total - done - count) / rate / 60:.1f} min left" if total else ""
            note(f"{title}: {describe_rate(rate, unit)}, {done + count}{left}")

    with bar if has_bar else nullcontext():
        yield advance


def describe_rate(rate: float, unit: str) -> str:
    """Slow work is told in seconds an item, since its rate would round to nothing."""
    return f"{1 / rate:.1f} s a {unit.removesuffix('s')}" if 0 < rate < 1 else f"{rate:.1f} {unit}/s"


def tracked(title: str, items: Iterable[T], unit: str, total: int | None = None) -> Iterator[T]:
    """The items, with a bar of `progress`. `total` is for those that have no length."""
    with progress(title, len(items) if isinstance(items, Sized) else total, unit) as advance:
        for item in items:
            yield item
            advance(1)
