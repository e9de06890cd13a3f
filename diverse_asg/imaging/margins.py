"""Finding a photo that was pasted on a blank banner or canvas."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

PixelBox = tuple[int, int, int, int]

MAX_AREA = 0.5  # of the canvas; narrower margins do no harm
MAX_FRAMED_AREA = 1 / 3  # with margins all round, since a box-shaped product fills more of its picture
MIN_SIDE = 32
MIN_ENTROPY = 4.5  # bits a pixel; logos, words and drawn signs have less
NOISE = 6  # grey levels
RINGING = 8  # pixels: JPEG blurs an edge over its block
MIN_FLAT = 0.9  # of the margins, within one level of the ground; a sky or a wall is less even
MIN_STRAIGHT = 0.5  # of each edge; along the rest, the photo may have the colour of the ground


def pasted_photo(image: Image.Image) -> PixelBox | None:
    """The box of a rectangular photo, if all else is blank and is most of the picture."""
    width, height = image.size
    borders = [(0, 0, 1, height), (0, 0, width, 1), (width - 1, 0, width, height), (0, height - 1, width, height)]
    lines = [np.asarray(image.crop(border).convert("L")) for border in borders]
    for ground in sorted({int(np.median(line)) for line in lines if np.ptp(line) <= NOISE}):
        if box := _on_ground(image.convert("L"), ground):
            return box
    return None


def _on_ground(grey: Image.Image, ground: int) -> PixelBox | None:
    distances = [abs(level - ground) for level in range(256)]
    outer = grey.point([distance > NOISE for distance in distances]).getbbox()
    if outer is None:
        return None
    left, top, right, bottom = outer
    has_margin = (left > 0, top > 0, right < grey.width, bottom < grey.height)
    area = (right - left) * (bottom - top) / (grey.width * grey.height)
    if min(right - left, bottom - top) < MIN_SIDE or area > (MAX_FRAMED_AREA if all(has_margin) else MAX_AREA):
        return None
    content = grey.crop(outer)
    margins = np.subtract(grey.histogram(), content.histogram())
    if content.entropy() < MIN_ENTROPY or margins[np.less_equal(distances, 1)].sum() < MIN_FLAT * margins.sum():
        return None

    ink = np.asarray(content.point(distances))
    insets = []
    for lines, is_inner in zip((ink.T, ink, ink.T[::-1], ink[::-1]), has_margin, strict=True):
        if (inset := _straight_edge(lines) if is_inner else 0) is None:
            return None
        insets.append(inset)
    corners = ink[np.ix_([insets[1] + 1, -insets[3] - 2], [insets[0] + 1, -insets[2] - 2])]
    if (corners > NOISE).sum() < 2:  # a phone or a tin has straight sides too
        return None
    return left + insets[0], top + insets[1], right - insets[2], bottom - insets[3]


def _straight_edge(lines: NDArray[np.uint8]) -> int | None:
    """At which of the first lines the photo begins, if it begins all at once. A level is a distance from the ground."""
    strip = np.pad(lines[: RINGING + 2].astype(int), ((2, 0), (0, 0)))
    edge = int(np.diff(strip[1:-1].mean(1)).argmax())
    outside, inside = strip[edge], strip[edge + 3]  # a line apart from it, since resizing softens an edge
    return edge if np.mean(inside > NOISE + 2 * outside) >= MIN_STRAIGHT else None
