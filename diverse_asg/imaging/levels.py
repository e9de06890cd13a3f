"""Pictures of more than eight bits a channel, scaled to the levels that they use.

A file's own tags may state its white level, which tells a dark 16-bit photo from 12 bits kept in 16.
"""

from __future__ import annotations

import math
import os
import re
import sys
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, PpmImagePlugin, TiffImagePlugin

from diverse_asg.imaging.header import open_picture

WHITE = 2**16 - 1
_PNG_SIGNATURE_BYTES = 8
FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
OUTLIERS = 0.001  # the share of pixels, such as a sensor's hot ones, that may lie beyond each end of the scale
SAMPLE_SIDE = 512
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")


def stated_whites(image: Image.Image, file: BinaryIO | None = None) -> tuple[int, ...]:
    """The levels that may be white, lowest first; none if the file does not say. Ask before it is loaded."""
    if file and image.format == "PNG" and (bits := _significant_bits(file)):
        return 2**bits - 1, WHITE  # PNG wants them moved to the top of the 16, but not every camera does that
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        tags = image.tag_v2
        if tags.get(ExifTags.Base.BitsPerSample) == (12,):
            return (2**12 - 1,)
        for tag in (ExifTags.Base.MaxSampleValue, ExifTags.Base.SMaxSampleValue):
            # Some programs write the brightest pixel there, which says nothing of the scale.
            if stated := [2**bits - 1 for bits in range(9, 17) if 2**bits - 1 in np.ravel(tags.get(tag, ())).tolist()]:
                return (stated[-1],)
    if isinstance(image, PpmImagePlugin.PpmImageFile) and any(tile.codec_name == "ppm" for tile in image.tile):
        return (WHITE,)  # its header names a lower white, and Pillow scales from that
    is_for_viewing = image.info.get("icc_profile") or "srgb" in image.info or image.info.get("gamma", 1) != 1
    return (WHITE,) if is_for_viewing else ()


def _significant_bits(png: BinaryIO) -> int | None:
    """From the sBIT chunk, which Pillow passes over."""
    png.seek(_PNG_SIGNATURE_BYTES)
    while (head := png.read(8))[4:] not in (b"sBIT", b"IDAT", b""):
        png.seek(int.from_bytes(head[:4]) + 4, os.SEEK_CUR)
    bits = int.from_bytes(png.read(1)) if head[4:] == b"sBIT" else 0
    return bits if 1 <= bits <= 16 else None


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def to_eight_bits(levels: NDArray[Any], whites: tuple[int, ...] = ()) -> NDArray[np.uint8]:
    """`whites` are those that the file states. A level that is not a number becomes black."""
    black, white = _scale(levels, whites)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.subtract(levels, black, dtype=np.float32)
        scaled *= np.float32(255 / (white - black))
    np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)
    return scaled.round(out=scaled).astype(np.uint8)


def _scale(levels: NDArray[Any], whites: tuple[int, ...]) -> tuple[float, float]:
    rows, columns = (math.ceil(side / SAMPLE_SIDE) for side in levels.shape[:2])
    sample = levels[::rows, ::columns]
    sample = sample[np.isfinite(sample)]
    if not sample.any():
        return 0, 1
    if sample.dtype.kind != "f" and sample.min() >= 0 and sample.max() < 2**16 and not (sample % 257).any():
        return 0, WHITE  # eight bits that were widened: dark, if they are, on purpose
    low, high = map(float, np.quantile(sample, [OUTLIERS, 1 - OUTLIERS], method="nearest"))
    if low < 0:  # signed measurements have no usual scale
        return low, high if high > low else 0
    if sample.dtype.kind != "f":
        for white in whites:
            is_moved_up = white < WHITE and not (sample % ((WHITE + 1) // (white + 1))).any()
            if high <= white and not is_moved_up:
                return 0, white
    high = high or float(sample.max()) or 1
    full = next((full for full in FULL_SCALES if high <= full), high)
    return 0, full if high > full / 4 else high


def is_deep_colour(image: Image.Image) -> bool:
    """Ask before it is loaded."""
    tiles = image.tile if isinstance(image, ImageFile.ImageFile) and image.format in ("PNG", "TIFF") else []
    return bool(tiles) and all(_DEEP_COLOUR.fullmatch(_layout(tile.args)) for tile in tiles)


def with_low_bytes(image: Image.Image, file: BinaryIO, whites: tuple[int, ...]) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which is nearly black if fewer bits are in use.

    Decoding `file` again as if it had the other byte order gives the low bytes.
    """
    counts = np.reshape(image.histogram(), (-1, 256))[:3]
    if counts[:, 64:].sum() > OUTLIERS * counts.sum():  # more than 14 bits are in use
        return image
    with open_picture(file) as low:
        assert isinstance(low, ImageFile.ImageFile)
        low.tile = [tile._replace(args=_in_other_order(tile.args)) for tile in low.tile]
        levels = np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)
    bands = [to_eight_bits(part, whites) for part in (levels[..., :3], levels[..., 3:]) if part.size]
    scaled = Image.fromarray(np.dstack(bands))
    scaled.info = image.info
    return scaled


def _layout(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else arguments[0]


def _in_other_order(arguments: Any) -> Any:
    layout = _layout(arguments)
    is_big = layout.endswith("B") or (layout.endswith("N") and sys.byteorder == "big")
    other = layout[:-1] + ("L" if is_big else "B")
    return other if isinstance(arguments, str) else (other, *arguments[1:])
