import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.evaluation.summary import compare, summarise


def photos(values):
    return [{"score": value} for value in values]


def test_summary_pools_ratios_and_skips_what_is_undefined():
    summary = summarise([{"ratio": (1, 1), "some": None, "none": None}, {"ratio": (0, 3), "some": 2.0}])
    assert (summary["ratio"], summary["some"], summary["intervals"]["ratio"]) == (0.25, 2, [0, 1])
    assert (summary["none"], "none" in summary["intervals"]) == (None, False)


@given(st.lists(st.integers(0, 100), min_size=1, max_size=9))
def test_a_constant_gain_has_no_spread_however_the_photos_differ(values):
    _, second = compare([photos(values), photos(value + 1 for value in values)])
    assert second["difference"]["score"] == pytest.approx({"mean": 1, "low": 1, "high": 1})


def test_the_interval_is_that_of_the_paired_standard_error():
    first, gain = np.random.default_rng(1).normal(scale=[[50], [5]], size=(2, 400))
    difference = compare([photos(first), photos(first + gain)])[1]["difference"]["score"]
    assert difference["mean"] == pytest.approx(gain.mean())
    assert difference["high"] - difference["low"] == pytest.approx(2 * 1.96 * gain.std() / 20, rel=0.1)
