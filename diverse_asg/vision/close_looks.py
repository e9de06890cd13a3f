"""Close looks: the parts of a picture that a model is shown again, larger, after the whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import Box, area, as_boxes, intersection, union

MARGIN = 0.12  # of a box's size, on each side
MAX_AREA = 0.5  # of the picture; a larger look shows nothing that the whole does not
MAX_ASPECT = 2.0  # a look becomes a square, so it must not be far from one
SHARED_LOOKS, MIN_SHARED_SIDE = 3, 0.4  # how many looks a photo's sampled graphs share, and their least side
MIN_SHOWN = 0.85  # the share of a box that a look must hold
MAX_WHOLE_ASPECT = 2.2  # a picture that is taller or wider is looked at in parts, since a tower squeezes it to a square
MAX_PARTS, MIN_PART_PIXELS = 4, 32  # and their least side
OVERLAP = 0.1  # of a part, so that a word or a small thing on its edge is whole in the next


def look_around(boxes: Sequence[Box], min_side: float = 0.0) -> Box:
    corners = np.array(union(boxes))
    centre, size = (corners[:2] + corners[2:]) / 2, (corners[2:] - corners[:2]) * (1 + 2 * MARGIN)
    size = size.clip(max(min_side, size.max() / MAX_ASPECT), None).clip(None, 1)
    low = (centre - size / 2).clip(0, 1 - size)
    return union([*low, *(low + size)])


def is_close(look: Box) -> bool:
    return bool(area(as_boxes(look))[0] <= MAX_AREA)


def plan_looks(boxes: Sequence[Box], count: int, min_side: float) -> list[Box]:
    """Up to `count` looks that the boxes share. In their order, each box joins the look that it widens least."""
    groups: list[list[Box]] = []
    for box in (box for box in boxes if is_close(look_around([box]))):
        sizes = [float(area(as_boxes(look_around([*group, box], min_side)))[0]) for group in groups]
        before = [float(area(as_boxes(look_around(group, min_side)))[0]) for group in groups]
        nearest = min(range(len(groups)), key=lambda at: sizes[at] - before[at], default=None)
        has_room = len(groups) < count
        if nearest is not None and sizes[nearest] <= (max(before[nearest], MAX_AREA / 2) if has_room else MAX_AREA):
            groups[nearest].append(box)
        elif has_room:
            groups.append([box])
    return [look_around(group, min_side) for group in groups]


def choose_look(looks: Sequence[Box], boxes: Sequence[Box]) -> Box | None:
    """The closest look among those that show the most boxes. None if it leaves out a small box that comes first."""
    if not (looks and boxes):
        return None
    shown = intersection(as_boxes(looks), as_boxes(boxes)) >= MIN_SHOWN * area(as_boxes(boxes))
    counts = shown.sum(1) * (shown[:, 0] | (not is_close(look_around(boxes[:1]))))
    best = int((counts - area(as_boxes(looks))).argmax())
    return looks[best] if counts[best] else None


def parts_of(photo: Photo) -> list[Box]:
    """Nearly square looks that cover a tall or wide picture, from the top or the left. Usual shapes have none."""
    short, long = sorted(photo.image.size)
    if long <= MAX_WHOLE_ASPECT * short or short < MIN_PART_PIXELS:
        return []
    count = min(round(long / short), MAX_PARTS)
    length = max(short / long, 1 / (count - (count - 1) * OVERLAP))
    spans = [(start, min(start + length, 1.0)) for start in np.linspace(0, 1 - length, count).tolist()]
    return [(0.0, start, 1.0, end) if photo.image.height == long else (start, 0.0, end, 1.0) for start, end in spans]


def squared(photo: Photo, look: Box) -> Box:
    """The look, widened to a square of pixels as far as the picture allows."""
    corners, pixels = np.array(look), np.array(photo.image.size)
    size = (((corners[2:] - corners[:2]) * pixels).max() / pixels).clip(None, 1)
    low = ((corners[:2] + corners[2:] - size) / 2).clip(0, 1 - size)
    return union([*low, *(low + size)])


def cropped(photo: Photo, look: Box) -> Photo:
    width, height = photo.image.size
    left, top = min(int(look[0] * width), width - 1), min(int(look[1] * height), height - 1)
    right, bottom = max(round(look[2] * width), left + 1), max(round(look[3] * height), top + 1)
    return replace(photo, image=photo.image.crop((left, top, right, bottom)), canvas=None)
