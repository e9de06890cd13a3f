"""What BLEU, CIDEr and Div-n all count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

Words = Sequence[str]
ORDERS = (1, 2, 3, 4)


def ngrams(words: Words, n: int) -> Mapping[str, int]:
    return _count(tuple(words), n)


@lru_cache(1024)  # every metric counts the same few captions of one photo
def _count(words: tuple[str, ...], n: int) -> Mapping[str, int]:
    return Counter(map(" ".join, zip(*(words[at:] for at in range(n)), strict=False)))
