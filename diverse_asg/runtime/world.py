"""This process's place among those that `torchrun` started. Without `torchrun` it is the only one."""

from __future__ import annotations

import atexit
import gc
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")
TIMEOUT = timedelta(days=2)  # one process may have hours of photos left when the others are done


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: str = "cpu") -> World:
        """`device` is that of any tensors that will be exchanged."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        import torch.distributed.nn  # imported any later, its default arguments would keep the group alive
        from torch import distributed

        if not distributed.is_initialized():
            if on_cuda := device.startswith("cuda"):
                torch.cuda.set_device(device)
            has_nccl = on_cuda and distributed.is_nccl_available()  # Windows has none, but gloo takes CUDA tensors too
            distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=TIMEOUT)
            # The group's threads end with its last reference; one that outlives the interpreter can abort the process.
            atexit.register(distributed.destroy_process_group)
            atexit.register(gc.collect)
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def gather(self, value: T) -> list[T]:
        """Every process's value, once all have got here."""
        if self.size == 1:
            return [value]
        from torch import distributed

        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.gather(None)
