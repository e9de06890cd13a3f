"""CUDA graphs. A recurrent decoder is thousands of tiny kernels, and launching them takes longer than running them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Replay:
    """Moves tensors to the device and calls `function` on them, which must not wait for the device.

    On CUDA, the second call with the same shapes is captured and later ones replay it. The result is then valid only
    until the next call.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], device: torch.device, capture: bool = True) -> None:
        self.function, self.device, self.capture = function, device, capture and device.type == "cuda"
        self.pool = torch.cuda.graph_pool_handle() if self.capture else None  # all shapes share their memory
        self.seen: set[object] = set()
        self.captured: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]] = {}

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        shapes = tuple(tensor.shape for tensor in tensors)
        if not self.capture or shapes not in self.seen:
            self.seen.add(shapes)
            return self.function(*(tensor.to(self.device) for tensor in tensors))
        if shapes not in self.captured:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.to(self.device, copy=True) for tensor in tensors]
            with torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"):
                self.captured[shapes] = graph, inputs, self.function(*inputs)
        graph, inputs, outputs = self.captured[shapes]
        for static, tensor in zip(inputs, tensors, strict=True):
            static.copy_(tensor, non_blocking=True)
        graph.replay()
        return outputs
