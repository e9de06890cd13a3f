from concurrent.futures import ThreadPoolExecutor

import torch
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.models import kv_cache
from diverse_asg.models.kv_cache import KVBuffer, joined, tokens_of

LENGTHS = st.lists(st.integers(1, 5), min_size=1, max_size=4)


def block(tokens, layers=3):
    return torch.randn(layers, 2, tokens, 2, 4)


@given(LENGTHS, st.integers(0, 19), st.integers(1, 20))
def test_a_range_of_tokens_holds_no_others_in_memory(lengths, first, count):
    cache, first = tuple(map(block, lengths)), first % sum(lengths)
    part = tokens_of(cache, first, first + count)
    assert torch.equal(joined(part), joined(cache)[:, :, first : first + count])
    assert sum(one.untyped_storage().nbytes() for one in part) == joined(part).nbytes


def test_whole_blocks_are_shared():
    cache = block(2), block(3), block(4)
    assert tokens_of(cache, 1, 6)[1] is cache[1]


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=4), max_size=6))
def test_a_buffer_gives_each_cache_whatever_it_held_before(choices):
    first, buffer = block(2), KVBuffer()
    blocks = [block(1), block(1), block(2), block(2, layers=2), block(kv_cache.MIN_CAPACITY)]
    for chosen in choices:
        found = buffer.joined(cache := (first, *(blocks[at] for at in chosen)))
        assert torch.equal(found, joined(cache)) and found[-1, -1].is_contiguous()


def test_a_buffer_copies_only_new_blocks_and_is_each_threads_own():
    buffer, earlier, step = KVBuffer(), block(3), block(1)
    buffer.joined((earlier,))
    wanted = joined((earlier, step))
    earlier.zero_()
    with ThreadPoolExecutor(1) as thread:
        assert not thread.submit(buffer.joined, (earlier,)).result().any()
    assert torch.equal(buffer.joined((earlier, step)), wanted)
