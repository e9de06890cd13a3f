from itertools import permutations
from typing import NamedTuple

import numpy as np
import pytest
import torch

from diverse_asg.decoders.lexicon import SPECIALS, Lexicon
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.network import Asg2Caption
from diverse_asg.decoders.lstm.nodes import GraphBatch, lay_out
from diverse_asg.vision.detector import BackboneId
from diverse_asg.vision.scene import region_dtype

NOUNS = ("dog", "cat", "bear", "plane", "table", "grass", "hat", "ball")
SHAPES = [([0], []), ([1, 0], [(0, 1)]), ([2, 0, 1], [(0, 1), (1, 2)]), ([0, 0, 3], [(1, 0)])]


@pytest.fixture(scope="session")
def lexicon():
    words = (*SPECIALS, "a", "the", "and", "with", "on", "is", "white", "big", "runs", *NOUNS)
    backbone = BackboneId("tiny", "0")
    return Lexicon(backbone, backbone, dict.fromkeys(NOUNS, 1), np.ones((len(NOUNS), 4)), words, frozenset(NOUNS))


@pytest.fixture(scope="session")
def make_model(lexicon):
    def make(seed=0, **switches):
        torch.manual_seed(seed)
        return Asg2Caption(ModelConfig(**{"width": 32, **switches}), lexicon, 12).eval()

    return make


def with_regions(counts, links, random):
    nodes = lay_out(counts, links)
    regions = np.zeros(len(nodes), region_dtype(12))
    regions["box"] = np.sort(random.random((len(nodes), 2, 2)), axis=1).reshape(-1, 4)
    regions["feature"] = random.normal(size=(len(nodes), 12))
    regions["labels"] = random.integers(len(NOUNS), size=regions["labels"].shape)
    regions["label_scores"] = random.random(regions["labels"].shape)
    return nodes, regions


@pytest.fixture(scope="session")
def graphs():
    """Laid out, with random regions: one object, a triple, a chain, and a graph in two pieces."""
    random = np.random.default_rng(0)
    return [with_regions(counts, links, random) for counts, links in SHAPES]


@pytest.fixture(scope="session")
def batch(graphs):
    return GraphBatch.pad(graphs)


class Sketch(NamedTuple):
    """A graph as the paper draws it, for the tests that write its equations with loops. Node 0 is the start symbol."""

    size: int
    first: int  # the object that the start symbol leads to
    attributes: list  # (object, attribute, its position among the object's)
    relations: list  # (subject, relation, object)

    @classmethod
    def of(cls, counts, links):
        owners = [(1 + at, position) for at, count in enumerate(counts) for position in range(count)]
        attributes = [(owner, node, position) for node, (owner, position) in enumerate(owners, 1 + len(counts))]
        relations = [(1 + a, node, 1 + b) for node, (a, b) in enumerate(links, 1 + len(counts) + len(owners))]
        sources = [at for at in range(len(counts)) if all(at != target for _, target in links)]
        return cls(1 + len(counts) + len(owners) + len(links), 1 + min(sources, default=0), attributes, relations)

    def neighbours(self, i):
        """The nodes that send to `i`, under each of the six types of edge."""
        forward = [
            [(owner, attribute) for owner, attribute, _ in self.attributes],
            [(subject, relation) for subject, relation, _ in self.relations],
            [(relation, target) for _, relation, target in self.relations],
        ]
        inverse = [[(b, a) for a, b in edges] for edges in forward]
        return [[sender for sender, receiver in edges if receiver == i] for edges in forward + inverse]

    def move(self, alpha):
        """M_f times alpha: each node takes the mean of the nodes that lead to it in the flow graph."""
        edges = [(0, self.first)]
        for owner, attribute, _ in self.attributes:
            edges += [(owner, attribute), (attribute, owner)]
        for subject, relation, target in self.relations:
            edges += [(subject, relation), (relation, target)]
        edges += [(i, i) for i in range(self.size) if all(sender != i for sender, _ in edges)]
        moved = torch.zeros(self.size)
        for sender, receiver in edges:
            moved[receiver] += alpha[sender] / sum(other == receiver for _, other in edges)
        return moved


@pytest.fixture(scope="session")
def sketched():
    """A padded batch and its sketches: two random graphs, and one whose only object has many attributes."""
    random, shapes = np.random.default_rng(1), [([8], [])]
    for objects, relations in ((4, 2), (3, 4)):
        links = random.permutation(list(permutations(range(objects), 2)))[:relations]
        shapes.append((random.integers(3, size=objects).tolist(), list(map(tuple, links.tolist()))))
    return GraphBatch.pad([with_regions(*shape, random) for shape in shapes]), [Sketch.of(*shape) for shape in shapes]


@pytest.fixture(scope="session")
def scramble():
    """Seeds torch, and gives a module random weights: a term whose weight starts at 0 or 1 could hide a mistake."""

    def run(module):
        torch.manual_seed(0)
        for parameter in module.requires_grad_(False).parameters():
            parameter.normal_(std=0.4)
        return module.eval()

    return run
