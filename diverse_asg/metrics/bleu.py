"""BLEU-4 as pycocoevalcap computes it: the closest reference length, and its tiny smoothing constants."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from diverse_asg.metrics.ngrams import ORDERS, Words, ngrams

TINY, SMALL = 1e-15, 1e-9


def bleu4(captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    """Corpus-level; of a single caption, it is sentence BLEU."""
    matched, said = np.zeros(len(ORDERS)), np.zeros(len(ORDERS))
    length = wanted = 0
    for words, others in zip(captions, references, strict=True):
        for index, n in enumerate(ORDERS):
            own, allowed = ngrams(words, n), reduce(or_, (ngrams(other, n) for other in others), Counter[str]())
            matched[index] += (own & allowed).total()
            said[index] += own.total()
        length += len(words)
        wanted += min((abs(len(other) - len(words)), len(other)) for other in others)[1]
    ratio = (length + TINY) / (wanted + SMALL)
    return float(((matched + TINY) / (said + SMALL)).prod() ** (1 / len(ORDERS))) * math.exp(min(0, 1 - 1 / ratio))
