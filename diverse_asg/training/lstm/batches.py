"""Draws the captioner's batches from a table of examples and the store's regions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from diverse_asg.decoders.lstm.network import SampledVocabulary
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRole, NodeTable
from diverse_asg.training.lstm.examples import MAX_NODES, MAX_WORDS, Examples, Origin
from diverse_asg.training.recipe import Mix
from diverse_asg.vision.scene import RegionTable

# A batch is padded to one of these lengths, and its captions have the same number of nodes.
LENGTHS = (7, 9, 11, 13, 15, 18, 22, MAX_WORDS)
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Batches:
    """A batch is words, alignment, which captions lack a photo, which lose their graph, then a `GraphBatch`."""

    def __init__(self, examples: Examples, regions: RegionTable, mix: Mix, graph: bool, nouns: int) -> None:
        self.examples, self.regions, self.mix, self.graph = examples, regions, mix, graph
        self.lengths = np.searchsorted(LENGTHS, np.count_nonzero(examples["words"], axis=1))
        roles = examples["nodes"]["role"]
        without_graph = np.maximum(
            examples["proposals"], (examples["proposals"] == 0) * (1 + (roles == NodeRole.OBJECT).sum(1))
        )
        sizes = np.count_nonzero(roles, axis=1) if graph else without_graph
        self.shapes = self.lengths * MAX_NODES + sizes - 1
        # For each noun, the regions that captions gave it: they lend labels, and boxes to captions without a photo.
        pictured = examples[(examples["proposals"] > 0) & (examples["origin"] == Origin.WHOLE)]
        rows = pictured["rows"][:, 1] + pictured["first_row"][:, None]
        named = (pictured["nouns"] >= 0) & (regions["label_scores"][:, 0] > 0)[rows]
        order = np.argsort(pictured["nouns"][named], kind="stable")
        self.donors = np.append(rows[named][order], 0)
        self.donor_counts = np.bincount(pictured["nouns"][named], minlength=nouns)
        self.first_donors = np.cumsum(self.donor_counts) - self.donor_counts

    def epoch(self, steps: int, size: int, random: Generator) -> list[Indices]:
        """Each example is drawn as often as its weight says, give or take one; a batch holds similar sizes."""
        order = random.permutation(len(self.examples))
        reach = np.cumsum(self._weights()[order])
        marks = (np.arange(steps * size) + random.random()) * reach[-1] / (steps * size)
        drawn = random.permutation(order[np.searchsorted(reach, marks)])
        return list(random.permutation(drawn[np.argsort(self.shapes[drawn], kind="stable")].reshape(steps, size)))

    def in_order(self, size: int) -> Iterator[Indices]:
        order = np.argsort(self.shapes, kind="stable")
        return (order[first : first + size] for first in range(0, len(order), size))

    def _weights(self) -> NDArray[np.float64]:
        source, origin = self.examples["source"], self.examples["origin"]
        counts = np.zeros((source.max() + 1, len(Origin)))
        np.add.at(counts, (source, origin), 1)
        shares = np.sqrt(counts[:, :1]) * [1, self.mix.cut, self.mix.turned] / counts.clip(1)
        unseen = 0 if self.mix.without_photos == "none" else self.mix.without_photos_weight
        return shares[source, origin] * np.where(self.examples["proposals"] > 0, 1, unseen)

    def make(self, indices: Indices, random: Generator, training: bool = True) -> tuple[Tensor, ...]:
        batch, count = self.examples[indices], len(indices)
        nodes, unseen = batch["nodes"].copy(), batch["proposals"] == 0
        by_detector = random.random(count) < self.mix.detector_boxes
        rows = batch["rows"][np.arange(count), by_detector.astype(int)] + batch["first_row"][:, None].astype(np.int64)
        if not self.graph:
            nodes, rows = _without_structure(batch, rows, unseen)

        width = int(np.count_nonzero(nodes["role"], axis=1).max())
        nodes, regions = nodes[:, :width], np.take(self.regions, rows[:, :width])
        # Without a graph a photo's nodes are its proposals, whose nouns we do not know.
        nouns = np.where(self.graph | unseen[:, None], batch["nouns"][:, :width], -1)
        self._lend(regions, nouns, nodes["role"] == NodeRole.OBJECT, unseen, random)
        if training:
            regions["label_scores"][random.random(nodes.shape) < self.mix.label_dropout] = 0
        _inherit(nodes, regions, unseen)

        length = LENGTHS[self.lengths[indices].max()]
        words, alignment = (batch[name][:, :length].astype(np.int64) for name in ("words", "alignment"))
        forgotten = training & (batch["origin"] == Origin.WHOLE) & (random.random(count) < self.mix.graph_dropout)
        return (*map(torch.from_numpy, (words, alignment, unseen, forgotten)), *GraphBatch.of(nodes, regions))

    def _lend(self, regions: RegionTable, nouns: Indices, objects: Mask, unseen: Mask, random: Generator) -> None:
        """An object that the detector never saw takes the labels, mistakes and all, of another with the same noun.

        Without a photo it takes that one's box too. A noun that no donor has becomes the best label of any donor.
        """
        unlabelled = (regions["label_scores"][..., 0] == 0) & (nouns >= 0)
        graph, node = np.nonzero(objects & (unseen[:, None] | unlabelled))
        noun, draw = nouns[graph, node], random.random(len(graph))
        counts = np.where(noun >= 0, self.donor_counts[noun], 0)
        places = np.where(counts > 0, self.first_donors[noun] + draw * counts, draw * len(self.donors))
        donors = self.donors[places.astype(int)]
        labels = self.regions["labels"][donors]
        labels[:, 0] = np.where((counts == 0) & (noun >= 0), noun, labels[:, 0])
        regions["labels"][graph, node], regions["label_scores"][graph, node] = (
            labels,
            self.regions["label_scores"][donors],
        )
        regions["box"][graph, node] = np.where(
            unseen[graph, None], self.regions["box"][donors], regions["box"][graph, node]
        )


def sample_vocabulary(words: Tensor, counts: NDArray[np.int64], size: int, random: Generator) -> SampledVocabulary:
    """Priority sampling: a weighted sum over the sample is an unbiased estimate of the sum over all words."""
    frequency = counts.astype(np.float64)
    frequency[words.numpy()] = np.inf
    size *= -(-3 * int(np.isinf(frequency).sum()) // (2 * size))  # a large batch must leave room for other words
    priorities = np.append(frequency / (1 - random.random(len(frequency))), 0)
    order = np.argsort(-priorities, kind="stable")[: size + 1]
    kept = np.sort(order[:-1])
    weights = np.maximum(1, priorities[order[-1]] / frequency[kept])
    return SampledVocabulary(torch.from_numpy(kept), torch.from_numpy(weights).float())


def _without_structure(batch: Examples, rows: Indices, unseen: Mask) -> tuple[NodeTable, Indices]:
    """A photo's proposals as the nodes; a caption without a photo has its objects stand in for them."""
    positions = np.arange(MAX_NODES)
    present = np.where(
        unseen[:, None], batch["nodes"]["role"] == NodeRole.OBJECT, positions < batch["proposals"][:, None]
    )
    nodes = np.zeros_like(batch["nodes"])
    nodes["role"] = np.where(positions == 0, NodeRole.START, present * NodeRole.OBJECT)
    return nodes, np.where(unseen[:, None], rows, batch["first_row"][:, None] + positions * present)


def _inherit(nodes: NodeTable, regions: RegionTable, unseen: Mask) -> None:
    """An attribute shares its object's box and labels; a borrowed relation spans its two ends."""
    graph, node = np.nonzero(nodes["role"] == NodeRole.ATTRIBUTE)
    for name in ("box", "labels", "label_scores"):
        regions[name][graph, node] = regions[name][graph, nodes["source"][graph, node]]
    graph, node = np.nonzero((nodes["role"] == NodeRole.RELATION) & unseen[:, None])
    subject, target = (regions["box"][graph, nodes[end][graph, node]] for end in ("source", "target"))
    regions["box"][graph, node] = np.hstack([np.minimum(subject, target)[:, :2], np.maximum(subject, target)[:, 2:]])
