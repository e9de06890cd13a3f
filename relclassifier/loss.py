"""What the classifier learns from, and how it is scored."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from relclassifier.model import Predictions


class Targets(NamedTuple):
    """Shaped like `Predictions`."""

    links: Tensor  # from 0 to 1
    start: Tensor  # the share of the photo's captions that start from each box
    attributes: Tensor  # the share of them that give the box each number of attributes


def classifier_loss(predictions: Predictions, targets: Targets, pairs: Tensor) -> Tensor:
    """Summed over each photo's boxes and ordered pairs, averaged over the photos."""
    links = F.binary_cross_entropy_with_logits(predictions.links, targets.links, reduction="none") * pairs
    start = predictions.start.log_softmax(-1) * targets.start
    attributes = predictions.attributes.log_softmax(-1) * targets.attributes
    return (links.sum() - start.sum() - attributes.sum()) / len(pairs)


def average_precision(scores: Tensor, truth: Tensor) -> float:
    """The mean precision at each true pair, in order of score. Tied pairs count together."""
    _, groups, sizes = (-scores).unique(return_inverse=True, return_counts=True)
    hits = torch.zeros(len(sizes), dtype=torch.float64).index_add_(0, groups, truth.double())
    return float((hits * hits.cumsum(0) / sizes.cumsum(0)).sum() / hits.sum().clamp_min(1))
