"""Runs several photos at once, each in a thread of its own.

Only a few compute at a time: two photos on a core each are done sooner than one after the other on both. A photo that
waits, for a server's answer or for a GPU's batch to fill, gives its slot to another.
"""

from __future__ import annotations

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from threading import Condition, Lock, Thread, local
from typing import Any, TypeVar

import torch

MAX_WORKERS = 4  # the part of a photo's work that is Python runs in one thread at a time
# Up to so many threads, ONNX Runtime splits no head of attention among them, and rounds as one thread does.
MAX_EXACT_THREADS = 3
PREFETCH_PER_WORKER = 2  # items, so that a slow one does not hold up the others
# Seconds. On Windows before Python 3.14, Ctrl-C does not end a wait on a lock, so the main thread waits in steps.
WAIT_STEP = 0.2
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_thread = local()  # in a scheduler's thread: its `slots`, and the `rank` of its item


class unlocked_cached_property(cached_property[Outcome]):
    """For a value that runs a model. Python 3.11 has one lock for all instances, on which `batched` would deadlock."""

    lock = property(lambda _: nullcontext(), lambda *_: None)


class _Slots:
    """Which items of one `map` may compute. The earliest goes first, so that results are written as they come."""

    def __init__(self, size: int) -> None:
        self.size, self.changed = size, Condition()
        self.ready, self.running = set[int](), set[int]()
        self.batches = defaultdict[Callable[..., Any], dict[int, tuple[Sequence[Any], Future[Any]]]](dict)
        self.error: BaseException | None = None
        self.failed_rank = float("inf")  # no later item begins

    def acquire(self, rank: int) -> None:
        with self.changed:
            self.ready.add(rank)
            self.changed.wait_for(lambda: len(self.running) < self.size and rank == min(self.ready))
            self.ready.remove(rank)
            self.running.add(rank)
            self.changed.notify_all()

    def release(self, rank: int) -> None:
        with self.changed:
            self.running.discard(rank)
            self.changed.notify_all()

    def stop(self, rank: int, error: BaseException) -> None:
        with self.changed:
            self.error, self.failed_rank = self.error or error, min(self.failed_rank, rank)
            self.changed.notify_all()


@dataclass(frozen=True)
class Scheduler:
    """Kernels may round differently with another number of threads, so a photo gets `threads` even when it is alone."""

    workers: int  # items that compute at once
    threads: int  # PyTorch's, for each
    waiting: int = 0  # further items that may be under way
    min_onnx_threads: int = 1

    @classmethod
    def choose(cls, max_workers: int = MAX_WORKERS, under_way: int = 1) -> Scheduler:
        threads = -(-torch.get_num_threads() // max_workers)
        workers = torch.get_num_threads() // threads
        return cls(workers, threads, max(0, under_way - workers))

    @property
    def onnx_threads(self) -> int:
        """All workers share ONNX Runtime's pool, and each caller works in it too."""
        return max(self.workers * (self.threads - 1) + 1, self.min_onnx_threads)

    def for_one_photo(self) -> Scheduler:
        """The other workers' cores go to ONNX Runtime, as far as that changes no result."""
        if self.threads > 1:
            return self
        return replace(self, workers=1, min_onnx_threads=min(self.workers, MAX_EXACT_THREADS))

    @contextmanager
    def as_worker(self) -> Iterator[None]:
        """The calling thread gets a worker's share of the cores."""
        if (before := torch.get_num_threads()) == self.threads:
            yield
            return
        torch.set_num_threads(self.threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], unfinished: Outcome | None = None
    ) -> Iterator[Outcome]:
        """In order. Only a few items are taken ahead, and by the calling thread. A worker does not split again.

        An error ends every `wait_for`. With `unfinished` to stand for the gaps, what was finished still comes first.
        """
        if (size := self.workers + self.waiting) == 1 or hasattr(_thread, "slots"):
            yield from map(self.as_worker()(work), items)
            return
        slots, before, pool = _Slots(self.workers), torch.get_num_threads(), ThreadPoolExecutor(size, "worker")
        submitted = (pool.submit(self._run, slots, rank, work, item) for rank, item in enumerate(items))
        try:
            coming = deque(islice(submitted, self.waiting + PREFETCH_PER_WORKER * self.workers))
            while coming and not _when_done(coming[0]).exception():
                yield coming.popleft().result()
                coming.extend(islice(submitted, 0 if slots.error else 1))
            while coming and _when_done(coming[-1]).exception():
                coming.pop()
            if unfinished is not None:
                yield from (unfinished if _when_done(one).exception() else one.result() for one in coming)
            if slots.error:
                raise slots.error
        finally:
            slots.stop(-1, CancelledError())
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(before)  # the last number that was set is also that of every new thread

    def _run(self, slots: _Slots, rank: int, work: Callable[[Item], Outcome], item: Item) -> Outcome:
        if torch.get_num_threads() != self.threads:
            torch.set_num_threads(self.threads)
        _thread.slots, _thread.rank = slots, rank
        slots.acquire(rank)
        try:
            if rank > slots.failed_rank:
                raise CancelledError
            return work(item)
        except BaseException as error:
            slots.stop(rank, error)
            raise
        finally:
            slots.release(rank)


def batched(forward: Callable[[Sequence[Item]], list[Outcome]], inputs: Sequence[Item]) -> list[Outcome]:
    """`forward(inputs)`, in one call with the inputs of other items. It runs once no item can go on without it."""
    if not hasattr(_thread, "slots"):
        return forward(inputs)
    slots, rank, answer = _thread.slots, _thread.rank, Future[list[Outcome]]()
    with slots.changed:
        slots.batches[forward][rank] = inputs, answer
        slots.release(rank)
        slots.changed.wait_for(lambda: answer.done() or not (slots.running or slots.ready))
        batches = {} if answer.done() else {key: slots.batches.pop(key) for key in list(slots.batches)}
        slots.running.update([rank] if batches else [])
    for call, batch in batches.items():
        outputs = Future[Iterator[Outcome]]()
        try:
            outputs.set_result(iter(call([one for asked, _ in batch.values() for one in asked])))
        except Exception as error:
            outputs.set_exception(error)
        with slots.changed:
            slots.ready.update(batch)  # all at once, or the first to wake would find nobody to share its next batch
            for asked, future in batch.values():
                if failure := outputs.exception():
                    future.set_exception(failure)
                else:
                    future.set_result(list(islice(outputs.result(), len(asked))))
    slots.release(rank)
    slots.acquire(rank)
    return answer.result()


def wait_for(futures: Sequence[Future[Outcome]]) -> list[Outcome]:
    """Their results, or the first error, upon which the others are cancelled. The caller's slot is free meanwhile."""
    slots, rank = getattr(_thread, "slots", None) or _Slots(1), getattr(_thread, "rank", 0)
    slots.release(rank)
    try:
        while True:
            done, pending = wait(futures, WAIT_STEP, "FIRST_EXCEPTION")
            failed = [future for future in futures if future in done and future.exception()]
            if failed or not pending:
                return [future.result() for future in (*failed, *futures)]
            if slots.error:
                raise CancelledError
    finally:
        for future in futures:
            future.cancel()
        slots.acquire(rank)


class RequestPool:
    """Keeps up to `size` requests in flight, those of the lowest rank first.

    Unlike those of a `ThreadPoolExecutor`, its threads do not keep an interrupted run waiting for their answers.
    """

    def __init__(self, size: int) -> None:
        self._free, self._lock, self._numbers = size, Lock(), count()
        self._queue: list[tuple[int, int, Future[Any], Callable[[], Any]]] = []

    def submit(self, rank: int, send: Callable[[], Outcome]) -> Future[Outcome]:
        future = Future[Outcome]()
        with self._lock:
            heapq.heappush(self._queue, (rank, next(self._numbers), future, send))
            if self._free:
                self._free -= 1
                Thread(target=self._work, name="request", daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._free += 1
                    return
                *_, future, send = heapq.heappop(self._queue)
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(send())
                except Exception as error:
                    future.set_exception(error)


def _when_done(future: Future[Outcome]) -> Future[Outcome]:
    while not future.done():
        wait([future], WAIT_STEP)
    return future
