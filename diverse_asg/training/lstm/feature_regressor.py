"""Features for captions that have no photo: a ridge regression from their words, plus real photos' residuals.

The word vectors come from a text tower that was trained on pictures, so the map extends to words that no photo had.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRole

ROLES = (NodeRole.START, NodeRole.OBJECT, NodeRole.RELATION)
RIDGE = 2.0
RESIDUALS = 4096


class FeatureRegressor(nn.Module):
    word_vectors: Tensor
    maps: Tensor
    residuals: Tensor

    def __init__(self, word_vectors: Tensor, batches: Iterable[tuple[Tensor, Tensor, GraphBatch]]) -> None:
        """Fitted on `batches` of words, alignments and graphs of real photos."""
        super().__init__()
        self.register_buffer("word_vectors", word_vectors)
        samples = [(self._bags(*batch), batch[2]) for batch in batches]
        maps, residuals = [], []
        for role in ROLES:
            x = torch.cat([bags[graphs.role == role] for bags, graphs in samples])
            y = torch.cat([graphs.feature[graphs.role == role] for _, graphs in samples]).float()
            gram = (x.T @ x).cpu() + RIDGE * torch.eye(x.shape[1])  # MPS has no solver in torch 2.6
            maps.append(torch.linalg.solve(gram, (x.T @ y).cpu()).to(x.device))
            kept = torch.linspace(0, len(x) - 1, RESIDUALS).long()
            residuals.append(y[kept] - x[kept] @ maps[-1] if len(x) else y.new_zeros(RESIDUALS, y.shape[1]))
        self.register_buffer("maps", torch.stack(maps))
        self.register_buffer("residuals", torch.stack(residuals))

    def forward(self, words: Tensor, alignment: Tensor, graphs: GraphBatch, unseen: Tensor) -> Tensor:
        """Only the features of the `unseen` captions are meaningful."""
        predicted = self._predict(words[unseen], alignment[unseen], GraphBatch(*(part[unseen] for part in graphs)))
        return predicted.new_zeros(graphs.feature.shape).index_put_((unseen,), predicted)

    def _predict(self, words: Tensor, alignment: Tensor, graphs: GraphBatch) -> Tensor:
        bags = self._bags(words, alignment, graphs)
        draws = torch.randint(RESIDUALS, graphs.role.shape, device=words.device)
        setting = self.residuals[0][draws[:, :1]]  # what the caption leaves unsaid is common to all its regions
        features = bags[:, :1] @ self.maps[0] + setting
        features = features.repeat(1, bags.shape[1], 1)
        for index, role in enumerate(ROLES[1:], 1):
            at = graphs.role == role
            residuals = setting.expand_as(features)[at] + self.residuals[index][draws[at]]
            features[at] = bags[at] @ self.maps[index] + 0.7 * residuals
        of_owner = features.take_along_dim(graphs.source[..., None], dim=1)
        return torch.where((graphs.role == NodeRole.ATTRIBUTE)[..., None], of_owner, features)

    def _bags(self, words: Tensor, alignment: Tensor, graphs: GraphBatch) -> Tensor:
        """For each node: its own words, its attributes' or its ends' words, the caption's words, and a constant."""
        positions = torch.arange(graphs.role.shape[1], device=words.device)
        aligned = ((alignment[:, None] == positions[:, None]) & (alignment[:, None] > 0)).float()
        node_words = aligned @ self.word_vectors[words]
        near = graphs.pointing(NodeRole.ATTRIBUTE, graphs.source).mT
        near = (
            near + graphs.pointing(NodeRole.RELATION, graphs.source) + graphs.pointing(NodeRole.RELATION, graphs.target)
        )
        whole = (self.word_vectors[words] * (alignment > 0)[..., None]).sum(1, keepdim=True).expand_as(node_words)
        bags = [F.normalize(bag.float(), dim=-1) for bag in (node_words, near @ node_words, whole)]
        return F.pad(torch.cat(bags, dim=-1), (0, 1), value=3.0)
