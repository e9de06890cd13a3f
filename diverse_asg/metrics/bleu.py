"""BLEU-4 as pycocoevalcap computes it: the closest reference length, and its tiny smoothing constants."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from diverse_asg.metrics.ngrams import ORDERS, Words, ngrams

TINY, SMALL = 1e-15, 1e-9


def bleu_counts(words: Words, references: Sequence[Words]) -> list[int]:
    """Matched n-grams of each order, all n-grams of each order, and the closest reference length."""
    matched = []
    for n in ORDERS:
        own, others = ngrams(words, n), [ngrams(other, n) for other in references]
        shared = own.keys() & set().union(*others)
        matched.append(sum(own[gram] == 1 or min(own[gram], max(c.get(gram, 0) for c in others)) for gram in shared))
    closest = min((abs(len(other) - len(words)), len(other)) for other in references)[1]
    return [*matched, *(max(len(words) - n + 1, 0) for n in ORDERS), closest]


def bleu4(counts: ArrayLike) -> NDArray[np.float64]:
    """Of `bleu_counts` on the last axis. One caption's give sentence BLEU, and their sum gives corpus BLEU."""
    counts = np.asarray(counts)
    matched, total, wanted = counts[..., : len(ORDERS)], counts[..., len(ORDERS) : -1], counts[..., -1]
    brevity = np.exp(np.minimum(0, 1 - (wanted + SMALL) / (total[..., 0] + TINY)))
    return ((matched + TINY) / (total + SMALL)).prod(-1) ** (1 / len(ORDERS)) * brevity
