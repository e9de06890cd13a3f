"""Chooses captions that are likely to be true and that each say something new, from a larger pool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from diverse_asg.metrics.cider import Matrix
from diverse_asg.metrics.coverage import content_words
from diverse_asg.metrics.ngrams import Words
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.text import QUOTE

# Trade-offs, chosen on val. The unit is that of a caption's appeal: 1 is 100 points of CIDEr-D.
GRAMMAR_PENALTY = 1.0  # against each slip of grammar
# At a diversity of 1: against being like the captions already chosen, and against adding no content word to them.
SIMILARITY_PENALTY, IDLE_PENALTY = 2.6, 0.35


@dataclass(frozen=True)
class Pool:
    """Candidates, rated once; any `diversity` can then be tried on them."""

    words: Sequence[Words]  # as the decoder said them
    evidence: Evidence
    appeal: NDArray[np.float64]
    likeness: Matrix
    truth: float = 1.0  # the weight of the log of the confidence
    least_confidence: float = 0.0  # of all but the first caption

    @property
    def merit(self) -> NDArray[np.float64]:
        return self.appeal + self.truth * np.log(self.evidence["confidence"]) - GRAMMAR_PENALTY * self.evidence["slips"]

    def select(self, n: int, diversity: float, quote_at: int = 1) -> list[tuple[int, float]]:
        """Greedily: positions in the pool with their scores, which never rise.

        Rank `quote_at` and its score go to a caption that quotes the picture's text, if no earlier one does.
        """
        merit, crowding, said = self.merit, np.zeros(len(self.words)), set[str]()
        contents, quotes = list(map(content_words, self.words)), np.array([QUOTE in words for words in self.words])
        left = self.evidence["confidence"] >= self.least_confidence
        left[self.evidence["confidence"].argmax()] = True
        chosen: list[tuple[int, float]] = []
        while len(chosen) < n and left.any():
            idle = np.array([bool(chosen) and content <= said for content in contents])
            scores = merit - diversity * (SIMILARITY_PENALTY * np.sqrt(crowding) + IDLE_PENALTY * idle)
            must_quote = len(chosen) == quote_at and QUOTE not in said and (left & quotes).any()
            best = int(np.where(left & quotes if must_quote else left, scores, -np.inf).argmax())
            chosen.append((best, float(scores[left].max())))
            left[best], crowding = False, crowding + self.likeness[best] ** 2
            said |= contents[best]
        return chosen
