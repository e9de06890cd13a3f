"""Turns each node's region into v_i: its feature, its place in the picture and its soft labels.

The papers' v_i is the feature alone. `labels = false` leaves out the labels, but every recipe has the place.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.nodes import GraphBatch, Role


class RegionEmbedding(nn.Module):
    feature_mean: Tensor
    feature_scale: Tensor
    noun_words: Tensor

    def __init__(self, config: ModelConfig, lexicon: Lexicon, feature_width: int) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(feature_width))
        self.register_buffer("feature_scale", torch.ones(feature_width))
        names = [noun.split() for noun in lexicon.nouns]
        words = torch.tensor([lexicon.encode([name[0], name[-1]]) for name in names])
        self.register_buffer("noun_words", words, persistent=False)
        self.feature, self.geometry = nn.Linear(feature_width, config.width), nn.Linear(16, config.width)
        self.labels = nn.Linear(2 * config.width + 1, config.width) if config.labels else None
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, graphs: GraphBatch, word_table: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes, and each one's likeliest labels as a mix of word embeddings; both (graphs, nodes, width)."""
        nodes = self.feature(self.dropout((graphs.feature.float() - self.feature_mean) * self.feature_scale))
        nodes = nodes + self.geometry(_geometry(graphs))
        if self.labels is None:
            return F.gelu(nodes), torch.zeros_like(nodes)
        # A union box overlaps detections by chance, so only objects and their attributes have labels.
        named = (graphs.role == Role.OBJECT) | (graphs.role == Role.ATTRIBUTE)
        scores = graphs.label_scores.float() * named[..., None]
        best = scores.amax(-1, keepdim=True)
        relative = scores / best.clamp_min(1e-6)
        mixes = F.normalize(torch.stack([relative**6, relative], dim=-2), p=1, dim=-1)
        words = F.embedding(self.noun_words[graphs.labels.long()], word_table).mean(-2)
        labels = (mixes @ words).float() * word_table.shape[1] ** 0.5
        nodes = nodes + self.labels(torch.cat([labels.flatten(-2), 8 * best.sqrt()], dim=-1))
        return F.gelu(nodes), labels[..., 0, :]


def _geometry(graphs: GraphBatch) -> Tensor:
    """A node's box and, for a relation, where its object lies from its subject."""
    size = graphs.box[..., 2:] - graphs.box[..., :2]
    own = torch.cat([4 * graphs.box - 2, 4 * size - 2, (size + 0.02).log() + 1], dim=-1)
    subject, target = (own.take_along_dim(at[..., None], dim=1) for at in (graphs.source, graphs.target))
    return torch.cat([own, (target - subject) * (graphs.role == Role.RELATION)[..., None]], dim=-1)
