"""Linear layers in 8-bit integers, converted from the weights alone.

In a tower, a few channels of the residual stream are far larger than the rest, and would take all of a byte's range.
So the stream is turned by a rotation that commutes with layer norm; its channels are then close to Gaussian.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.runtime.private import agrees, attempt, note_fallback, trial_layer, trial_of

Activation = Literal["none", "swish", "gelu"]
STEPS_PER_DEVIATION = 30  # a byte then spans 4.25 standard deviations either way
BYTE_ZERO = 128
# Without VNNI, two products are added in 16 bits. Weights up to 127 overflow that often enough to measure.
WEIGHT_LIMIT = 100
FEW_ROWS = 32


class Quantised(NamedTuple):
    weight: Tensor
    scale: Tensor  # of each row
    sum: Tensor  # of each row, scaled
    bias: Tensor

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None) -> Quantised:
        scale = weight.abs().amax(1).clamp_min(1e-12) / WEIGHT_LIMIT
        whole = (weight / scale[:, None]).round_()
        bias = torch.zeros_like(scale) if bias is None else bias
        return cls(whole.to(torch.int8).contiguous(), scale, whole.sum(1) * scale, bias)


def rotation(width: int) -> Tensor:
    """A seeded orthogonal matrix that maps the constant vector to itself."""
    noise = torch.randn(width - 1, width - 1, generator=torch.Generator().manual_seed(0))
    normal = torch.full((width,), width**-0.5) - torch.eye(width)[0]
    mirror = torch.eye(width) - 2 * torch.outer(normal, normal) / (normal @ normal)
    return mirror @ torch.block_diag(torch.ones(1, 1), torch.linalg.qr(noise).Q) @ mirror


def quantise_layer(layer: Mapping[str, tuple[Tensor, Tensor]], turn: Tensor) -> dict[str, Quantised]:
    """`layer` holds the weight and bias of a tower's `norm1`, `qkv`, `out`, `norm2`, `expand` and `contract`."""
    turned = {name: Quantised.of(turn.T @ layer[name][0], layer[name][1] @ turn) for name in ("out", "contract")}
    for name, norm in (("qkv", "norm1"), ("expand", "norm2")):
        (weight, bias), (gain, shift) = layer[name], layer[norm]
        turned[name] = Quantised.of((weight * gain) @ turn, bias + weight @ shift)
    return turned


def activate(y: Tensor, activation: Activation) -> Tensor:
    if activation == "none":
        return y
    return F.silu(y, inplace=True) if activation == "swish" else F.gelu(y, approximate="tanh")


class _KernelProduct:
    def __init__(self, layer: Quantised, rows: int) -> None:
        self.weight = torch.ops.onednn.qlinear_prepack(layer.weight, [rows, layer.weight.shape[1]])
        self.scale, self.zero = layer.scale, torch.zeros(len(layer.scale), dtype=torch.long)

    def __call__(self, levels: Tensor, step: float, bias: Tensor | None, activation: Activation) -> Tensor:
        """`levels` lie from 0 to 256, and are rounded down."""
        whole = torch.from_numpy(levels.numpy().astype("u1"))  # four times as fast as PyTorch's conversion
        operands = whole, step, 0, self.weight, self.scale, self.zero, bias
        form = "tanh" if activation == "gelu" else ""
        return torch.ops.onednn.qlinear_pointwise(*operands, 1.0, 0, torch.float32, activation, [], form)


class _FewRowsProduct:
    """The same by FBGEMM, with no bias or activation. oneDNN is as fast on hundreds of rows, but not on ten."""

    def __init__(self, layer: Quantised) -> None:
        with warnings.catch_warnings(action="ignore"):  # quantised tensors are deprecated; the trial guards their end
            zero = torch.zeros(len(layer.scale), dtype=torch.long)
            weight = torch._make_per_channel_quantized_tensor(layer.weight, layer.scale.double(), zero, 0)
        self.weight = torch.ops.quantized.linear_prepack(weight, None)

    def __call__(self, levels: Tensor, *_: object) -> Tensor:
        nearest = levels.sub_(0.5)  # it rounds to the nearest level
        return torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(nearest, 1.0, 0, self.weight)


class _PlainProduct:
    """The same by public operators, at the speed of fp32."""

    def __init__(self, layer: Quantised) -> None:
        self.weight, self.scale = layer.weight.float(), layer.scale

    def __call__(self, levels: Tensor, step: float, bias: Tensor | None, activation: Activation) -> Tensor:
        y = F.linear(levels.floor(), self.weight) * (self.scale * step)
        return activate(y if bias is None else y + bias, activation)


@trial_of("onednn", "qlinear_prepack", "qlinear_pointwise")
def kernel_works(activation: Activation = "none") -> bool:
    x, weight, bias = trial_layer(torch.float32)
    layer, operands = Quantised.of(weight, bias), (60 * (x + 1), 1 / 60, bias, activation)
    return agrees(lambda: _KernelProduct(layer, len(x))(*operands), _PlainProduct(layer)(*operands))


@trial_of("quantized", "linear_prepack", "linear_with_input_q_dq_qweight_dq_output_fp32")
def few_rows_kernel_works() -> bool:
    x, weight, _ = trial_layer(torch.float32)
    layer = Quantised.of(weight, None)
    return agrees(lambda: _FewRowsProduct(layer)(60 * (x + 1)), _PlainProduct(layer)(60 * (x + 1), 1, None, "none"))


def _product(layer: Quantised, rows: int, activation: Activation) -> _KernelProduct | _PlainProduct:
    if kernel_works(activation) and (product := attempt(lambda: _KernelProduct(layer, rows))):
        return product
    note_fallback("oneDNN's int8 product")
    return _PlainProduct(layer)


class NormedLinear:
    """Layer norm and a linear layer on the turned stream, where one scale fits every token."""

    def __init__(self, layer: Quantised, rows: int, epsilon: float, activation: Activation) -> None:
        self.product, self.epsilon, self.activation = _product(layer, rows, activation), epsilon, activation
        self.bias, width = layer.bias - layer.sum * BYTE_ZERO / STEPS_PER_DEVIATION, layer.weight.shape[1]
        self.gain, self.shift = torch.full((width,), float(STEPS_PER_DEVIATION)), torch.full((width,), BYTE_ZERO + 0.5)

    def __call__(self, x: Tensor) -> Tensor:
        levels = F.layer_norm(x, x.shape[-1:], self.gain, self.shift, self.epsilon).clamp_(0, 255)
        return self.product(levels, 1 / STEPS_PER_DEVIATION, self.bias, self.activation)


class Linear:
    """Each row of the input gets its own scale, on which 0 is exact: after an activation most values are 0."""

    def __init__(self, layer: Quantised, rows: int) -> None:
        """`rows` is how many the input usually has."""
        few = rows <= FEW_ROWS and few_rows_kernel_works()
        self.product = _FewRowsProduct(layer) if few else _product(layer, rows, "none")
        self.sum, self.bias = layer.sum, layer.bias

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        low, high = rows.amin(-1, keepdim=True).clamp_max_(0), rows.amax(-1, keepdim=True).clamp_min_(1e-6)
        step = (high - low) / 254
        zero = (-low / step).ceil_()
        y = self.product((rows * step.reciprocal()).add_(zero + 0.5), 1.0, None, "none")
        return torch.addcmul(self.bias, y.addcmul_(zero, self.sum, value=-1), step, out=y).unflatten(0, x.shape[:-1])
