"""The area under the ROC curve."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


def auc(scores: ArrayLike, truths: ArrayLike) -> float:
    """The chance that a true case scores above a false one; a tie counts half."""
    values, is_true = np.asarray(scores), np.asarray(truths, bool)
    false = np.sort(values[~is_true])
    below = sum(np.searchsorted(false, values[is_true], side).sum() for side in ("left", "right"))
    return float(below / (2 * is_true.sum() * len(false)))
