"""Keeps a limited number of requests in flight, the earliest photo's first."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from threading import Lock, Thread
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")


class Dispatcher:
    """Unlike those of a `ThreadPoolExecutor`, its threads do not keep an interrupted run waiting for their answers."""

    def __init__(self, limit: int) -> None:
        self._free, self._lock, self._numbers = limit, Lock(), count()
        self._waiting: list[tuple[int, int, Future[Any], Callable[[], Any]]] = []

    def submit(self, rank: int, send: Callable[[], Outcome]) -> Future[Outcome]:
        future = Future[Outcome]()
        with self._lock:
            heapq.heappush(self._waiting, (rank, next(self._numbers), future, send))
            if self._free:
                self._free -= 1
                Thread(target=self._work, name="request", daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._free += 1
                    return
                *_, future, send = heapq.heappop(self._waiting)
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(send())
                except Exception as error:
                    future.set_exception(error)
