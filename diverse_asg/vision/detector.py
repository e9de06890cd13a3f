"""The detector's protocol, and what the pipeline makes of any detector's boxes: soft labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import Array, iou
from diverse_asg.vision.regions import LABELS_PER_REGION

MAX_PROPOSALS = 10
MAX_GROUPS = 2


@dataclass(frozen=True)
class Detections:
    boxes: Array  # (boxes, 4), fractions of the picture; they may overlap
    scores: Array  # (boxes, nouns), from 0 to 1, in the order of `Lexicon.nouns`
    ask: Callable[[Array], Array] | None = None  # the boxes' scores for any of the detector's text embeddings


class Detector(Protocol):
    def detect(self, photos: Sequence[Photo]) -> list[Detections]: ...


def soft_labels(detections: Detections, boxes: Array) -> tuple[NDArray[np.int64], Array]:
    """For any box, the best nouns of the detections that it overlaps: ids and scores, (boxes, LABELS_PER_REGION)."""
    labels = np.zeros((len(boxes), LABELS_PER_REGION), np.int64)
    scores = np.zeros(labels.shape, np.float32)
    for row, overlaps in enumerate(iou(boxes, detections.boxes) ** 2):
        near = overlaps > 0.1 * overlaps.max(initial=0)
        if near.any():
            evidence = (overlaps[near, None] * detections.scores[near]).max(0)
            count = min(LABELS_PER_REGION, len(evidence))
            best = np.argpartition(-evidence, count - 1)[:count]
            best = best[np.argsort(-evidence[best], kind="stable")]
            labels[row, :count], scores[row, :count] = best, evidence[best]
    return labels, scores
