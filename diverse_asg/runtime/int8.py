"""Linear layers in 8-bit integers, converted from the weights alone.

In a tower, a few channels of the residual stream are far larger than the rest, and would take all of a byte's range.
So the stream is turned by a rotation that commutes with layer norm; its channels are then close to Gaussian.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from diverse_asg.runtime.private import agrees, attempt, note_fallback, trial_layer, trial_of

STEPS_PER_DEVIATION = 30  # a byte then spans 4.25 standard deviations either way
BYTE_ZERO = 128
# Without VNNI, two products are added in 16 bits. Weights up to 127 overflow that often enough to measure.
WEIGHT_LIMIT = 100
TYPICAL_ROWS = 256


class Quantised(NamedTuple):
    weight: Tensor  # (inputs, outputs)
    scale: Tensor  # of each output
    sum: Tensor  # of each output's weights, scaled
    bias: Tensor

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None) -> Quantised:
        """`weight` is (outputs, inputs), as in `torch.nn.Linear`."""
        scale = weight.abs().amax(1).clamp_min(1e-12) / WEIGHT_LIMIT
        whole = (weight / scale[:, None]).round_()
        bias = torch.zeros_like(scale) if bias is None else bias
        return cls(whole.to(torch.int8).T.contiguous(), scale, whole.sum(1) * scale, bias)

    @property
    def T(self) -> Quantised:
        """Without the bias."""
        return Quantised.of(self.weight * self.scale, None)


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


class _KernelProduct:
    def __init__(self, layer: Quantised) -> None:
        self.weight = torch.ops.onednn.qlinear_prepack(layer.weight.T.contiguous(), [TYPICAL_ROWS, len(layer.weight)])
        self.scale, self.zero = layer.scale, torch.zeros(len(layer.scale), dtype=torch.long)

    def __call__(self, levels: Tensor) -> Tensor:
        """`levels` lie from 0 to 256, and are rounded down."""
        whole = torch.from_numpy(levels.numpy().astype("u1"))  # four times as fast as PyTorch's conversion
        operands = whole, 1.0, 0, self.weight, self.scale, self.zero, None
        return torch.ops.onednn.qlinear_pointwise(*operands, 1.0, 0, torch.float32, "none", [], "")


class _PlainProduct:
    """The same by public operators, at the speed of fp32."""

    def __init__(self, layer: Quantised) -> None:
        self.weight, self.scale = layer.weight.float(), layer.scale

    def __call__(self, levels: Tensor) -> Tensor:
        return levels.floor() @ self.weight * self.scale


@trial_of("onednn", "qlinear_prepack", "qlinear_pointwise")
def kernel_works() -> bool:
    x, weight, bias = trial_layer(torch.float32)
    layer, levels = Quantised.of(weight, bias), 60 * (x + 1)
    return agrees(lambda: _KernelProduct(layer)(levels), _PlainProduct(layer)(levels))


def _product(layer: Quantised) -> _KernelProduct | _PlainProduct:
    if kernel_works() and (product := attempt(lambda: _KernelProduct(layer))):
        return product
    note_fallback("oneDNN's int8 product")
    return _PlainProduct(layer)


class Linear:
    """In PyTorch. Each row of the input gets its own scale, on which 0 is exact."""

    def __init__(self, layer: Quantised) -> None:
        self.product, self.sum, self.bias = _product(layer), layer.sum, layer.bias

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        low, high = rows.amin(-1, keepdim=True).clamp_max_(0), rows.amax(-1, keepdim=True).clamp_min_(1e-12)
        step = (high - low) / 254
        zero = (-low / step).ceil_()
        y = self.product((rows * step.reciprocal()).add_(zero + 0.5))
        return torch.addcmul(self.bias, y.addcmul_(zero, self.sum, value=-1), step, out=y).unflatten(0, x.shape[:-1])
