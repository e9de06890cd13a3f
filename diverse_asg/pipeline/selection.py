"""Chooses captions that are likely to be true and that each state new facts, from a larger pool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from diverse_asg.metrics.cider import Matrix
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.pipeline.facts import Fact
from diverse_asg.pipeline.judge import LIKELY_TRUE

# Trade-offs, chosen on val. The unit is that of the predicted CIDEr: 1 is 100 points of CIDEr-D.
GRAMMAR_PENALTY = 3.0  # against each error of grammar
# At a diversity of 1: against being like the captions already chosen, and against each new fact short of ENOUGH_FACTS.
SIMILARITY_PENALTY, FACT_PENALTY, ENOUGH_FACTS = 2.8, 0.4, 3
# A new fact is worth nothing if it is false. So after the first caption, a confidence below SAFE costs so much more.
RISK_PENALTY, SAFE = 2.5, 0.9
RELATION_WEIGHT = 0.5  # of a fact; two things that were both named are mostly known to be together
IDLE_PENALTY = 10.0  # more than all else can differ by, so that a caption that adds no fact comes last


@dataclass(frozen=True)
class Pool:
    """Candidates, rated once; any `diversity` can then be tried on them."""

    facts: Sequence[frozenset[Fact]]
    claims: Sequence[Mapping[str, str]]  # of each, what no other may contradict
    evidence: Evidence  # it holds `confidence`, `grammar_errors` and `quotes`
    predicted_cider: NDArray[np.float64]
    likeness: Matrix
    truth: float = 1.0  # the weight of the log of the confidence
    least_confidence: float = 0.0  # but the surest candidate can always be chosen
    least_facts: int = 0
    fact_confidence: float = 0.0  # the least of a caption whose facts count as new
    first: tuple[int, float] | None = None  # the first caption with its score, if that is settled

    @property
    def merit(self) -> NDArray[np.float64]:
        return (
            self.predicted_cider
            + self.truth * np.log(self.evidence["confidence"])
            - GRAMMAR_PENALTY * self.evidence["grammar_errors"]
        )

    def select(self, n: int, diversity: float) -> list[tuple[int, float]]:
        """Greedily: positions in the pool with their scores. No two of them differ in a claim.

        The second is a caption that quotes the picture's text if the first does not, whatever its score.
        """
        merit, crowding, quotes = self.merit, np.zeros(len(self.facts)), self.evidence["quotes"] > 0
        confidence, is_full = (
            self.evidence["confidence"],
            np.array([len(stated) >= self.least_facts for stated in self.facts]),
        )
        left = is_full & ((confidence >= self.least_confidence) | (quotes & (confidence >= LIKELY_TRUE)))
        left[(confidence + is_full).argmax()] = True
        risk = -RISK_PENALTY * self.truth * np.log(confidence / SAFE).clip(None, 0)
        # Neither "a cat on a cat" nor a doubtful caption counts as adding a fact.
        states_facts = (self.evidence["grammar_errors"] == 0) & (confidence >= self.fact_confidence)
        chosen, covered = dict[int, float](), set[Fact]()
        while len(chosen) < n and left.any():
            new = np.array(
                [sum(RELATION_WEIGHT if f.kind == "relation" else 1 for f in stated - covered) for stated in self.facts]
            )
            new = new * states_facts
            penalty = SIMILARITY_PENALTY * np.sqrt(crowding) + FACT_PENALTY * (ENOUGH_FACTS - new).clip(0)
            scores = merit - bool(chosen) * (risk + diversity * penalty + IDLE_PENALTY * bool(diversity) * (new == 0))
            must_quote = len(chosen) == 1 and not quotes[list(chosen)].any() and (left & quotes).any()
            best = int(np.where(left & quotes if must_quote else left, scores, -np.inf).argmax())
            score = float(scores[best])
            if self.first:  # its score is from a smaller pool, and no later caption may seem better
                best, score = (best, min(score, self.first[1])) if chosen else self.first
            chosen[best], crowding, claimed = score, crowding + self.likeness[best] ** 2, self.claims[best]
            left &= [all(claimed.get(key, value) == value for key, value in stated.items()) for stated in self.claims]
            left[best] = False
            covered |= self.facts[best]
        return list(chosen.items())
