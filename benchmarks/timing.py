"""The clock that the benchmarks share."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def typical(work: Callable[[], Any], repeats: int) -> float:
    """The median, after one run to warm up."""
    work()
    return median(timed(work)[0] for _ in range(repeats))
