from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from diverse_asg.photo import load_photo
from diverse_asg.vision.boxes import WHOLE
from diverse_asg.vision.close_looks import choose_look, cropped, is_close, look_around, parts_of, plan_looks, squared

EDGES = st.lists(st.integers(0, 1000), min_size=2, max_size=2, unique=True).map(sorted)
BOXES = st.tuples(EDGES, EDGES).map(lambda e: (e[0][0] / 1000, e[1][0] / 1000, e[0][1] / 1000, e[1][1] / 1000))
CUP, SPOON, LAMP = (0.1, 0.7, 0.2, 0.8), (0.2, 0.75, 0.3, 0.85), (0.8, 0, 0.95, 0.3)


@given(BOXES, st.floats(0, 0.5))
def test_a_look_holds_its_box_and_lies_in_the_picture(box, side):
    look = look_around([box], side)
    assert all(-1e-6 <= look[at] <= box[at] + 1e-6 and box[at + 2] - 1e-6 <= look[at + 2] <= 1 + 1e-6 for at in (0, 1))
    assert min(cropped(load_photo(Image.new("RGB", (16, 16))), look).image.size) >= 1


@given(st.lists(BOXES, min_size=1, max_size=12), st.integers(1, 3))
def test_the_first_small_box_always_gets_a_look_and_there_are_only_a_few(boxes, count):
    looks, small = plan_looks(boxes, count, 0.0), [box for box in boxes if is_close(look_around([box]))]
    assert len(looks) <= count
    assert all(map(is_close, looks))
    assert (choose_look(looks, small[:1]) is None) == (not small)


def test_neighbours_share_a_look_and_a_graph_gets_that_of_its_subject():
    table, near = looks = plan_looks([WHOLE, CUP, SPOON, LAMP], 3, 0.4)
    assert [choose_look(looks, boxes) for boxes in ([CUP, SPOON], [LAMP, CUP], [WHOLE, CUP])] == [table, near, table]
    assert choose_look(looks, [WHOLE]) is choose_look(looks, [(0.5, 0.4, 0.6, 0.5), CUP]) is None


@pytest.mark.parametrize("size", [(1, 1), (640, 480), (1000, 460), (1200, 12)])
def test_usual_shapes_and_dividers_have_no_parts(size):
    assert parts_of(load_photo(Image.new("RGB", size))) == []


@pytest.mark.parametrize(("size", "count"), [((920, 400), 2), ((400, 1040), 3), ((1200, 400), 3), ((300, 1400), 4)])
def test_the_parts_of_a_tall_or_wide_picture_overlap_and_are_nearly_square(size, count):
    photo, axis = load_photo(Image.new("RGB", size)), int(size[1] > size[0])
    parts = parts_of(photo)
    assert (len(parts), parts[0][:2], parts[-1][2:]) == (count, (0, 0), pytest.approx((1, 1)))
    assert all(first[axis] < second[axis] < first[axis + 2] for first, second in pairwise(parts))
    assert all(max(sides) < 1.3 * min(sides) for sides in (cropped(photo, part).image.size for part in parts))


def test_a_look_at_a_panorama_is_widened_to_square_pixels():
    look = squared(load_photo(Image.new("RGB", (1000, 200))), (0.9, 0.8, 1, 0.9))
    assert look == pytest.approx((0.9, 0.5, 1, 1))
