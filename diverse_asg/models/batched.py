"""The language model for a GPU, where one photo's few rows would leave it idle."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial

import torch

from diverse_asg.models.llama import Changes, LanguageModel, Outcome, Output, Request
from diverse_asg.runtime.batcher import Batcher
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.backbone import Backbone

TILE = 256  # rows: a step of eight photos
_batcher = ContextVar[Batcher[Request, Output] | None]("batcher", default=None)


class BatchedModel(LanguageModel):
    def __init__(
        self,
        backbone: Backbone,
        runtime: Runtime,
        opening: Sequence[int],
        spoken: Sequence[int],
        adapters: Mapping[str, Changes],
    ) -> None:
        super().__init__(backbone, runtime, opening, spoken, tile=TILE)
        self.adapters = self.adapted(adapters).adapters

    def run(self, requests: Sequence[Request]) -> list[Output]:
        batcher = _batcher.get()
        return super().run(requests) if batcher is None else list(map(batcher.ask, requests))

    def together(self, jobs: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
        batcher = Batcher[Request, Output](torch.inference_mode()(super().run))

        def member(job: Callable[[], Outcome]) -> Outcome:
            _batcher.set(batcher)
            return job()

        return batcher.run([partial(member, job) for job in jobs])
