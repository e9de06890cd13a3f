"""From regions to node embeddings: ASG2Caption's role-aware graph encoder, and IANR's information-augmented one."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRole

ATTRIBUTE_POSITIONS = 6  # later attributes of one object share the last
EDGE_TYPES = 6


class RegionEmbedding(nn.Module):
    """Turns each node's region into v_i: its feature, its place in the picture and its soft labels.

    The papers' v_i is the feature alone. `labels = false` leaves out the labels, but every recipe has the place.
    """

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
        named = (graphs.role == NodeRole.OBJECT) | (graphs.role == NodeRole.ATTRIBUTE)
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
    place = torch.cat([4 * graphs.box - 2, 4 * size - 2, (size + 0.02).log() + 1], dim=-1)
    subject, target = (place.take_along_dim(at[..., None], dim=1) for at in (graphs.source, graphs.target))
    return torch.cat([place, (target - subject) * (graphs.role == NodeRole.RELATION)[..., None]], dim=-1)


class MemoryAugmentedAttention(nn.Module):
    """IANR eq. 1: self-attention whose keys and values include learned slots."""

    def __init__(self, width: int, slots: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 3 * width)
        self.memory = nn.Parameter(torch.randn(2, 1, slots, width) * width**-0.5)

    def forward(self, nodes: Tensor, present: Tensor) -> Tensor:
        query, key, value = self.project(nodes).chunk(3, dim=-1)
        slot_keys, slot_values = self.memory.expand(-1, len(nodes), -1, -1)
        scores = query @ torch.cat([key, slot_keys], dim=1).mT * query.shape[-1] ** -0.5
        visible = F.pad(present, (0, slot_keys.shape[1]), value=True)
        return scores.masked_fill(~visible[:, None], -torch.inf).softmax(-1) @ torch.cat([value, slot_values], dim=1)


class RelationalDiscriminator(nn.Module):
    """IANR eqs. 2 to 4: a sentinel decides how much of the mix of a node and its prior to keep."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(2 * width, 2 * width)
        # Ours: a product of sigmoids barely varies at first, and a short training would not recover from that.
        self.norm = nn.LayerNorm(width)

    def forward(self, nodes: Tensor, augmented: Tensor) -> Tensor:
        sentinel, mixed = self.project(torch.cat([augmented, nodes], dim=-1)).sigmoid().chunk(2, dim=-1)
        return self.norm(mixed * sentinel)


class RoleEmbedding(nn.Module):
    """ASG2Caption eq. 1 and IANR eq. 5. Ours are the start symbol's role and a mark on the object that it leads to."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.role = nn.Parameter(1 + 0.5 * torch.randn(len(NodeRole), width))
        self.position = nn.Parameter(0.3 * torch.randn(ATTRIBUTE_POSITIONS, width))
        self.first = nn.Parameter(0.3 * torch.randn(width))

    def forward(self, nodes: Tensor, graphs: GraphBatch) -> Tensor:
        position = F.embedding(graphs.order.clamp_max(ATTRIBUTE_POSITIONS - 1), self.position)
        role = F.embedding(graphs.role, self.role) + position * (graphs.role == NodeRole.ATTRIBUTE)[..., None]
        return nodes * role + self.first * graphs.pointing(NodeRole.START, graphs.source)[:, 0, :, None]


class GraphConvolution(nn.Module):
    """MR-GCN (ASG2Caption eq. 2) or, `weighted`, MR-WGCN (IANR eqs. 6 and 7).

    IANR prints 1 / w_ij, which has no bound as the sigmoid nears 0. We multiply by w_ij, which its text calls
    the edge's weight, and divide the product in eq. 7 by the root of the width.
    """

    def __init__(self, width: int, weighted: bool) -> None:
        super().__init__()
        self.project = nn.Linear((1 + EDGE_TYPES) * width, width)
        nn.init.normal_(self.project.weight, std=width**-0.5)  # few of a node's edge types are ever present
        self.affinity = nn.Linear(width, 2 * width) if weighted else None

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        if self.affinity is None:
            weights = edges / edges.sum(-1, keepdim=True).clamp_min(1)
        else:
            receiver, sender = self.affinity(nodes).chunk(2, dim=-1)
            weights = edges * (receiver @ sender.mT * nodes.shape[-1] ** -0.5).sigmoid()[:, None]
        return (self._edge_by_edge(nodes, weights) if nodes.is_cpu else self._at_once(nodes, weights)).relu()

    def _at_once(self, nodes: Tensor, weights: Tensor) -> Tensor:
        """One dense product, which suits a GPU."""
        messages = (weights.transpose(1, 2).flatten(1, 2) @ nodes).reshape(*nodes.shape[:2], -1)
        return self.project(torch.cat([nodes, messages], dim=-1))

    def _edge_by_edge(self, nodes: Tensor, weights: Tensor) -> Tensor:
        """The same sum in a third of the arithmetic: a node has one edge on average, not one of each type."""
        kind, graph, receiver, sender = weights.transpose(0, 1).nonzero(as_tuple=True)
        flat, first = nodes.flatten(0, 1), graph * nodes.shape[1]
        sent = flat.index_select(0, first + sender) * weights[graph, kind, receiver, sender, None]
        self_loop, *by_type = self.project.weight.chunk(1 + EDGE_TYPES, dim=1)
        messages = map(F.linear, sent.split(kind.bincount(minlength=EDGE_TYPES).tolist()), by_type)
        return (
            F.linear(flat, self_loop, self.project.bias)
            .index_add(0, first + receiver, torch.cat([*messages]))
            .view_as(nodes)
        )


class GraphEncoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, layers = config.width, 0 if config.convolution == "none" else config.convolution_layers
        self.memory = MemoryAugmentedAttention(width, config.memory_slots) if config.memory_slots else None
        self.discriminator = RelationalDiscriminator(width) if config.discriminator else None
        self.role = RoleEmbedding(width) if config.role else None
        self.layers = nn.ModuleList(GraphConvolution(width, config.convolution == "mr-wgcn") for _ in range(layers))
        self.norm, self.fuse = nn.LayerNorm(width), nn.Linear(2 * width, width)

    def forward(self, nodes: Tensor, graphs: GraphBatch) -> tuple[Tensor, Tensor]:
        """The node embeddings X (graphs, nodes, width) and the global embedding g (graphs, width).

        Ours are the final norm, and adding the memory's output to the nodes where there is no discriminator.
        """
        present, picture = graphs.role != NodeRole.PADDING, nodes[:, 0]
        if self.memory is not None:
            augmented = self.memory(nodes, present)
            nodes = nodes + augmented if self.discriminator is None else self.discriminator(nodes, augmented)
        if self.role is not None:
            nodes = self.role(nodes, graphs)
        edges = graphs.edges()
        for layer in self.layers:
            nodes = layer(nodes, edges)
        nodes = self.norm(nodes) * present[..., None]
        mean = nodes.sum(1) / present.sum(1, keepdim=True)
        return nodes, self.fuse(torch.cat([mean, picture], dim=-1))
