"""From the language LSTM to a score for every word.

The papers have a free matrix W_p. Ours is a projection followed by the table of input embeddings.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.decoders.lstm.config import ModelConfig

SIMILARITY_THRESHOLD = 0.2


class WordHead(nn.Module):
    """ASG2Caption eq. 5 or, with `fusion_constraint`, IANR eqs. 19 to 22.

    A gate adds the attended nodes' labels, so that a noun can be said although training rarely showed it.
    """

    def __init__(self, config: ModelConfig, words: int) -> None:
        super().__init__()
        width = config.width
        self.project, self.words = nn.Linear(width, width), nn.Linear(width, words)
        nn.init.normal_(self.words.weight, std=width**-0.5)
        self.label_gate = nn.Linear(width, 1) if config.labels else None
        self.second = nn.Linear(width, words) if config.fusion_constraint else None
        if self.second is not None:
            nn.init.ones_(self.second.bias)  # the product starts out as the first factor

    def forward(self, language: Tensor, labels: Tensor, among: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The logits of all words, or of those `among`; with the fusion constraint, also the similarity loss."""
        hidden = self.project(language)
        if self.label_gate is not None:
            hidden = torch.addcmul(hidden, self.label_gate(language).sigmoid(), labels, value=0.5)
        first = _scores(self.words, hidden, among)
        if self.second is None:
            return first, None
        second = _scores(self.second, language, among)
        return first * second, (
            F.cosine_similarity(first.float(), second.float(), dim=-1) - SIMILARITY_THRESHOLD
        ).relu()


def _scores(layer: nn.Linear, x: Tensor, among: Tensor | None) -> Tensor:
    return layer(x) if among is None else F.linear(x, layer.weight.index_select(0, among), layer.bias[among])
