"""Jobs that each call a model many times, with the calls of all of them served as one batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Outcome = TypeVar("Outcome")


class Batcher(Generic[Question, Answer]):
    """Each job has a thread. When every job has asked or ended, the last of them serves the batch."""

    def __init__(self, serve: Callable[[Sequence[Question]], list[Answer]]) -> None:
        self.serve, self.lock, self.working = serve, Lock(), 0
        self.waiting: list[tuple[Question, Future[Answer]]] = []

    def run(self, jobs: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
        self.working = len(jobs)
        with ThreadPoolExecutor(max(1, len(jobs))) as threads:
            started = [threads.submit(self._work, job) for job in jobs]
        return [job.result() for job in started]

    def ask(self, question: Question) -> Answer:
        answer = Future[Answer]()
        self._pause((question, answer))
        return answer.result()

    def _work(self, job: Callable[[], Outcome]) -> Outcome:
        try:
            return job()
        finally:
            self._pause()

    def _pause(self, *asked: tuple[Question, Future[Answer]]) -> None:
        with self.lock:
            self.waiting += asked
            self.working -= 1
            if self.working or not self.waiting:
                return
            batch, self.waiting, self.working = self.waiting, [], len(self.waiting)
        try:
            answers = self.serve([question for question, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
