"""Scores over the object, attribute and relation tuples of parsed captions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

Tuples = set[tuple[str, ...]]  # (object,), (object, attribute) and (subject, relation, object)


def tuple_f_score(found: Tuples, wanted: Tuples) -> float:
    """SPICE's formula with exact matching and no synonyms, so not SPICE."""
    return 2 * len(found & wanted) / (len(found) + len(wanted)) if found or wanted else 1.0


def graph_structure(outputs: Sequence[Tuples], references: Sequence[Tuples]) -> dict[str, float]:
    """G, Go, Ga and Gr: the mean absolute difference in the count of all tuples, and of each kind."""

    def counts(captions: Sequence[Tuples]) -> np.ndarray:
        return np.array([[sum(len(entry) == size for entry in tuples) for size in (1, 2, 3)] for tuples in captions])

    differences = counts(outputs) - counts(references)
    kinds = dict(zip(("g_o", "g_a", "g_r"), np.abs(differences).mean(0).tolist(), strict=True))
    return {"g": float(np.abs(differences.sum(1)).mean()), **kinds}
