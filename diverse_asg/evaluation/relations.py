"""The relationship classifier's average precision on ordered pairs. A pair is true if any reference links it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.training.relations import box_set, collate
from relclassifier import RelationClassifier, average_precision


@torch.inference_mode()
def evaluate_relations(
    classifier: RelationClassifier, store: Store, records: Sequence[Record]
) -> Iterator[dict[str, Any]]:
    """One row for the boxes that people drew and named, and one for the detector's proposals."""
    for name, proposed in (("mentioned", False), ("proposed", True)):
        sets = [found for record in records if (found := box_set(record, proposed))]
        scores, truths = [], []
        for first in range(0, len(sets), 256):
            boxes, targets = collate(sets[first : first + 256], store.regions)
            scores.append(classifier(boxes).links[boxes.pairs])
            truths.append(targets.links[boxes.pairs] > 0)
        if sets:
            truth = torch.cat(truths)
            precision = average_precision(torch.cat(scores), truth)
            yield {"boxes": name, "pairs": len(truth), "ap": precision, "chance": float(truth.float().mean())}
