"""Pictures that show nothing: dividers, spacers, plain colours and gradients. They are told by their pixels alone."""

from __future__ import annotations

import numpy as np
from numpy.polynomial.legendre import legvander2d
from PIL import Image

from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.colours import nearest_colour

SIDE = 256  # at most, of the copy that is examined; a far bird or a small word still shows
NOISE = 5  # levels of 255 that dithering and JPEG add
MAX_GRADIENT_STEP = 10  # levels from one pixel of that copy to the next; more is an edge
MAX_MISFIT, DEGREE = 0.05, 4  # of a gradient's range, from a polynomial of this degree
MIN_LINE_ASPECT, MAX_LINE_MISFIT = 20, 0.15


def decoration(photo: Photo) -> str | None:
    """What a decorative picture is, such as "a thin gray line". None for any other."""
    if photo.canvas:
        return None
    size = np.minimum(photo.image.size, SIDE).tolist()
    pixels = np.asarray(photo.image.resize(size, Image.Resampling.BOX), np.float32)
    is_thin = max(photo.image.size) >= MIN_LINE_ASPECT * min(photo.image.size)
    if np.ptp(pixels, axis=(0, 1)).max() <= NOISE:
        colour = nearest_colour(pixels[0, 0])
        return f"a thin {colour} line" if is_thin and colour != "white" else f"a plain {colour} background"
    if _is_gradient(pixels):
        flat = pixels.reshape(-1, 3)
        along = flat[:, np.ptp(flat, axis=0).argmax()]
        ends = sorted((along.argmin(), along.argmax()))
        colours = " and ".join(dict.fromkeys(nearest_colour(flat[end]) for end in ends))
        article = "an" if colours.startswith("orange") else "a"
        return f"a thin {colours} line" if is_thin else f"{article} {colours} gradient"
    return _line(photo.image, pixels, is_thin)


def _is_gradient(pixels: Array) -> bool:
    """Smooth, and either the same in every row or column, or as simple as a slanted or round gradient is."""
    if any(abs(np.diff(pixels, axis=axis)).max(initial=0) > MAX_GRADIENT_STEP for axis in (0, 1)):
        return False
    if any(np.ptp(pixels, axis=axis).max() <= NOISE for axis in (0, 1)):
        return True
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in pixels.shape[1::-1]))
    terms = np.column_stack([legvander2d(x.ravel(), y.ravel(), (DEGREE, DEGREE)), np.hypot(x, y).ravel()])
    flat = pixels.reshape(-1, 3)
    misfit = abs(terms @ np.linalg.lstsq(terms, flat, rcond=None)[0] - flat).max()
    return bool(misfit <= max(NOISE, MAX_MISFIT * np.ptp(flat, axis=0).max()))


def _line(image: Image.Image, pixels: Array, is_thin: bool) -> str | None:
    """A solid, dashed or fading line on a plain ground. Unlike a line of text, it has a single cross-section."""
    ground = max(pixels[0, 0], pixels[-1, -1], key=np.sum)
    ink = abs(pixels - ground).max(2)
    rows, columns = np.nonzero(ink > NOISE / 2)
    extent = (np.ptp(columns) + 1) / ink.shape[1] * image.width, (np.ptp(rows) + 1) / ink.shape[0] * image.height
    if not is_thin and max(extent) < MIN_LINE_ASPECT * min(extent):
        return None
    # At full size, since the copy blurs small text to a line.
    full = np.asarray(image, np.float32)
    full = full if extent[0] > extent[1] else full.swapaxes(0, 1)
    inked = full[abs(full - ground).max((1, 2)) > NOISE / 2]
    strengths = np.linalg.svd((inked - ground).swapaxes(0, 1).reshape(full.shape[1], -1), compute_uv=False)
    if np.linalg.norm(strengths[1:]) > MAX_LINE_MISFIT * strengths[0]:
        return None
    flat = inked.reshape(-1, 3)
    return f"a thin {nearest_colour(flat[abs(flat - ground).sum(1).argmax()])} line"
