"""CIDEr-D as pycocoevalcap computes it, and the plain CIDEr kernel that Self-CIDEr is built on."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json, write_json
from diverse_asg.metrics.ngrams import ORDERS, Words, ngrams

VERSION = 1
FILE = "frequencies.json"
SIGMA = 6.0
Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Frequencies:
    """In how many photos' references each n-gram stands. Those that stand in one weigh the same as unseen ones."""

    photos: int
    counts: dict[str, int]

    @classmethod
    def count(cls, references: Iterable[Sequence[Words]]) -> Frequencies:
        photos, counts = 0, Counter[str]()
        for captions in references:
            photos += 1
            counts.update({gram for words in captions for n in ORDERS for gram in ngrams(words, n)})
        return cls(max(photos, 1), {gram: count for gram, count in counts.items() if count > 1})

    def save(self, folder: Path) -> None:
        by_count: dict[int, list[str]] = {}
        for gram, count in sorted(self.counts.items()):
            by_count.setdefault(count, []).append(gram)
        grams = {count: "|".join(by_count[count]) for count in sorted(by_count)}
        write_json(folder / FILE, {"version": VERSION, "photos": self.photos, "ngrams_by_count": grams})

    @classmethod
    def load(cls, folder: Path) -> Frequencies:
        content = read_json(folder / FILE)
        try:
            check_version(content["version"], VERSION, folder / FILE)
            counts: dict[str, int] = {}
            for count, grams in content["ngrams_by_count"].items():
                counts |= dict.fromkeys(grams.split("|"), int(count))
            return cls(content["photos"], counts)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / FILE}: damaged ({error!r})") from None

    def vectors(self, captions: Sequence[Words], n: int) -> tuple[Matrix, Matrix]:
        """Counts (captions, n-grams) and each n-gram's idf."""
        found = [ngrams(words, n) for words in captions]
        grams = list(chain.from_iterable(found))
        columns = {gram: at for at, gram in enumerate(dict.fromkeys(grams))}
        counts = np.zeros((len(captions), len(columns)))
        rows = np.arange(len(found)).repeat(list(map(len, found)))
        places = np.fromiter(map(columns.__getitem__, grams), np.intp)
        counts[rows, places] = np.fromiter(chain.from_iterable(row.values() for row in found), float)
        return counts, math.log(self.photos) - np.log(np.fromiter(map(self.counts.get, columns, repeat(1)), float))


def cider_d(captions: Sequence[Words], references: Sequence[Words], frequencies: Frequencies) -> Matrix:
    """Each caption's CIDEr-D against one photo's references, on the scale where 1.0 is printed as 100."""
    split, total = len(captions), np.zeros((len(captions), len(references)))
    for n in ORDERS:
        counts, idf = frequencies.vectors([*captions, *references], n)
        weights = counts * idf
        norms = np.linalg.norm(weights, axis=1).clip(1e-12)
        clipped = (np.minimum(weights[:split, None], weights[split:]) * weights[split:]).sum(-1)
        total += clipped / np.outer(norms[:split], norms[split:])
    lengths = np.array([max(len(words) - 1, 0) for words in (*captions, *references)])  # bigrams, as pycocoevalcap
    penalty = np.exp(-((lengths[:split, None] - lengths[split:]) ** 2) / (2 * SIGMA**2))
    return 10 * (total * penalty).mean(1) / len(ORDERS)


def cider_kernel(captions: Sequence[Words], frequencies: Frequencies) -> Matrix:
    """(captions, captions): the tf-idf cosine, averaged over n = 1..4."""
    kernel = np.zeros((len(captions), len(captions)))
    for n in ORDERS:
        counts, idf = frequencies.vectors(captions, n)
        weights = counts * idf
        weights /= np.linalg.norm(weights, axis=1, keepdims=True).clip(1e-12)
        # Only shared n-grams matter off the diagonal; einsum keeps BLAS's threads from competing with torch's.
        shared = weights[:, np.count_nonzero(counts, axis=0) > 1]
        cosines = np.einsum("ik,jk->ij", shared, shared)
        np.fill_diagonal(cosines, (weights**2).sum(1))
        kernel += cosines
    return kernel / len(ORDERS)
