from _thread import interrupt_main
from concurrent.futures import Future
from signal import SIGINT, default_int_handler, signal
from threading import Barrier, Event, Lock, Timer

import pytest

from diverse_asg.runtime.waiting import WaitingLanes, wait_for


def test_items_wait_together_and_compute_in_turn():
    answer, computing, all_asked = Future(), Lock(), []

    def work(item):
        assert computing.acquire(blocking=False)
        all_asked.append(item)
        if len(all_asked) == 4:
            Timer(0.01, answer.set_result, [10]).start()
        computing.release()
        [tens] = wait_for([answer])
        assert computing.acquire(blocking=False)
        Event().wait(0.005)
        computing.release()
        return tens + item

    assert list(WaitingLanes(1, 1, 3).map(work, range(9))) == list(range(10, 19))


def test_an_error_ends_all_waiting_and_what_was_finished_comes_first():
    never, begun, found = Future(), Barrier(3), []

    def work(item):
        begun.wait(20)
        return wait_for([never]) if item == 0 else 1 / 0 if item == 1 else "finished"

    with pytest.raises(ZeroDivisionError):
        found.extend(WaitingLanes(3, 1, 0).map(work, range(3), "gap"))
    assert found == ["gap", "gap", "finished"] and never.cancelled()


def test_a_caller_that_leaves_does_not_wait_for_answers():
    never, waits = Future(), Event()

    def work(item):
        return waits.set() or wait_for([never]) if item else waits.wait(20)

    results = WaitingLanes(2, 1, 1).map(work, range(2))
    assert next(results)
    results.close()
    assert never.cancelled()


@pytest.mark.parametrize("wait", [wait_for, lambda futures: list(WaitingLanes(1, 1, 1).map(wait_for, [futures]))])
def test_ctrl_c_ends_a_wait_though_it_wakes_no_lock(wait):
    """`interrupt_main` only sets a flag, as Ctrl-C does on Windows."""
    signal(SIGINT, default_int_handler)  # a background job ignores it
    answer = Future()
    late = Timer(20, answer.set_result, ["late"])
    with pytest.raises(KeyboardInterrupt):
        late.start()
        Timer(0.3, interrupt_main).start()
        wait([answer])
    late.cancel()
    assert answer.cancelled()
