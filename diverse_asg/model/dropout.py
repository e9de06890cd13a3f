"""Dropout from random bytes. On a CPU, PyTorch's own takes a twentieth of a training step to draw its masks."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
        dropped = min(255, round(256 * self.p))
        kept = torch.from_numpy((draws[: x.numel()].numpy() >= dropped).astype("f4")).view(x.shape)
        return x * kept.mul_(256 / (256 - dropped)).to(x.dtype)
