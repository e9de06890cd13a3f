"""The n-grams that all metrics count, and BLEU-4 and ROUGE-L as pycocoevalcap computes them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = Sequence[str]
ORDERS = (1, 2, 3, 4)
TINY, SMALL = 1e-15, 1e-9  # BLEU's smoothing
BETA = 1.2  # ROUGE-L's weight of recall


def ngrams(words: Words, n: int) -> Mapping[str, int]:
    return _count(tuple(words), n)


@lru_cache(1024)  # every metric counts the same few captions of one photo
def _count(words: tuple[str, ...], n: int) -> Mapping[str, int]:
    return Counter(map(" ".join, zip(*(words[at:] for at in range(n)), strict=False)))


def bleu_counts(words: Words, references: Sequence[Words]) -> list[int]:
    """Matched n-grams of each order, all n-grams of each order, and the closest reference length."""
    matched = []
    for n in ORDERS:
        grams, others = ngrams(words, n), [ngrams(other, n) for other in references]
        shared = grams.keys() & set().union(*others)
        matched.append(
            sum(grams[gram] == 1 or min(grams[gram], max(c.get(gram, 0) for c in others)) for gram in shared)
        )
    closest = min((abs(len(other) - len(words)), len(other)) for other in references)[1]
    return [*matched, *(max(len(words) - n + 1, 0) for n in ORDERS), closest]


def bleu4(counts: ArrayLike) -> NDArray[np.float64]:
    """Of `bleu_counts` on the last axis. One caption's give sentence BLEU, and their sum gives corpus BLEU."""
    counts = np.asarray(counts)
    matched, total, wanted = counts[..., : len(ORDERS)], counts[..., len(ORDERS) : -1], counts[..., -1]
    brevity = np.exp(np.minimum(0, 1 - (wanted + SMALL) / (total[..., 0] + TINY)))
    return ((matched + TINY) / (total + SMALL)).prod(-1) ** (1 / len(ORDERS)) * brevity


def rouge_l(words: Words, references: Sequence[Words]) -> float:
    """From the best precision and the best recall over the references."""
    common = [_longest_common_subsequence(words, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(words)
    recall = max(length / len(reference) for length, reference in zip(common, references, strict=True) if reference)
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)


def _longest_common_subsequence(first: Words, second: Words) -> int:
    row = [0] * (len(second) + 1)
    for word in filter(second.__contains__, first):
        above, row = row, [0]
        for at, other in enumerate(second):
            row.append(above[at] + 1 if word == other else max(above[at + 1], row[at]))
    return row[-1]
