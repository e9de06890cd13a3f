"""The detector's protocol, and what the pipeline makes of any detector's boxes: proposals and soft labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import WHOLE, Array, area, as_boxes, intersection, iou, union
from diverse_asg.vision.regions import LABELS_PER_REGION

MAX_PROPOSALS = 10
MAX_GROUPS = 2
MIN_CONFIDENCE = 0.02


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


def propose(detections: Detections) -> tuple[Array, Array]:
    """Boxes and confidences of the regions worth a node: the whole picture first, then objects, then groups of them.

    This goes by the detector alone. The pipeline uses `Survey`, which also asks SigLIP.
    """
    boxes = detections.boxes
    confidence, noun = detections.scores.max(1), detections.scores.argmax(1)
    rank = confidence * area(boxes) ** 0.2
    inside = intersection(boxes, boxes) / area(boxes)[:, None].clip(1e-9)
    same_noun = noun[:, None] == noun
    # A box within another of the same noun is a part of that object: it would give "a plane with a plane".
    doubles = (iou(boxes, boxes) > 0.6) | (same_noun & (inside > 0.85))
    kept: list[int] = []
    for index in np.argsort(-rank, kind="stable"):
        if confidence[index] >= MIN_CONFIDENCE and len(kept) < MAX_PROPOSALS and not doubles[index, kept].any():
            kept.append(index)

    proposals, confidences = [WHOLE, *boxes[kept]], [1.0, *confidence[kept]]
    profiles = detections.scores[kept] / np.linalg.norm(detections.scores[kept], axis=1, keepdims=True)
    for leader, likeness in zip(kept, profiles @ profiles.T, strict=True):
        members = np.array(kept)[(likeness > 0.6) & (rank[kept] > 0.4 * rank[leader])]
        group = as_boxes(union(boxes[members]))
        if len(proposals) <= len(kept) + MAX_GROUPS and iou(group, as_boxes(proposals[1:])).max() < 0.8:
            proposals.append(group[0])
            confidences.append(confidence[members].mean())
    return as_boxes(proposals), np.array(confidences, np.float32)
