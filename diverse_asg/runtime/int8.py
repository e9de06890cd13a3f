"""Weights in 8-bit integers, converted from the weights alone.

A few channels of the residual stream are far larger than the rest, and would take all of a byte's range.
So the stream is multiplied by a rotation that commutes with layer norm; its channels are then close to Gaussian.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

STEPS_PER_DEVIATION = 30  # a byte then spans 4.25 standard deviations either way
BYTE_ZERO = 128
# Without VNNI, two products are added in 16 bits. Weights up to 127 overflow that often enough to measure.
WEIGHT_LIMIT = 100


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


def rotation(width: int) -> Tensor:
    """A seeded orthogonal matrix that maps the constant vector to itself."""
    noise = torch.randn(width - 1, width - 1, generator=torch.Generator().manual_seed(0))
    normal = torch.full((width,), width**-0.5) - torch.eye(width)[0]
    mirror = torch.eye(width) - 2 * torch.outer(normal, normal) / (normal @ normal)
    return mirror @ torch.block_diag(torch.ones(1, 1), torch.linalg.qr(noise).Q) @ mirror
