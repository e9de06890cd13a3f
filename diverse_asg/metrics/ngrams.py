"""What BLEU, CIDEr and Div-n all count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

Words = Sequence[str]
ORDERS = (1, 2, 3, 4)


def ngrams(words: Words, n: int) -> Counter[str]:
    return Counter(" ".join(words[at : at + n]) for at in range(len(words) - n + 1))
