"""CUDA graphs. A recurrent decoder is thousands of tiny kernels, and launching them takes longer than running them."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

SWITCH = "DIVERSE_ASG_CUDA_GRAPHS"


def captures(device: torch.device) -> bool:
    return device.type == "cuda" and os.environ.get(SWITCH, "").strip().lower() in ("1", "true", "yes", "on")


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class Replay:
    """Moves tensors to the device and calls `function` on them, which must not wait for the device.

    Where both `capture` and the user's switch allow it, the second call with the same shapes is captured and later
    ones replay it. The result is then valid only until the next call.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], device: torch.device, capture: bool = True) -> None:
        self.function, self.device, self.capture = function, device, capture and captures(device)
        self.seen: set[object] = set()
        self.captured: dict[object, _Captured] = {}
        if self.capture:
            # PyTorch's own capture stream lies on the device that was current at first, and records only that one.
            self.stream = torch.cuda.Stream(device)
            self.pool = torch.cuda.graph_pool_handle()  # all shapes share their memory

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        if not self.capture:
            return self.function(*(tensor.to(self.device) for tensor in tensors))
        form = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
        with torch.cuda.device(self.device):
            if form not in self.seen:
                self.seen.add(form)
                return self._warm_up(tensors)
            if form not in self.captured:
                self.captured[form] = self._record(tensors)
            graph, inputs, outputs = self.captured[form]
            for static, tensor in zip(inputs, tensors, strict=True):
                static.copy_(tensor)
            graph.replay()
            return outputs

    def _warm_up(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """On the side stream, so that nothing that is set up lazily ties the capture to the default one."""
        inputs, current = [tensor.to(self.device) for tensor in tensors], torch.cuda.current_stream(self.device)
        self.stream.wait_stream(current)
        with torch.cuda.stream(self.stream):
            outputs = self.function(*inputs)
        current.wait_stream(self.stream)
        return outputs

    def _record(self, tensors: Sequence[Tensor]) -> _Captured:
        inference, gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
        # The first capture creates the random generator's state, which no later training could update if it were made
        # in inference mode. Only `function` runs in the caller's mode.
        with _no_collection(), torch.inference_mode(False):
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.to(self.device, copy=True) for tensor in tensors]
            with (
                torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
                torch.inference_mode(inference),
                torch.set_grad_enabled(gradients),
            ):
                return _Captured(graph, inputs, self.function(*inputs))


@contextmanager
def _no_collection() -> Iterator[None]:
    """Destroying an old graph in the middle of a capture is a CUDA error, and the collector may run at any time."""
    was_on = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
