"""The relationship classifier's average precision on ordered pairs. A pair is true if any reference links it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from diverse_asg.data.store import Store
from diverse_asg.decoders.checkpoint import choose_model
from diverse_asg.errors import InputError
from diverse_asg.evaluation.summary import bootstrap
from diverse_asg.metrics.cider import Matrix
from diverse_asg.pipeline.full_graph import load_classifier
from diverse_asg.training.relations import BoxSet, box_set, collate
from relclassifier import RelationClassifier

VARIANTS = "AP is over all ordered pairs of boxes, and a pair is true if any reference links it"
PHOTOS_AT_ONCE = 256
BOXES = {"mentioned": False, "proposed": True}  # those that people drew and named, and the detector's


@dataclass(frozen=True)
class Ranking:
    """All pairs, the likeliest first."""

    photos: NDArray[np.intp]  # each pair's
    truth: NDArray[np.bool_]
    thresholds: NDArray[np.intp]  # the last pair of each score, since tied pairs count together

    @classmethod
    def of(cls, scores: NDArray[np.floating], truth: NDArray[np.bool_], photos: NDArray[np.intp]) -> Ranking:
        order = np.argsort(-scores)
        return cls(photos[order], truth[order], np.flatnonzero(np.diff(scores[order], append=-np.inf)))

    def curve(self, weights: Matrix | None = None) -> tuple[Matrix, Matrix]:
        """Precision and recall at each threshold. `weights` says how often each photo counts."""
        counts = np.ones(len(self.photos)) if weights is None else weights[self.photos]
        hits, taken = np.cumsum(counts * self.truth)[self.thresholds], np.cumsum(counts)[self.thresholds]
        return hits / taken.clip(1), hits / (hits[-1] or np.nan)

    def average_precision(self, resamples: Matrix) -> Matrix:
        curves = map(self.curve, resamples)
        return np.array([(precision * np.diff(recall, prepend=0)).sum() for precision, recall in curves])


def load_fitting_classifier(model: Path | None, store: Store) -> RelationClassifier:
    """The store's words may differ from the model's, since a classifier reads only regions."""
    return load_classifier(choose_model(model).classifier_folder, store.lexicon)


def evaluate_relations(
    classifiers: Mapping[str, RelationClassifier], store: Store, split: str, limit: int | None
) -> dict[str, list[tuple[dict[str, Any], Ranking]]]:
    """Under a title for each source and kind of boxes: each classifier's row, and the ranking that it scores."""
    groups = defaultdict(list)
    for (source, records), (boxes, proposed) in product(store.photos(split, limit).items(), BOXES.items()):
        if not (sets := [found for record in records if (found := box_set(record, proposed))]):
            continue
        rankings = [_rank(classifier, store, sets) for classifier in classifiers.values()]
        summaries = bootstrap([{"ap": ranking.average_precision} for ranking in rankings], len(sets))
        for (model, classifier), ranking, summary in zip(classifiers.items(), rankings, summaries, strict=True):
            features = "regions and geometry" if classifier.config.appearance else "geometry only"
            row = {"model": model, "features": features, "source": source, "boxes": boxes, **summary}
            row |= {"pairs": len(ranking.truth), "chance": float(ranking.truth.mean())}
            groups[f"{source}: {boxes} boxes of {len(sets)} {split} photos"].append((row, ranking))
    if not groups:
        raise InputError(f"{store.folder}: no photo of the {split} split has two boxes")
    return groups


@torch.inference_mode()
def _rank(classifier: RelationClassifier, store: Store, sets: Sequence[BoxSet]) -> Ranking:
    parts = []
    for first in range(0, len(sets), PHOTOS_AT_ONCE):
        boxes, targets = collate(sets[first : first + PHOTOS_AT_ONCE], store.regions)
        pairs = boxes.pairs
        parts.append((classifier(boxes).links[pairs], targets.links[pairs] > 0, first + pairs.nonzero()[:, 0]))
    return Ranking.of(*(torch.cat(column).numpy() for column in zip(*parts, strict=True)))
