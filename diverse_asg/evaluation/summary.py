"""Scores over photos, and paired differences between systems, with 95% bootstrap intervals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from diverse_asg.metrics.cider import Matrix
from diverse_asg.metrics.ngrams import bleu4

RESAMPLES, RESAMPLES_AT_ONCE = 1000, 100


@dataclass(frozen=True)
class BleuCounts:
    """One photo's part of corpus BLEU-4, which is no mean over photos."""

    counts: Sequence[int]


# One photo's. A pair is its part of a ratio: (amount, out of). None is undefined.
Scores = Mapping[str, float | tuple[float, float] | BleuCounts | None]
# From how often each photo is drawn, (resamples, photos), to each resample's score; NaN where it is undefined.
Statistic = Callable[[Matrix], Matrix]


def summarise(photos: Sequence[Scores]) -> dict[str, Any]:
    """Each score over all photos, and under `intervals` its bounds."""
    return compare([photos])[0]


def compare(systems: Sequence[Sequence[Scores]]) -> list[dict[str, Any]]:
    """Summarises systems that were scored on the same photos, in the same order."""
    return bootstrap([_statistics(photos) for photos in systems], len(systems[0]))


def bootstrap(systems: Sequence[Mapping[str, Statistic]], photos: int) -> list[dict[str, Any]]:
    """Each system after the first also has its `difference` from it. All get the same resamples, which pairs them."""
    parts: list[dict[str, list[Matrix]]] = [{name: [] for name in system} for system in systems]
    for weights in _resamples(photos):
        for system, found in zip(systems, parts, strict=True):
            for name, statistic in system.items():
                found[name].append(statistic(weights))
    values = [{name: np.concatenate(chunks) for name, chunks in found.items()} for found in parts]

    summaries: list[dict[str, Any]] = []
    for resampled in values:
        estimates = _estimates(resampled)
        summary = {"photos": photos, **dict.fromkeys(resampled), **{name: e["mean"] for name, e in estimates.items()}}
        summary["intervals"] = {name: [e["low"], e["high"]] for name, e in estimates.items()}
        if summaries:
            summary["difference"] = _estimates(
                {name: resampled[name] - values[0][name] for name in resampled if name in values[0]}
            )
        summaries.append(summary)
    return summaries


def _resamples(photos: int) -> Iterator[Matrix]:
    """The photos as they are, and then the resamples, in parts that bound the memory."""
    yield np.ones((1, photos))
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        yield random.multinomial(photos, np.full(photos, 1 / photos), RESAMPLES_AT_ONCE).astype(float)


def _estimates(values: Mapping[str, Matrix]) -> dict[str, dict[str, Any]]:
    """Of the scores that are defined. The first value of each is that of the photos as they are."""
    bounds = {name: np.nanpercentile(row[1:], [2.5, 97.5]) for name, row in values.items() if not np.isnan(row[0])}
    return {
        name: {"mean": float(values[name][0]), "low": float(low), "high": float(high)}
        for name, (low, high) in bounds.items()
    }


def _statistics(photos: Sequence[Scores]) -> dict[str, Statistic]:
    names = dict.fromkeys(name for scores in photos for name in scores)
    return {name: _statistic([scores.get(name) for scores in photos]) for name in names}


def _statistic(values: Sequence[Any]) -> Statistic:
    if isinstance(values[0], BleuCounts):
        counts = np.array([value.counts for value in values], float)
        return lambda weights: 100 * bleu4(weights @ counts)
    parts = np.array([(0, 0) if v is None else v if isinstance(v, tuple) else (v, 1) for v in values], float)

    def ratio(weights: Matrix) -> Matrix:
        amount, out_of = (weights @ parts).T
        return amount / np.where(out_of > 0, out_of, np.nan)

    return ratio
