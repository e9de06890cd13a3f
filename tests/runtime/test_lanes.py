from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Barrier

import pytest
import torch

from diverse_asg.runtime.lanes import PREFETCH_PER_LANE, Lanes


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("cores", "lanes"), [(1, Lanes(1, 1)), (2, Lanes(2, 1)), (6, Lanes(3, 2)), (16, Lanes(4, 4))])
def test_the_cores_are_shared_out(threads, cores, lanes):
    threads(cores)
    assert Lanes.choose() == lanes
    assert Lanes.choose(1) == Lanes(1, cores)
    assert lanes.count + lanes.pool - 1 == cores == Lanes(1, cores).pool  # the callers, and the pool's own threads


@pytest.mark.parametrize(("cores", "count", "pool"), [(1, 1, 1), (2, 1, 2), (4, 1, 3), (16, 4, 13)])
def test_one_photo_gets_a_larger_pool_and_the_same_threads_of_pytorch(threads, cores, count, pool):
    threads(cores)
    alone = Lanes.choose().for_one_photo()
    assert (alone.count, alone.pool, alone.threads) == (count, pool, Lanes.choose().threads)


def test_items_are_worked_on_at_once_and_come_back_in_order():
    both = Barrier(2, timeout=30)
    assert [item for item, _ in Lanes(2, 1).map(lambda item: (item, both.wait()), range(10))] == list(range(10))


def test_work_always_gets_a_lanes_threads_and_the_caller_keeps_its_own(threads):
    threads(4)
    lanes = Lanes(2, 2)
    with lanes.one():
        assert torch.get_num_threads() == 2
    assert set(lanes.map(lambda _: torch.get_num_threads(), range(5))) == {2}
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 4


def test_an_endless_supply_is_read_only_a_little_ahead():
    supply = count()
    outcomes = Lanes(2, 1).map(abs, supply)
    assert [next(outcomes) for _ in range(20)] == list(range(20))
    outcomes.close()
    assert next(supply) <= 20 + 2 * PREFETCH_PER_LANE


def test_an_error_comes_at_its_place():
    outcomes = Lanes(2, 1).map(lambda item: 1 / item, [1, 0, 2])
    assert next(outcomes) == 1
    with pytest.raises(ZeroDivisionError):
        next(outcomes)
