"""Shares a CPU's cores among photos. Two photos on a core each are done sooner than one after the other on both."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from threading import local
from typing import TypeVar

import torch

MAX_LANES = 4  # the part of a photo's work that is Python runs in one lane at a time
# Up to so many threads, ONNX Runtime splits no head of attention among them, and rounds as one thread does.
MAX_EXACT_POOL = 3
PREFETCH_PER_LANE = 2  # items for each lane, so that a slow one does not hold up the others
# Seconds. On Windows before Python 3.14, Ctrl-C does not end a wait on a lock, so the main thread waits in steps.
WAIT_STEP = 0.2
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_own = local()


@dataclass(frozen=True)
class Lanes:
    """Kernels may round differently with another number of threads, so a photo gets `threads` even when it is alone."""

    count: int
    threads: int
    least_pool: int = field(default=1, kw_only=True)

    @classmethod
    def choose(cls, most: int = MAX_LANES) -> Lanes:
        threads = -(-torch.get_num_threads() // most)
        return cls(torch.get_num_threads() // threads, threads)

    @property
    def pool(self) -> int:
        """The size for a pool that all lanes share, and in which each caller works too, as in ONNX Runtime's."""
        return max(self.count * (self.threads - 1) + 1, self.least_pool)

    def for_one_photo(self) -> Lanes:
        """The other lanes' cores go to the pool, as far as that changes no result."""
        return self if self.threads > 1 else Lanes(1, 1, least_pool=min(self.count, MAX_EXACT_POOL))

    @contextmanager
    def one(self) -> Iterator[None]:
        """The calling thread works as a lane does."""
        if (before := torch.get_num_threads()) == self.threads:
            yield
            return
        torch.set_num_threads(self.threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def map(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """In order. Only a few items are taken ahead, and by the calling thread. A lane does not split again."""
        if self.count == 1 or getattr(_own, "is_lane", False):
            yield from map(self.one()(work), items)
            return
        before, pool = torch.get_num_threads(), ThreadPoolExecutor(self.count, "lane", self._enter)
        submitted = (pool.submit(work, item) for item in items)
        try:
            coming = deque(islice(submitted, PREFETCH_PER_LANE * self.count))
            while coming:
                yield when_done(coming.popleft()).result()
                coming.extend(islice(submitted, 1))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(before)  # the last number that was set is also that of every new thread

    def _enter(self) -> None:
        torch.get_num_threads()  # a thread's first call resets its number
        torch.set_num_threads(self.threads)
        _own.is_lane = True


def when_done(future: Future[Outcome]) -> Future[Outcome]:
    while not future.done():
        wait([future], WAIT_STEP)
    return future
