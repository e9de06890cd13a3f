"""How unlike each other one photo's captions are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from diverse_asg.metrics.bleu import bleu4, bleu_counts
from diverse_asg.metrics.cider import Frequencies, Matrix, cider_kernel
from diverse_asg.metrics.ngrams import Words, ngrams
from diverse_asg.result import Diversity

BEST = 5


def measure_diversity(captions: Sequence[Words], frequencies: Frequencies) -> Diversity:
    best = list(captions[:BEST])
    if len(best) < 2:
        return Diversity(div_n(best, 1), div_n(best, 2), None, None)
    return Diversity(div_n(best, 1), div_n(best, 2), self_cider(cider_kernel(best, frequencies)), mbleu4(best))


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
    counts = [bleu_counts(words, captions[:at] + captions[at + 1 :]) for at, words in enumerate(captions)]
    return float(bleu4(counts).mean())
