"""Chooses captions that are likely to be true and unlike each other, from a larger pool."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.protocol import Tuning
from diverse_asg.metrics.cider import Matrix


@dataclass(frozen=True)
class Pool:
    """Candidates, rated once; any `diversity` can then be tried on them."""

    evidence: dict[str, NDArray[np.float64]]
    likeness: Matrix
    tuning: Tuning

    @property
    def merit(self) -> NDArray[np.float64]:
        return np.sum([self.tuning.weights.get(name, 0) * values for name, values in self.evidence.items()], axis=0)

    def select(self, n: int, diversity: float) -> list[tuple[int, float]]:
        """Greedily: positions in the pool with their scores, which never rise."""
        merit, crowding = self.merit, np.zeros(len(self.likeness))
        chosen = []
        for _ in range(min(n, len(merit))):
            scores = merit - self.tuning.novelty * diversity * np.sqrt(crowding)
            best = int(scores.argmax())
            chosen.append((best, float(scores[best])))
            merit[best], crowding = -np.inf, crowding + self.likeness[best] ** 2
        return chosen
