"""What a file's own tags say of its white level, which tells a dark 16-bit photo from 12 bits kept in 16."""

from __future__ import annotations

import os
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, PpmImagePlugin, TiffImagePlugin

WHITE = 2**16 - 1
_PNG_SIGNATURE_BYTES = 8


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
