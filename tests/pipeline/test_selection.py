import numpy as np
import pytest

from diverse_asg.decoders.lstm.decoder import TUNING
from diverse_asg.pipeline.grammar import slips
from diverse_asg.pipeline.selection import Pool
from diverse_asg.text import tokenize


@pytest.mark.parametrize(
    ("caption", "count"),
    [
        ("a boy in blue shorts", 0),
        ("a pair of glasses on a table", 0),
        ("a boy in a blue shorts", 1),
        ("a cat on it's side", 1),
        ("grass in a grassy field", 1),
        ("a man with his arms raised", 0),
        ("a man with his arms", 1),
        ("a boat on a large body of water", 0),
        ("a boat on a large body", 1),
    ],
)
def test_slips(caption, count):
    assert slips(tokenize(caption), TUNING.slips) == count


@pytest.mark.parametrize(("diversity", "order"), [(0, [0, 1, 2]), (1, [0, 2, 1])])
def test_a_near_copy_of_the_best_waits_when_variety_is_wanted(diversity, order):
    likeness = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])
    pool = Pool({"consensus": np.array([0.3, 0.29, 0.2])}, likeness, TUNING)
    assert [at for at, _ in pool.select(5, diversity)] == order
