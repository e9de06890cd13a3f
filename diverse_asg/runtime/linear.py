"""A frozen linear layer, laid out once for the fastest matrix product that the device has."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.int8 import TYPICAL_ROWS
from diverse_asg.runtime.private import agrees, attempt, has_avx2, note_fallback, trial_layer, trial_of

Activation = Literal["none", "swish", "gelu"]
Module = TypeVar("Module", bound=nn.Module)
MIN_INT8_WEIGHTS = 100_000  # a smaller layer loses more time to scaling its rows than it gains


def activate(y: Tensor, activation: Activation) -> Tensor:
    if activation == "none":
        return y
    return F.silu(y, inplace=True) if activation == "swish" else F.gelu(y, approximate="tanh")


class FrozenLinear:
    """`activation(x @ weight.T + bias)`; `gelu` is the tanh form.

    On x86, `F.linear` repacks the weight on every call. oneDNN's packed form does that once and fuses the activation.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, activation: Activation = "none") -> None:
        self.activation = activation
        self.bias = None if bias is None else bias.detach().clone()
        weight = weight.detach().contiguous()
        packed = _pack_if_it_works(weight, activation) if can_pack(weight) else None
        self.packed, self.weight = packed is not None, weight if packed is None else packed

    def __call__(self, x: Tensor) -> Tensor:
        if self.packed:
            return _packed_linear(x, self.weight, self.bias, self.activation)
        return activate(F.linear(x, self.weight, self.bias), self.activation)


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)


def _packed_linear(x: Tensor, packed: Tensor, bias: Tensor | None, activation: Activation) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, packed, bias, activation, [], "tanh" if activation == "gelu" else "")


@trial_of("mkldnn", "_reorder_linear_weight", "_linear_pointwise")
def _packing_works(dtype: torch.dtype, activation: Activation) -> bool:
    x, weight, bias = trial_layer(dtype)
    expected = activate(F.linear(x, weight, bias), activation)
    return agrees(lambda: _packed_linear(x, _pack(weight), bias, activation), expected)


def _pack_if_it_works(weight: Tensor, activation: Activation) -> Tensor | None:
    packed = attempt(lambda: _pack(weight)) if _packing_works(weight.dtype, activation) else None
    if packed is None:
        note_fallback("oneDNN's packed product")
    return packed


class FixedRowsLinear:
    """The same in fp32, for inputs (photos, `rows`, width). MKL packs for one row count, and then beats oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor, activation: Activation, rows: int) -> None:
        self.bias, self.activation, self.rows = bias, activation, rows
        self.packed = torch.ops.mkl._mkl_reorder_linear_weight(weight.contiguous(), rows)
        self.shape = weight.new_zeros(()).expand_as(weight)  # the kernel asks for the weight, but reads only its shape

    def __call__(self, x: Tensor) -> Tensor:
        ys = [torch.ops.mkl._mkl_linear(rows, self.packed, self.shape, self.bias, self.rows) for rows in x]
        return activate(ys[0][None] if len(ys) == 1 else torch.stack(ys), self.activation)


def for_rows(weight: Tensor, bias: Tensor, activation: Activation, rows: int) -> FrozenLinear | FixedRowsLinear:
    if weight.dtype == torch.float32 and can_pack(weight) and torch.backends.mkl.is_available():
        if _mkl_works() and (layer := attempt(lambda: FixedRowsLinear(weight, bias, activation, rows))):
            return layer
        note_fallback("MKL's packed product")
    return FrozenLinear(weight, bias, activation)


@trial_of("mkl", "_mkl_reorder_linear_weight", "_mkl_linear")
def _mkl_works() -> bool:
    x, weight, bias = trial_layer(torch.float32)
    return agrees(lambda: FixedRowsLinear(weight, bias, "none", len(x))(x[None])[0], F.linear(x, weight, bias))


def can_pack(weight: Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available() and has_avx2()):
        return False
    return weight.dtype == torch.float32 or attempt(lambda: torch.ops.mkldnn._is_mkldnn_bf16_supported()) is True


class _Frozen(nn.Module):
    def __init__(self, layer: nn.Linear, runtime: Runtime) -> None:
        super().__init__()
        self.dtype, self.weight, self.bias = runtime.dtype, layer.weight, layer.bias  # an embedding may be tied to it
        weight, bias = layer.weight.to(self.dtype), None if layer.bias is None else layer.bias.to(self.dtype)
        self.linear: Callable[[Tensor], Tensor]
        if runtime.int8 and weight.numel() >= MIN_INT8_WEIGHTS:
            self.linear = _compiled(int8.Quantised.of(weight, bias))
        elif weight.is_cpu and self.dtype == torch.float32:
            self.linear = partial(F.linear, weight=weight, bias=bias)
        else:
            self.linear = FrozenLinear(weight, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x.to(self.dtype)).to(x.dtype)


def _compiled(layer: int8.Quantised) -> Callable[[Tensor], Tensor]:
    """oneDNN would compile and keep a kernel for each number of rows, and a search has hundreds of those."""
    from diverse_asg.runtime.onnx_graph import GraphBuilder  # which no other number format needs to import

    graph = GraphBuilder()
    program = graph.compile([graph.product(graph.input("rows", len(layer.weight)), layer)], threads=1)
    return lambda x: program(x.detach().reshape(-1, x.shape[-1]))[0].unflatten(0, x.shape[:-1])


def freeze(model: Module, runtime: Runtime) -> Module:
    """A copy for inference whose linear layers compute in the runtime's format, and answer in their input's."""
    model = copy.deepcopy(model).to(runtime.device).eval().requires_grad_(False)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, _Frozen(child, runtime))
    return model
