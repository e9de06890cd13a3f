"""Guards for PyTorch's private operators, which any release or build may lack, or change."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

log = logging.getLogger(__name__)

T = TypeVar("T")


def attempt(call: Callable[[], T]) -> T | None:
    """None if an operator is missing, takes other arguments, or fails."""
    try:
        return call()
    except (AttributeError, RuntimeError, TypeError):
        return None


def trial_of(library: str, *names: str) -> Callable[[Callable[..., bool]], Callable[..., bool]]:
    """Remembers a trial's verdict on these operators: a model has hundreds of layers, and a trial takes 1 ms."""

    def decorate(trial: Callable[..., bool]) -> Callable[..., bool]:
        verdict = cache(lambda _operators, *arguments: trial(*arguments))

        def recall(*arguments: object) -> bool:
            operators = attempt(lambda: tuple(getattr(getattr(torch.ops, library), name) for name in names))
            return operators is not None and verdict(operators, *arguments)

        return recall

    return decorate


def agrees(private: Callable[[], Tensor], public: Tensor) -> bool:
    """Whether a trial of a private operator runs, and gives what the public one gave."""
    return bool(attempt(lambda: (private().float() - public).abs().max() <= 0.03 * public.abs().max()))


def trial_layer(dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """A small input, weight and bias, from -1 to 1. They are not drawn, which would move the caller's seed."""
    values = torch.arange(19 * 32.0).square().sin().view(19, 32).to(dtype)
    return values[:2], values[2:18], values[18, :16]


@cache
def note_fallback(operator: str) -> None:
    log.warning("%s does not work in PyTorch %s, so a slower path is used", operator, torch.__version__)


def has_avx2() -> bool:
    known = attempt(lambda: torch.cpu._is_avx2_supported())
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") if known is None else known


def has_avx512_bf16() -> bool:
    known = attempt(lambda: torch.cpu._is_avx512_bf16_supported())
    # Older releases have no public way to ask.
    return bool(attempt(lambda: torch.cpu.get_capabilities().get("avx512_bf16"))) if known is None else known
