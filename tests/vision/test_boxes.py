"""Our box arithmetic, with torchvision's as the oracle."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from diverse_asg.vision.boxes import area, as_boxes, intersection, iou, nesting, to_fractions, union

ops = pytest.importorskip("torchvision").ops


def random_boxes(count, seed):
    corners = np.random.default_rng(seed).random((count, 2, 2), np.float32)
    return np.sort(corners, axis=1).reshape(count, 4)


FIRST = random_boxes(40, seed=0)
SECOND = np.concatenate([random_boxes(30, seed=1), FIRST[:2]])  # two pairs are the same box


def test_area():
    assert_allclose(area(FIRST), ops.box_area(torch.from_numpy(FIRST)).numpy(), atol=1e-6)


def test_iou():
    expected = ops.box_iou(torch.from_numpy(FIRST), torch.from_numpy(SECOND))
    assert_allclose(iou(FIRST, SECOND), expected.numpy(), atol=1e-5)


def test_intersection():
    """torchvision has no public intersection, but IoU = I / (A + B - I) gives it."""
    first, second = torch.from_numpy(FIRST), torch.from_numpy(SECOND)
    overlap, both = ops.box_iou(first, second), ops.box_area(first)[:, None] + ops.box_area(second)
    assert_allclose(intersection(FIRST, SECOND), (overlap * both / (1 + overlap)).numpy(), atol=1e-5)


def test_nesting_is_a_share_of_the_smaller_box():
    inside, half_in, around, apart = [0, 0, 1, 1], [3, 0, 5, 2], [0, 0, 9, 9], [5, 5, 6, 6]
    assert nesting(as_boxes([0, 0, 4, 4]), as_boxes([inside, half_in, around, apart])).tolist() == [[1, 0.5, 1, 0]]


def test_fractions_are_clipped_to_the_picture():
    width, height = 640, 480
    pixels = FIRST * 1000 - 200  # they cross every edge
    expected = ops.clip_boxes_to_image(torch.from_numpy(pixels), (height, width)).numpy()
    assert_allclose(to_fractions(pixels, width, height) * [width, height, width, height], expected, atol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_union_is_the_box_around_the_painted_boxes(count):
    boxes, mask = (random_boxes(count, seed=count) * 100).astype(int), torch.zeros(1, 100, 100)
    for x1, y1, x2, y2 in boxes.tolist():
        mask[0, y1 : y2 + 1, x1 : x2 + 1] = 1  # `masks_to_boxes` gives the last pixel, not the one after it
    assert list(union(boxes)) == ops.masks_to_boxes(mask)[0].tolist()
