"""A frozen linear layer, laid out once for the fastest matrix product that the device has."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.int8 import Activation

Module = TypeVar("Module", bound=nn.Module)
MIN_INT8_WEIGHTS = 100_000  # a smaller layer loses more time to scaling its rows than it gains
TYPICAL_ROWS = 256


class FrozenLinear:
    """`activation(x @ weight.T + bias)`; `gelu` is the tanh form.

    On x86, `F.linear` repacks the weight on every call. oneDNN's packed form does that once and fuses the activation.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, activation: Activation = "none") -> None:
        self.activation = activation
        self.bias = None if bias is None else bias.detach().clone()
        self.packed = can_pack(weight)
        weight = weight.detach().contiguous()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS) if self.packed else weight

    def __call__(self, x: Tensor) -> Tensor:
        if self.packed:
            form = "tanh" if self.activation == "gelu" else ""
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, self.activation, [], form)
        return _activate(F.linear(x, self.weight, self.bias), self.activation)


class FixedRowsLinear:
    """The same in fp32, for inputs (photos, `rows`, width). MKL packs for one row count, and then beats oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor, activation: Activation, rows: int) -> None:
        self.bias, self.activation, self.rows = bias, activation, rows
        self.packed = torch.ops.mkl._mkl_reorder_linear_weight(weight.contiguous(), rows)
        self.shape = weight.new_zeros(()).expand_as(weight)  # the kernel asks for the weight, but reads only its shape

    def __call__(self, x: Tensor) -> Tensor:
        ys = [torch.ops.mkl._mkl_linear(rows, self.packed, self.shape, self.bias, self.rows) for rows in x]
        return _activate(ys[0][None] if len(ys) == 1 else torch.stack(ys), self.activation)


def for_rows(weight: Tensor, bias: Tensor, activation: Activation, rows: int) -> FrozenLinear | FixedRowsLinear:
    if weight.dtype == torch.float32 and can_pack(weight) and torch.backends.mkl.is_available():
        return FixedRowsLinear(weight, bias, activation, rows)
    return FrozenLinear(weight, bias, activation)


def _activate(y: Tensor, activation: Activation) -> Tensor:
    if activation == "none":
        return y
    return F.silu(y, inplace=True) if activation == "swish" else F.gelu(y, approximate="tanh")


def can_pack(weight: Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return False
    return weight.dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


class _Frozen(nn.Module):
    def __init__(self, layer: nn.Linear, runtime: Runtime) -> None:
        super().__init__()
        self.dtype, self.weight, self.bias = runtime.dtype, layer.weight, layer.bias  # an embedding may be tied to it
        weight, bias = layer.weight.to(self.dtype), None if layer.bias is None else layer.bias.to(self.dtype)
        self.linear: Callable[[Tensor], Tensor]
        if runtime.int8 and weight.numel() >= MIN_INT8_WEIGHTS:
            self.linear = int8.Linear(int8.Quantised.of(weight, bias), TYPICAL_ROWS)
        else:
            self.linear = FrozenLinear(weight, bias)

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
