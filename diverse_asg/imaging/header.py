"""Opening a picture and reading its orientation, whatever else is wrong with its metadata."""

from __future__ import annotations

import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin, TiffTags

from diverse_asg.imaging.formats import FORMATS
from diverse_asg.imaging.margins import PixelBox

MAX_METADATA_BYTES = 32_000_000  # of one compressed entry; a larger one is passed over
TURNS = {  # by EXIF orientation, what makes the picture upright
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
_ICO_START = b"\0\0\1\0"

pillow_heif.register_heif_opener()
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_METADATA_BYTES)
_settings_lock = threading.Lock()


def open_picture(file: BinaryIO) -> Image.Image:
    """Reads only the header, with Pillow's limit lifted, so that our refusal can give the picture's size."""
    file.seek(0)
    is_icon = file.read(4) == _ICO_START  # Pillow decodes it as it opens it, so the limit must stay
    with _quietly():
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = limit if is_icon else None
        try:
            Image.init()
            image = Image.open(file, formats=[known for known in FORMATS if known in Image.OPEN])
        finally:
            Image.MAX_IMAGE_PIXELS = limit
        if image.format == "TIFF":  # it reads these as it loads its pixels, and a fault in one would stop it
            if not isinstance(image.info.get("xmp"), bytes):
                image.info.pop("xmp", None)
            for group in TiffTags.TAGS_V2_GROUPS:
                image.getexif().pop(group, None)
        return image


def orientation(image: Image.Image) -> int | None:
    """Of a loaded picture: TIFF and HEIF turn themselves upright as they load."""
    if image.format == "HEIF":
        return None
    value = None
    with _quietly(), suppress(SyntaxError, ValueError, TypeError, OSError, struct.error):
        value = image.getexif().get(ExifTags.Base.Orientation)
    if value is None and isinstance(exif := image.info.get("exif"), bytes):
        value = _orientation_entry(exif.removeprefix(b"Exif\0\0"))
    if isinstance(value, str | bytes):  # written with the wrong type: the digit, or a byte
        value = (value.encode() if isinstance(value, str) else value).strip(b"\0 ")
        value = int(value[:1]) if value[:1].isdigit() else int.from_bytes(value[:1])
    return next((known for known in TURNS if known == value), None)


def upright_box(box: PixelBox, orientation: int | None, width: int, height: int) -> PixelBox:
    """Where a box of the stored picture lies in the upright one, whose size is given."""
    x1, y1, x2, y2 = box
    if orientation in SIDEWAYS:
        x1, y1, x2, y2 = y1, x1, y2, x2
    if orientation in (2, 3, 6, 7):
        x1, x2 = width - x2, width - x1
    if orientation in (3, 4, 7, 8):
        y1, y2 = height - y2, height - y1
    return x1, y1, x2, y2


def _orientation_entry(exif: bytes) -> bytes | None:
    """Pillow gives up at the first entry that points outside the block; the orientation may stand after it."""
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        [table] = struct.unpack_from(order + "I", exif, 4)
        [count] = struct.unpack_from(order + "H", exif, table)
        for index in range(count):
            tag, value = struct.unpack_from(order + "H6x4s", exif, table + 2 + 12 * index)
            if tag == ExifTags.Base.Orientation:
                return value
    return None


@contextmanager
def _quietly() -> Iterator[None]:
    """Without Pillow's warnings about metadata. The filters, like its limit, are shared by all threads."""
    with _settings_lock, warnings.catch_warnings(action="ignore"):
        yield
