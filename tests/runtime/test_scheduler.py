from _thread import interrupt_main
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from signal import SIGINT, default_int_handler, signal
from threading import Barrier, Event, Lock, Timer

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.runtime.scheduler import PREFETCH_PER_WORKER, Scheduler, batched, wait_for


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("cores", "scheduler"), [(1, Scheduler(1, 1)), (2, Scheduler(2, 1)), (6, Scheduler(3, 2)), (16, Scheduler(4, 4))]
)
def test_the_cores_are_shared_out(threads, cores, scheduler):
    threads(cores)
    assert Scheduler.choose() == scheduler
    assert Scheduler.choose(1) == Scheduler(1, cores)
    assert (
        scheduler.workers + scheduler.onnx_threads - 1 == cores == Scheduler(1, cores).onnx_threads
    )  # the callers, and the pool's own threads


@pytest.mark.parametrize(("cores", "workers", "pool"), [(1, 1, 1), (2, 1, 2), (4, 1, 3), (16, 4, 13)])
def test_one_photo_gets_a_larger_pool_and_the_same_threads_of_pytorch(threads, cores, workers, pool):
    threads(cores)
    alone = Scheduler.choose().for_one_photo()
    assert (alone.workers, alone.onnx_threads, alone.threads) == (workers, pool, Scheduler.choose().threads)


def test_items_are_worked_on_at_once_and_come_back_in_order():
    both = Barrier(2, timeout=30)
    assert [item for item, _ in Scheduler(2, 1).map(lambda item: (item, both.wait()), range(10))] == list(range(10))


def test_work_always_gets_a_workers_threads_and_the_caller_keeps_its_own(threads):
    threads(4)
    scheduler = Scheduler(2, 2)
    with scheduler.as_worker():
        assert torch.get_num_threads() == 2
    assert set(scheduler.map(lambda _: torch.get_num_threads(), range(5))) == {2}
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 4


def test_an_endless_supply_is_read_only_a_little_ahead():
    supply = count()
    outcomes = Scheduler(2, 1).map(abs, supply)
    assert [next(outcomes) for _ in range(20)] == list(range(20))
    outcomes.close()
    assert next(supply) <= 20 + 2 * PREFETCH_PER_WORKER


def test_an_error_comes_at_its_place():
    outcomes = Scheduler(2, 1).map(lambda item: 1 / item, [1, 0, 2])
    assert next(outcomes) == 1
    with pytest.raises(ZeroDivisionError):
        next(outcomes)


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

    assert list(Scheduler(1, 1, 3).map(work, range(9))) == list(range(10, 19))


def test_an_error_ends_all_waiting_and_what_was_finished_comes_first():
    never, begun, found = Future(), Barrier(3), []

    def work(item):
        begun.wait(20)
        return wait_for([never]) if item == 0 else 1 / 0 if item == 1 else "finished"

    with pytest.raises(ZeroDivisionError):
        found.extend(Scheduler(3, 1, 0).map(work, range(3), "gap"))
    assert found == ["gap", "gap", "finished"] and never.cancelled()


def test_a_caller_that_leaves_does_not_wait_for_answers():
    never, waits = Future(), Event()

    def work(item):
        return waits.set() or wait_for([never]) if item else waits.wait(20)

    results = Scheduler(2, 1, 1).map(work, range(2))
    assert next(results)
    results.close()
    assert never.cancelled()


@pytest.mark.parametrize("wait", [wait_for, lambda futures: list(Scheduler(1, 1, 1).map(wait_for, [futures]))])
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


@given(st.lists(st.integers(0, 6), max_size=8), st.integers(1, 3))
def test_each_item_gets_its_own_outputs_and_one_batch_runs_at_a_time(lengths, workers):
    running = Lock()

    def negated(inputs):
        assert running.acquire(blocking=False)
        Event().wait(0.001)
        running.release()
        return [-one for one in inputs]

    def doubled(inputs):
        return [-2 * one for one in negated(inputs)]

    def work(at):
        return [batched(doubled if step % 2 else negated, [at] * step) for step in range(lengths[at])]

    assert list(Scheduler(workers, 1, 2).map(work, range(len(lengths)))) == [
        [[2 * at if step % 2 else -at] * step for step in range(length)] for at, length in enumerate(lengths)
    ]


def test_a_batch_waits_for_every_item_that_is_left():
    sizes, begun = [], Barrier(3, timeout=30)

    def forward(inputs):
        sizes.append(len(inputs))
        return inputs

    def work(length):
        begun.wait()
        return [batched(forward, [step]) for step in range(length)]

    assert list(Scheduler(3, 1).map(work, [4, 1, 2])) == [[[0], [1], [2], [3]], [[0]], [[0], [1]]]
    assert sizes == [3, 2, 1, 1]


@pytest.mark.parametrize("failing", ["item", "batch"])
def test_a_failure_is_raised_and_leaves_nobody_waiting_for_a_batch(failing):
    def inverted(inputs):
        return [1 / one for one in inputs]

    def work(item):
        return inverted([item]) if failing == "item" and not item else batched(inverted, [item])

    with pytest.raises(ZeroDivisionError):
        list(Scheduler(1, 1, 2).map(work, [1, 0, 2]))
