"""The detector's protocol, the nouns that it looks for, and the soft labels that any detector's boxes give."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import Array, iou

MAX_PROPOSALS = 10
MAX_GROUPS = 2
LABELS_PER_REGION = 6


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


@dataclass(frozen=True)
class BackboneId:
    name: str
    revision: str


@dataclass(frozen=True, eq=False)
class DetectorLexicon:
    encoder: BackboneId
    detector: BackboneId
    nouns: dict[str, int]  # what the detector looks for, and how often training captions name it
    queries: Array  # (nouns, width): the detector's text embedding of each

    @property
    def revisions(self) -> list[str]:
        return [self.encoder.revision, self.detector.revision]

    @cached_property
    def noun_ids(self) -> dict[str, int]:
        return {noun: index for index, noun in enumerate(self.nouns)}

    @cached_property
    def noun_weights(self) -> Array:
        """Leans the detector toward what people mention: without it, faces and hands outrank their owners."""
        counts = np.array(list(self.nouns.values()), np.float32)
        return (counts / counts.max()) ** np.float32(0.15)

    @cached_property
    def noun_fingerprint(self) -> str:
        """Of all that a region's features and labels depend on."""
        return digest(self.encoder.revision, self.detector.revision, tuple(self.nouns))

    def find_noun(self, name: str) -> int | None:
        """The id of a noun such as `tennis racket` or, failing that, of its last word."""
        words = name.split()
        return self.noun_ids.get(" ".join(words[-2:]), self.noun_ids.get(words[-1]))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
