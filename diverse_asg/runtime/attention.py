"""Unmasked attention, by the fastest way that works on the device."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.runtime.private import attempt


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """All are (..., tokens, head width)."""
    if not (query.is_cpu and query.dtype == torch.bfloat16):  # the fused CPU kernel is three times slower in bf16
        fused = attempt(lambda: F.scaled_dot_product_attention(query, key, value))
        if fused is not None:
            return fused
    return ((query * query.shape[-1] ** -0.5) @ key.contiguous().mT).softmax(-1) @ value
