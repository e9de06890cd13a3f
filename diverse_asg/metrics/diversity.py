"""How unlike each other one photo's captions are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from diverse_asg.metrics.bleu import bleu4
from diverse_asg.metrics.cider import Frequencies, Matrix, cider_kernel
from diverse_asg.metrics.ngrams import Words, ngrams

BEST = 5


@dataclass(frozen=True)
class Diversity:
    """Of the best five captions. Self-CIDEr and mBLEU-4 are undefined for a single one."""

    div1: float
    div2: float
    self_cider: float | None
    mbleu4: float | None

    @classmethod
    def of(cls, captions: Sequence[Words], frequencies: Frequencies) -> Diversity:
        best = list(captions[:BEST])
        if len(best) < 2:
            return cls(div_n(best, 1), div_n(best, 2), None, None)
        return cls(div_n(best, 1), div_n(best, 2), self_cider(cider_kernel(best, frequencies)), mbleu4(best))


def div_n(captions: Sequence[Words], n: int) -> float:
    """Distinct n-grams over words, also for n = 2."""
    return len({gram for words in captions for gram in ngrams(words, n)}) / max(1, sum(map(len, captions)))


def self_cider(kernel: Matrix) -> float:
    """Luo's version: 0 for identical captions, 1 for ones that share nothing."""
    eigenvalues = np.linalg.eigvalsh(kernel)
    roots = np.sqrt(np.where(eigenvalues > 1e-12, eigenvalues, 0))
    return math.log(roots.sum() / roots.max()) / math.log(len(kernel)) if roots.any() else 0.0


def mbleu4(captions: list[Words]) -> float:
    """The mean sentence BLEU-4 of each caption against the others."""
    return fmean(bleu4([words], [captions[:at] + captions[at + 1 :]]) for at, words in enumerate(captions))
