from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.runtime.team import Team


@given(st.lists(st.integers(0, 6), max_size=5))
def test_each_round_serves_every_job_that_is_left_and_gives_each_its_own_answer(lengths):
    sizes = []
    team = Team(lambda questions: sizes.append(len(questions)) or [-question for question in questions])

    def job(number, length):
        return [team.ask(10 * number + step) for step in range(length)]

    found = team.run([partial(job, *pair) for pair in enumerate(lengths)])
    assert found == [[-10 * number - step for step in range(length)] for number, length in enumerate(lengths)]
    assert sizes == [sum(length > step for length in lengths) for step in range(max(lengths, default=0))]


@pytest.mark.parametrize("failing", ["job", "batch"])
def test_a_failure_is_raised_and_leaves_nobody_waiting(failing):
    team = Team(lambda questions: [1 / question for question in questions])
    fail = (lambda: 1 / 0) if failing == "job" else partial(team.ask, 0)
    with pytest.raises(ZeroDivisionError):
        team.run([partial(team.ask, 1), fail, partial(team.ask, 2)])
