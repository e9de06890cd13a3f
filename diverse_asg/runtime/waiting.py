"""Lanes for photos that wait for a server. A photo gives up its lane while it waits, so more photos are under way."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from threading import Condition, local

import torch

from diverse_asg.runtime.lanes import PREFETCH_PER_LANE, WAIT_STEP, Item, Lanes, Outcome, when_done

_own = local()


class _Turns:
    """Of one `map`: which items may compute. The earliest goes first, so that results are written as they come."""

    def __init__(self, lanes: int) -> None:
        self.lanes, self.changed = lanes, Condition()
        self.wanting, self.holding = set[int](), set[int]()
        self.cause: BaseException | None = None  # once set, no item begins or waits any more

    def take(self, rank: int) -> None:
        with self.changed:
            self.wanting.add(rank)
            self.changed.wait_for(lambda: len(self.holding) < self.lanes and rank == min(self.wanting))
            self.wanting.remove(rank)
            self.holding.add(rank)
            self.changed.notify_all()

    def give(self, rank: int) -> None:
        with self.changed:
            self.holding.discard(rank)
            self.changed.notify_all()

    def stop(self, cause: BaseException) -> None:
        with self.changed:
            self.cause = self.cause or cause
            self.changed.notify_all()


@dataclass(frozen=True)
class WaitingLanes(Lanes):
    waiting: int  # items that may be waiting beside those in the lanes

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], unfinished: Outcome | None = None
    ) -> Iterator[Outcome]:
        """An error ends all waiting. With `unfinished` to stand for the gaps, what was finished still comes first."""
        if hasattr(_own, "turns"):
            yield from map(work, items)
            return
        turns, before, size = _Turns(self.count), torch.get_num_threads(), self.count + self.waiting
        pool = ThreadPoolExecutor(size, "lane", self._enter)
        submitted = (pool.submit(_in_turn, turns, rank, work, item) for rank, item in enumerate(items))
        try:
            coming = deque(islice(submitted, size + PREFETCH_PER_LANE * self.count))
            while coming and not when_done(coming[0]).exception():
                yield coming.popleft().result()
                coming.extend(islice(submitted, 0 if turns.cause else 1))
            while coming and when_done(coming[-1]).exception():
                coming.pop()
            if unfinished is not None:
                yield from (unfinished if when_done(one).exception() else one.result() for one in coming)
            if turns.cause:
                raise turns.cause
        finally:
            turns.stop(CancelledError())
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(before)


def wait_for(futures: Sequence[Future[Outcome]]) -> list[Outcome]:
    """Their results, or the first error, upon which the others are cancelled. The caller's lane is free meanwhile."""
    turns, rank, ended = getattr(_own, "turns", None) or _Turns(1), getattr(_own, "rank", 0), list[Future[Outcome]]()

    def end(future: Future[Outcome]) -> None:
        with turns.changed:
            ended.append(future)
            if not future.cancelled() and future.exception():
                failed.append(future)
            turns.changed.notify_all()

    failed: list[Future[Outcome]] = []
    turns.give(rank)
    try:
        for future in futures:
            future.add_done_callback(end)
        with turns.changed:
            while len(ended) < len(futures) and not (failed or turns.cause):
                turns.changed.wait(WAIT_STEP)
            if not failed and len(ended) < len(futures):
                raise CancelledError
        results = [future.result() for future in (*failed, *futures)]
    finally:
        for future in futures:
            future.cancel()
    turns.take(rank)
    return results


def _in_turn(turns: _Turns, rank: int, work: Callable[[Item], Outcome], item: Item) -> Outcome:
    _own.turns, _own.rank = turns, rank
    turns.take(rank)
    try:
        if turns.cause:
            raise CancelledError
        return work(item)
    except BaseException as error:
        turns.stop(error)
        raise
    finally:
        turns.give(rank)
