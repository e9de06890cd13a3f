"""The keys and values of a token tree. They stay in the blocks that each run gave, so forks share them."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from itertools import accumulate

import torch
from torch import Tensor

# Each block is (layers, keys and values, tokens, KV heads, head width). A run to the middle gives fewer layers.
KVCache = tuple[Tensor, ...]
TOKENS = 2  # their axis
MIN_CAPACITY = 1024  # tokens of a buffer; only what is used becomes resident


def block_of(layers: Iterable[Iterable[Tensor]]) -> Tensor:
    """From each layer's keys and values, as (KV heads, tokens, head width)."""
    return torch.stack([tensor.transpose(0, 1) for layer in layers for tensor in layer]).unflatten(0, (-1, 2))


def joined(cache: KVCache) -> Tensor:
    """As one block, with the layers that all have."""
    depth = min(map(len, cache))
    return torch.cat([block[:depth] for block in cache], TOKENS)


def tokens_of(cache: KVCache, first: int, end: int) -> KVCache:
    """A part of a block is copied, or it would keep all of the block in memory."""
    parts = ((block, block[:, :, max(first - at, 0) : max(end - at, 0)]) for block, at in _with_starts(cache))
    return tuple(block if part.shape == block.shape else part.clone() for block, part in parts if part.numel())


def _with_starts(cache: KVCache) -> Iterable[tuple[Tensor, int]]:
    return zip(cache, accumulate((block.shape[TOKENS] for block in cache), initial=0), strict=False)


class KVBuffer(threading.local):
    """Joins a cache in memory that each thread reuses. A search's step then copies only the step before it."""

    def __init__(self) -> None:
        self.memory, self.held = torch.empty(0, 0, 0), KVCache()

    @torch.inference_mode()
    def joined(self, cache: KVCache) -> Tensor:
        """Valid until this thread's next call. Each layer's keys, and its values, are contiguous."""
        length = sum(block.shape[TOKENS] for block in cache)
        if length > self.memory.shape[TOKENS]:
            layers, pair, _, *heads = cache[0].shape
            self.memory, self.held = torch.empty(layers, pair, max(2 * length, MIN_CAPACITY), *heads), ()
        kept = {at: block for block, at in _with_starts(self.held)}
        self.held = ()  # in case the copying is interrupted
        for block, at in _with_starts(cache):
            if kept.get(at) is not block:
                self.memory[: len(block), :, at : at + block.shape[TOKENS]] = block
        self.held = cache
        return self.memory[: min(map(len, cache)), :, :length]
