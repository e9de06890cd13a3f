"""Frozen linear layers. ONNX Runtime is imported only where they are in int8."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime

Linear = Callable[[Tensor], Tensor]
Module = TypeVar("Module", bound=nn.Module)
MIN_INT8_WEIGHTS = 100_000  # a smaller layer loses more time to scaling its rows than it gains


def fp32_linear(weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Linear:
    """For the small layers before and after a tower. `gelu` is the tanh form."""
    linear = partial(F.linear, weight=weight, bias=bias)
    return (lambda x: F.gelu(linear(x), approximate="tanh")) if gelu else linear


class Int8Linear:
    """For training: it has no bias, and gradients pass through it to its input, in int8 too."""

    def __init__(self, layer: int8.Quantised, threads: int) -> None:
        self.weight, self.scale, self.matmul = layer.weight.contiguous(), layer.scale, _int8_matmul(threads)
        self.transposed: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return _Int8Function.apply(x.flatten(0, -2), self).unflatten(0, x.shape[:-1])


class _Int8Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, layer: Int8Linear) -> Tensor:
        context.layer = layer
        return layer.matmul(x.detach(), layer.weight, layer.scale)[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """The outputs' scales now lie along the sum, so they go into the gradient."""
        layer, largest = context.layer, context.layer.scale.amax(0, keepdim=True)
        if layer.transposed is None:
            layer.transposed = layer.weight.T.contiguous()
        return layer.matmul(gradient * (layer.scale / largest), layer.transposed, largest)[0], None


@cache
def _int8_matmul(threads: int) -> Callable[..., list[Tensor]]:
    """The weights are inputs, since a session for each of some hundred layers would have as many pools of threads."""
    from diverse_asg.runtime.onnx_graph import GraphBuilder

    graph = GraphBuilder()
    x, weight = graph.input("rows", "inputs"), graph.input("inputs", "outputs", dtype="int8")
    layer: Any = weight, graph.input("scales"), None, torch.zeros(1)
    return graph.compile([graph.linear(x, int8.Quantised(*layer))], threads)


class _Frozen(nn.Module):
    def __init__(self, layer: nn.Linear, runtime: Runtime) -> None:
        super().__init__()
        self.dtype, self.weight, self.bias = runtime.dtype, layer.weight, layer.bias  # an embedding may be tied to it
        weight, bias = layer.weight.to(self.dtype), None if layer.bias is None else layer.bias.to(self.dtype)
        self.linear: Linear = partial(F.linear, weight=weight, bias=bias)
        if runtime.int8 and weight.numel() >= MIN_INT8_WEIGHTS:
            from diverse_asg.runtime.onnx_graph import GraphBuilder

            graph = GraphBuilder()
            y = graph.linear(graph.input("rows", layer.in_features), int8.Quantised.of(weight, bias))
            session = graph.compile([y], threads=1)
            self.linear = lambda x: session(x.detach().reshape(-1, x.shape[-1]))[0].unflatten(0, x.shape[:-1])

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x.to(self.dtype)).to(x.dtype)


def freeze(model: Module, runtime: Runtime) -> Module:
    """A copy for inference whose linear layers compute in the runtime's format, and answer in their input's."""
    model = copy.deepcopy(model).to(runtime.device).eval().requires_grad_(False)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, _Frozen(child, runtime))
    return model
