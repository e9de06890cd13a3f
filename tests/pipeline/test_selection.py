import numpy as np
import pytest

from diverse_asg.decoders.lstm.tuning import TUNING
from diverse_asg.pipeline.selection import Pool


@pytest.mark.parametrize(("diversity", "order"), [(0, [0, 1, 2]), (1, [0, 2, 1])])
def test_a_near_copy_of_the_best_waits_when_variety_is_wanted(diversity, order):
    likeness = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])
    pool = Pool({"consensus": np.array([0.3, 0.29, 0.2])}, likeness, TUNING)
    assert [at for at, _ in pool.select(5, diversity)] == order
