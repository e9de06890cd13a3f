"""The classifier: boxes see each other through self-attention, then every ordered pair is scored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relclassifier.geometry import BOX_FEATURES, PAIR_FEATURES, box_features, pair_features

MAX_ATTRIBUTES = 3
HEADS = 4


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
