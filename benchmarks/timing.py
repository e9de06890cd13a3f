"""The clock that the benchmarks share, and the comparison of sides that take turns."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from statistics import median
from typing import Any, NamedTuple


class Turn(NamedTuple):
    seconds: float  # for one photo, edit or pass
    peak: float = 0.0  # GB so far, where it is known


Side = Generator[Turn, None, None]  # works only while it is asked for a turn


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def typical(work: Callable[[], Any], repeats: int) -> float:
    """The median, after one run to warm up."""
    work()
    return median(timed(work)[0] for _ in range(repeats))


def calls(work: Callable[[Sequence[Any]], Sequence[str] | None], batches: Iterable[Sequence[Any]]) -> Side:
    """A turn is one batch. The first texts are shown, so that a reader can tell whether they are of the photo."""
    for at, batch in enumerate(batches):
        seconds, texts = timed(work, batch)
        if texts and not at:
            print(f"  of {batch[0]}: {[text.strip() for text in texts[:3]]}")
        yield Turn(seconds / len(batch))


def alternate(sides: Mapping[str, Side], repeats: int) -> dict[str, list[Turn]]:
    """Each side's turns, after one to warm up. The order reverses each time, so that a drift favours nobody."""
    turns, order = {name: list[Turn]() for name in sides}, list(sides)
    with ExitStack() as stack:
        for side in sides.values():
            next(stack.enter_context(closing(side)))
        for _ in range(repeats):
            for name in order:
                turns[name].append(next(sides[name]))
            order.reverse()
    return turns


def compare(turns: Mapping[str, Sequence[Turn]]) -> Iterable[str]:
    """A line for each side. The first side's total time is divided by each other's, and so is each of its turns."""
    first, *_ = seconds = [[turn.seconds for turn in own] for own in turns.values()]
    for (name, own), other in zip(turns.items(), seconds, strict=True):
        line = f"  {name:24}{sum(other) / len(other):6.2f} s ({min(other):.2f} to {max(other):.2f})"
        line += f", peak {own[-1].peak:.2f} GB" if own[-1].peak else ""
        if other is not first:
            ratio, ratios = sum(first) / sum(other), [a / b for a, b in zip(first, other, strict=True)]
            line += f"; ours takes {ratio:.2f} of that ({min(ratios):.2f} to {max(ratios):.2f})"
            line += f", or is {1 / ratio:.2f} times as fast"
        yield line
