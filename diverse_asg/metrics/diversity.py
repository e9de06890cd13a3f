"""How unlike each other one photo's captions are, and how much they say between them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from statistics import fmean

import numpy as np
import snowballstemmer

from diverse_asg.metrics.cider import Frequencies, Matrix, cider_kernel
from diverse_asg.metrics.ngrams import Words, bleu4, bleu_counts, ngrams
from diverse_asg.result import Diversity
from diverse_asg.text import FUNCTION_WORDS, singular

BEST = 5
# Words that describe the picture or a position in it, and not its content.
FILLERS = frozenset("picture photo photograph image shot close closeup view background foreground next top".split())
# `text.FUNCTION_WORDS` also counts "two", which a reference states as a fact like any other number.
_FUNCTION_WORDS = (FUNCTION_WORDS - {"two"}) | frozenset(
    """above about after all also am amid any around away before below beneath both did do does had here how i if inside
    just me no not so such than then these those throughout together too underneath upon us we what within without you
    himself herself itself themselves others front""".split()
)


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


def content_words(words: Words) -> set[str]:
    """The stems of a tokenized caption's words, less function words and fillers. Hyphens separate words."""
    return set(chain.from_iterable(map(_content_stems, words)))


def covered(captions: Sequence[Words], references: Sequence[Words]) -> float | None:
    """The percentage of a reference's content words that some caption holds; the mean over the references."""
    said = content_words(list(chain.from_iterable(captions)))
    shares = [len(wanted & said) / len(wanted) for wanted in map(content_words, references) if wanted]
    return 100 * fmean(shares) if shares else None


def idle(captions: Sequence[Words]) -> float | None:
    """The percentage of the captions after the first that add no content word to the earlier ones."""
    said, adds_nothing = set[str](), []
    for content in map(content_words, captions):
        adds_nothing.append(content <= said)
        said |= content
    return 100 * fmean(adds_nothing[1:]) if len(captions) > 1 else None


class Descriptions:
    """The references of all scored photos. What captions share with any photo's is taken off what they match."""

    def __init__(self, photos: Iterable[Sequence[Words]]) -> None:
        contents = [content_words(list(chain.from_iterable(references))) for references in photos]
        self.others, self.counts = len(contents) - 1, Counter(chain.from_iterable(contents))

    def score(self, captions: Sequence[Words], references: Sequence[Words]) -> dict[str, float | tuple[float, float]]:
        if not self.others:
            return {}
        said, true = (content_words(list(chain.from_iterable(texts))) for texts in (captions, references))
        matched = len(said & true) - sum(self.counts[word] - (word in true) for word in said) / self.others
        return {"matched": matched, "supported": (100 * matched, len(said))}


@lru_cache(1 << 16)
def _content_stems(word: str) -> tuple[str, ...]:
    stemmer = snowballstemmer.stemmer("english")  # it holds state, so threads cannot share one
    forms = (singular(part) for part in word.split("-") if part not in _FUNCTION_WORDS)  # Snowball knows no "men"
    return tuple(stemmer.stemWord(form) for form in forms if form not in FILLERS)
