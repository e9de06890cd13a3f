"""Means over photos, with 95% bootstrap intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

RESAMPLES = 1000
Scores = Mapping[str, float | tuple[float, float] | None]


def summarise(photos: Sequence[Scores]) -> dict[str, Any]:
    """Each score's mean, and under `intervals` its bounds. A pair is a part of a ratio: (amount, out of)."""
    draws = np.random.default_rng(0).multinomial(len(photos), np.full(len(photos), 1 / len(photos)), RESAMPLES)
    summary: dict[str, Any] = {"photos": len(photos)}
    intervals = {}
    for name in dict.fromkeys(name for scores in photos for name in scores):
        values = [scores.get(name) for scores in photos]
        amounts, weights = np.array([(0, 0) if v is None else v if isinstance(v, tuple) else (v, 1) for v in values]).T
        summary[name] = float(amounts.sum() / weights.sum()) if weights.any() else None
        if weights.any():
            totals = draws @ weights
            intervals[name] = np.percentile((draws @ amounts)[totals > 0] / totals[totals > 0], [2.5, 97.5]).tolist()
    return summary | {"intervals": intervals}
