"""Graph updating: after each word, the nodes record what has been said."""

from __future__ import annotations

from torch import Tensor, nn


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
