"""Is box i the subject of a relationship with box j? And how likely does a caption start from box i?

Boxes see each other through self-attention, and then every ordered pair is scored. They are (..., boxes, 4): x1, y1,
x2, y2 as fractions of the picture.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BOX_FEATURES = 9
PAIR_FEATURES = 13
MAX_ATTRIBUTES = 3
HEADS = 4


def box_features(boxes: Tensor) -> Tensor:
    size = boxes[..., 2:] - boxes[..., :2]
    return torch.cat(
        [4 * boxes - 2, 4 * size - 2, (size + 0.02).log() + 1, 4 * size.prod(-1, keepdim=True) - 1], dim=-1
    )


def pair_features(boxes: Tensor) -> Tensor:
    """(..., subject, object, PAIR_FEATURES): offsets, size ratios, gaps and overlaps."""
    subject, target = torch.broadcast_tensors(boxes[..., :, None, :], boxes[..., None, :, :])
    subject_size, target_size = ((box[..., 2:] - box[..., :2]).clamp_min(1e-3) for box in (subject, target))
    offsets = target - subject
    relative = ((offsets[..., :2] + offsets[..., 2:]) / (2 * subject_size)).asinh()
    reach = torch.minimum(subject[..., 2:], target[..., 2:]) - torch.maximum(subject[..., :2], target[..., :2])
    shared, a, b = (size.prod(-1, keepdim=True) for size in (reach.clamp_min(0), subject_size, target_size))
    overlaps = [2 * shared / a, 2 * shared / b, 2 * shared / (a + b - shared)]
    return torch.cat([2 * offsets, relative, (target_size / subject_size).log(), 4 * reach, *overlaps], dim=-1)


@dataclass(frozen=True)
class ClassifierConfig:
    feature_width: int
    nouns: int
    width: int = 128
    dropout: float = 0.2
    appearance: bool = True  # false: geometry alone, the baseline


class Boxes(NamedTuple):
    """Every tensor is (photos, boxes, ...)."""

    box: Tensor
    feature: Tensor  # unit vectors
    labels: Tensor
    label_scores: Tensor
    present: Tensor  # false on padding
    proposed: Tensor  # 1 for a detector's box, which may go unmentioned; 0 for one that a caption is known to name

    @property
    def pairs(self) -> Tensor:
        """(photos, subject, object): true for two different boxes that are present."""
        same = torch.eye(self.present.shape[1], dtype=torch.bool, device=self.present.device)
        return self.present[:, :, None] & self.present[:, None] & ~same


class Predictions(NamedTuple):
    """Logits."""

    links: Tensor  # (photos, subject, object)
    start: Tensor  # (photos, boxes), for a softmax over the boxes
    attributes: Tensor  # (photos, boxes, 0..MAX_ATTRIBUTES)


class RelationClassifier(nn.Module):
    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.place = nn.Linear(BOX_FEATURES + 1, width)
        if config.appearance:
            self.feature = nn.Linear(config.feature_width, width)
            self.labels, self.confidence = nn.Embedding(config.nouns, width), nn.Linear(1, width)
            nn.init.normal_(self.labels.weight, std=0.05)
        self.dropout = nn.Dropout(config.dropout)
        self.context = nn.TransformerEncoderLayer(width, HEADS, 2 * width, config.dropout, "gelu", batch_first=True)
        self.ends, self.between = nn.Linear(width, 4 * width), nn.Linear(PAIR_FEATURES, width)
        self.link = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.per_box = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 2 + MAX_ATTRIBUTES))

    def forward(self, boxes: Boxes) -> Predictions:
        x = self.place(torch.cat([box_features(boxes.box), 2 * boxes.proposed[..., None] - 1], dim=-1))
        if self.config.appearance:
            scores = boxes.label_scores.float()
            labels = (F.normalize(scores**2, p=1, dim=-1)[..., None] * self.labels(boxes.labels.long())).sum(-2)
            feature = self.feature(self.dropout(boxes.feature.float() * self.config.feature_width**0.5))
            x = x + feature + 4 * self.dropout(labels) + self.confidence(4 * scores[..., :1].sqrt() - 1)
        x = self.context(x, src_key_padding_mask=~boxes.present)
        subject, target, subject_factor, target_factor = self.ends(x).chunk(4, dim=-1)
        pairs = subject[:, :, None] + target[:, None] + subject_factor[:, :, None] * target_factor[:, None]
        links = self.link(pairs + self.between(pair_features(boxes.box)))[..., 0].float()
        per_box = self.per_box(x).float()
        return Predictions(links, per_box[..., 0].masked_fill(~boxes.present, -1e4), per_box[..., 1:])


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
