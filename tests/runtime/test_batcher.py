from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.runtime.batcher import Batcher


@given(st.lists(st.integers(0, 6), max_size=5))
def test_each_round_serves_every_job_that_is_left_and_gives_each_its_own_answer(lengths):
    sizes = []
    batcher = Batcher(lambda questions: sizes.append(len(questions)) or [-question for question in questions])

    def job(number, length):
        return [batcher.ask(10 * number + step) for step in range(length)]

    found = batcher.run([partial(job, *pair) for pair in enumerate(lengths)])
    assert found == [[-10 * number - step for step in range(length)] for number, length in enumerate(lengths)]
    assert sizes == [sum(length > step for length in lengths) for step in range(max(lengths, default=0))]


@pytest.mark.parametrize("failing", ["job", "batch"])
def test_a_failure_is_raised_and_leaves_nobody_waiting(failing):
    batcher = Batcher(lambda questions: [1 / question for question in questions])
    fail = (lambda: 1 / 0) if failing == "job" else partial(batcher.ask, 0)
    with pytest.raises(ZeroDivisionError):
        batcher.run([partial(batcher.ask, 1), fail, partial(batcher.ask, 2)])
