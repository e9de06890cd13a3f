"""Arithmetic on boxes `[x1, y1, x2, y2]`. Inside the pipeline they are fractions of the picture, from 0 to 1.

torchvision has the same operations, and the tests compare with it, but it is too slow to import.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float32]
Box = tuple[float, float, float, float]
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)


def as_boxes(boxes: ArrayLike) -> Array:
    return np.asarray(boxes, np.float32).reshape(-1, 4)


def to_fractions(boxes: ArrayLike, width: float, height: float) -> Array:
    return (as_boxes(boxes) / np.array([width, height, width, height], np.float32)).clip(0, 1)


def to_pixels(box: ArrayLike, width: int, height: int) -> Box:
    """Rounded to hundredths, outwards if the box would otherwise have no area."""
    x1, y1, x2, y2 = (np.asarray(box, np.float64) * [width, height, width, height]).round(2).tolist()
    return (
        min(x1, width - 0.01),
        min(y1, height - 0.01),
        max(x2, min(x1 + 0.01, width)),
        max(y2, min(y1 + 0.01, height)),
    )


def area(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: Array, second: Array) -> Array:
    """(len(first), len(second)) areas."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (high - low).clip(0).prod(-1)


def iou(first: Array, second: Array) -> Array:
    shared = intersection(first, second)
    return shared / (area(first)[:, None] + area(second)[None] - shared).clip(1e-9)


def nesting(first: Array, second: Array) -> Array:
    """The share of each pair's smaller box that lies in the other."""
    return intersection(first, second) / np.minimum(area(first)[:, None], area(second)[None]).clip(1e-9)


def union(boxes: ArrayLike) -> Box:
    """The smallest box around all of them."""
    corners = as_boxes(boxes)
    (x1, y1), (x2, y2) = corners[:, :2].min(0).tolist(), corners[:, 2:].max(0).tolist()
    return x1, y1, x2, y2
