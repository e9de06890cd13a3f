"""Graph-based attention, and graph updating, by which the nodes record what each word has said.

Queries are (graphs, beams, width), nodes (graphs, beams, nodes, width). An equation that names no paper is
ASG2Caption's.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from diverse_asg.decoders.lstm.config import ModelConfig


class ContentAttention(nn.Module):
    """ASG2Caption eq. 6."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key, self.query = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.score = nn.Parameter(torch.randn(width) * width**-0.5)

    def keys(self, nodes: Tensor) -> Tensor:
        return self.key(nodes)

    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        return _tanh_scores(keys + self.query(query)[:, :, None], self.score)


class SemanticContentAttention(nn.Module):
    """IANR eqs. 9 and 10."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.score = nn.Parameter(torch.randn(width) * width**-0.5)

    def keys(self, nodes: Tensor) -> Tensor:
        return nodes

    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        return _tanh_scores(keys + (self.query(query) * query + query)[:, :, None], self.score)


def _tanh_scores(summed: Tensor, score: Tensor) -> Tensor:
    """`tanh(summed) @ score`. tanh(x) is 2 sigmoid(2x) - 1, which a CPU computes several times faster in fp32."""
    if summed.dtype != torch.float32:
        return summed.tanh_() @ score.to(summed.dtype)
    return summed.mul_(2).sigmoid_() @ (2 * score) - score.sum()


class FlowGates(nn.Module):
    """ASG2Caption eqs. 8 and 10: how far to move along the graph, and how much to trust content instead."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.steps, self.trust = nn.Linear(2 * width, 2 * width), nn.Linear(width, 3), nn.Linear(width, 1)

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor]:
        for_steps, for_trust = self.hidden(state).relu().chunk(2, dim=-1)
        return self.steps(for_steps).float().softmax(-1), self.trust(for_trust).float().sigmoid()


class StructureGates(nn.Module):
    """The same two gates in IANR's graph structure attention, eqs. 13 and 15. As printed, `trust` is at least 0.5."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.steps, self.trust = nn.Linear(2 * width, 4 * width), nn.Linear(width, 3), nn.Linear(width, 1)

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c, d = self.hidden(state).chunk(4, dim=-1)
        return self.steps(a * b).float().relu().softmax(-1), self.trust(c * d).float().relu().sigmoid()


class GraphAttention(nn.Module):
    """Eqs. 7, 9 and 11, or IANR's 11, 14 and 16. With neither content nor flow, attention is even over the nodes."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.content: ContentAttention | SemanticContentAttention | None = None
        self.gates: FlowGates | StructureGates | None = None
        if config.content != "none":
            self.content = (ContentAttention if config.content == "asg" else SemanticContentAttention)(config.width)
        if config.flow != "none":
            self.gates = (FlowGates if config.flow == "asg" else StructureGates)(config.width)

    def keys(self, nodes: Tensor) -> Tensor:
        return nodes if self.content is None else self.content.keys(nodes)

    def forward(
        self, query: Tensor, keys: Tensor, mask: Tensor, flows: Tensor, attention: Tensor, context: Tensor
    ) -> Tensor:
        """Alpha, (graphs, beams, nodes), from the last step's `attention` and `context`.

        `mask` is 0 on nodes and minus infinity on padding; `flows` holds M_f to the powers 0, 1 and 2.
        """
        scores = torch.zeros_like(attention) if self.content is None else self.content(query, keys)
        by_content = (scores + mask).softmax(-1)  # eq. 7
        if self.gates is None:
            return by_content
        steps, trust = self.gates(torch.cat([query, context], dim=-1))
        moved = (flows[:, None] * attention[:, :, None, None]).sum(-1)  # (graphs, beams, 3, nodes)
        by_flow = (steps[..., None] * moved).sum(2)  # eq. 9
        # Ours: the rows of M_f sum to 1 but its columns do not, so a move changes the total.
        by_flow = by_flow / by_flow.sum(-1, keepdim=True).clamp_min(1e-6)
        return torch.lerp(by_flow, by_content, trust)  # eq. 11


class SentinelUpdate(nn.Module):
    """ASG2Caption eqs. 12 to 16. A layer over [h; x] is split in two, so that h is projected once and not per node."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sentinel = nn.Linear(width, 1)
        self.from_state, self.from_node = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width, bias=False)

    def forward(self, nodes: Tensor, language: Tensor, attention: Tensor, context: Tensor) -> Tensor:
        intensity = (self.sentinel(language).sigmoid() * attention)[..., None].to(nodes.dtype)
        erase, add = (self.from_node(nodes) + self.from_state(language)[:, :, None]).chunk(2, dim=-1)
        return nodes.addcmul(intensity, add.relu().addcmul(nodes, erase.sigmoid(), value=-1))


class GatedUpdate(nn.Module):
    """IANR eqs. 24 to 27. It starts out as nearly no change, since it rewrites every node at every word."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_language, self.from_context, self.sentinel = (nn.Linear(width, width) for _ in range(3))
        self.from_sentinel, self.from_node = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        self.keep, self.add = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        nn.init.constant_(self.keep.bias, 4.0)
        nn.init.zeros_(self.add.weight)

    def forward(self, nodes: Tensor, language: Tensor, attention: Tensor, context: Tensor) -> Tensor:
        sentinel = self.sentinel(self.from_language(language) * self.from_context(context))
        for_keep, for_add = (self.from_sentinel(sentinel)[:, :, None] * self.from_node(nodes)).chunk(2, dim=-1)
        return nodes * self.keep(for_keep).sigmoid() + self.add(for_add)
