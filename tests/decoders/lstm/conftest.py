import numpy as np
import pytest
import torch

from diverse_asg.decoders.lexicon import SPECIALS, Lexicon
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.network import Asg2Caption
from diverse_asg.decoders.lstm.nodes import GraphBatch, lay_out
from diverse_asg.vision.nouns import BackboneId
from diverse_asg.vision.regions import region_dtype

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


@pytest.fixture(scope="session")
def graphs():
    """Laid out, with random regions: one object, a triple, a chain, and a graph in two pieces."""
    random, laid_out = np.random.default_rng(0), []
    for counts, links in SHAPES:
        nodes = lay_out(counts, links)
        regions = np.zeros(len(nodes), region_dtype(12))
        regions["box"] = np.sort(random.random((len(nodes), 2, 2)), axis=1).reshape(-1, 4)
        regions["feature"] = random.normal(size=(len(nodes), 12))
        regions["labels"] = random.integers(len(NOUNS), size=regions["labels"].shape)
        regions["label_scores"] = random.random(regions["labels"].shape)
        laid_out.append((nodes, regions))
    return laid_out


@pytest.fixture(scope="session")
def batch(graphs):
    return GraphBatch.pad(graphs)
