from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from diverse_asg.photo import load_photo
from diverse_asg.vision.boxes import WHOLE
from diverse_asg.vision.close_looks import choose_look, cropped, is_close, look_around, plan_looks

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
