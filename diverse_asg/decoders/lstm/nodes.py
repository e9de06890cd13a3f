"""Graphs as padded tensors. Node 0 is the flow graph's start symbol, and carries the whole picture."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from diverse_asg.decoders.protocol import Node, node_order
from diverse_asg.graph import start_index
from diverse_asg.vision.scene import RegionTable


class NodeRole(IntEnum):
    PADDING = 0
    START = 1
    OBJECT = 2
    ATTRIBUTE = 3
    RELATION = 4


# `source` is an attribute's object, a relation's subject, and the object that the start symbol leads to.
# `target` is a relation's object. `order` counts the attributes of one object.
NODE = np.dtype([("role", "i1"), ("source", "i1"), ("target", "i1"), ("order", "i1")])
NodeRow = tuple[int, int, int, int]
NodeTable = NDArray[np.void]


def lay_out(attribute_counts: Sequence[int], links: Sequence[tuple[int, int]]) -> list[NodeRow]:
    """In `node_order`, where the picture's node is the start symbol."""

    def row(node: Node) -> NodeRow:
        if node.role == "picture":
            return NodeRole.START, 1 + start_index(len(attribute_counts), links) if attribute_counts else 0, 0, 0
        if node.role == "object":
            return NodeRole.OBJECT, 0, 0, 0
        if node.role == "attribute":
            return NodeRole.ATTRIBUTE, 1 + node.objects[0], 0, node.number
        return NodeRole.RELATION, 1 + node.objects[0], 1 + node.objects[1], 0

    return [row(node) for node in node_order(attribute_counts, links)]


class GraphBatch(NamedTuple):
    """Every tensor is (graphs, nodes, ...)."""

    role: Tensor
    source: Tensor
    target: Tensor
    order: Tensor
    box: Tensor
    feature: Tensor
    labels: Tensor
    label_scores: Tensor

    @classmethod
    def of(cls, nodes: NodeTable, regions: RegionTable) -> GraphBatch:
        structure = (nodes[name].astype(np.int64) for name in ("role", "source", "target", "order"))
        described = (regions[name].copy() for name in ("box", "feature", "labels", "label_scores"))
        return cls(*map(torch.from_numpy, (*structure, *described)))

    @classmethod
    def pad(cls, graphs: Sequence[tuple[list[NodeRow], RegionTable]]) -> GraphBatch:
        shape = len(graphs), max(len(nodes) for nodes, _ in graphs)
        nodes, regions = np.zeros(shape, NODE), np.zeros(shape, graphs[0][1].dtype)
        for row, (laid_out, described) in enumerate(graphs):
            nodes[row, : len(laid_out)], regions[row, : len(laid_out)] = laid_out, described
        return cls.of(nodes, regions)

    def to(self, device: torch.device) -> GraphBatch:
        return GraphBatch(*(tensor.to(device) for tensor in self))

    def pointing(self, role: NodeRole, at: Tensor) -> Tensor:
        """(graphs, nodes, nodes): 1 where node i has this role and `at[i]` is j."""
        positions = torch.arange(at.shape[1], device=at.device)
        return ((at[..., None] == positions) & (self.role == role)[..., None]).float()

    def edges(self) -> Tensor:
        """(graphs, 6, receiver, sender): object to attribute, subject to relation, relation to object, and back."""
        forward = [
            self.pointing(NodeRole.ATTRIBUTE, self.source),
            self.pointing(NodeRole.RELATION, self.source),
            self.pointing(NodeRole.RELATION, self.target).mT,
        ]
        return torch.stack([*forward, *(edge.mT for edge in forward)], dim=1)

    def flow(self) -> Tensor:
        """M_f, (graphs, receiver, sender): attributes link both ways, dead ends loop, rows sum to 1 or 0."""
        edges = self.edges()[:, :4].sum(1) + self.pointing(NodeRole.START, self.source).mT
        edges = edges + torch.diag_embed((edges.sum(1) == 0).float())
        return edges / edges.sum(2, keepdim=True).clamp_min(1)
