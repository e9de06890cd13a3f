"""The one image loader: any picture in, an upright RGB one of bounded size out."""

from __future__ import annotations

import io
import os
import threading
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from diverse_asg.errors import InputError

MAX_PIXELS = 200_000_000
WORKING_SIDE = 768  # the largest input of any backbone
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "PPM", "JPEG2000")
SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .avif .heic .heif .tif .tiff .gif .bmp .ppm .pgm .pbm .jp2".split()
)

pillow_heif.register_heif_opener()
# Pillow checks its own, lower limit again while it decodes some formats.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
_limit_lock = threading.Lock()


@dataclass(frozen=True)
class Photo:
    """`width` and `height` are those of the upright original; `image` may be smaller."""

    name: str
    width: int
    height: int
    image: Image.Image

    @property
    def is_blank(self) -> bool:
        return max(high - low for low, high in np.reshape(self.image.getextrema(), (-1, 2))) <= 2

    def preview(self, side: int) -> bytes:
        """A JPEG that fits in a square of this side."""
        image, file = self.image.copy(), io.BytesIO()
        image.thumbnail((side, side))
        image.save(file, "JPEG", quality=82, comment=b"")
        return file.getvalue()


PhotoSource = str | os.PathLike[str] | Image.Image | BinaryIO | Photo


def load_photo(source: PhotoSource, name: str | None = None) -> Photo:
    if isinstance(source, Photo):
        return source
    if name is None:
        name = (
            os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "filename", "") or "image"
        )
    try:
        if isinstance(source, Image.Image):
            return _decode(source, name, ours=False)
        with _open(source) as image:
            return _decode(image, name, ours=True)
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        raise InputError(f"{name}: not a picture, or an empty or damaged one") from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        cause = getattr(error, "strerror", None) or f"damaged picture ({error})"
        raise InputError(f"{name}: {cause}") from None


def load_ahead(sources: Iterable[PhotoSource], batch: int) -> Iterator[list[Photo | InputError]]:
    """Batches of photos, each decoded in the background while the caller works on the one before."""

    def attempt(source: PhotoSource) -> Photo | InputError:
        try:
            return load_photo(source)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds on to the pixels

    sources = iter(sources)
    with ThreadPoolExecutor(batch) as threads:
        coming = threads.map(attempt, islice(sources, batch))
        while ready := list(coming):
            coming = threads.map(attempt, islice(sources, batch))
            yield ready


def _open(source: str | os.PathLike[str] | BinaryIO) -> Image.Image:
    """Read the header with Pillow's limit lifted, so that our refusal can give the picture's size."""
    with _limit_lock, warnings.catch_warnings(action="ignore"):
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            Image.init()
            return Image.open(source, formats=[known for known in FORMATS if known in Image.OPEN])
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _decode(image: Image.Image, name: str, *, ours: bool) -> Photo:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name}: {width}x{height} is {width * height / 1e6:.1f} megapixels; the limit is {MAX_PIXELS // 10**6}"
        )
    if ours and image.format in ("JPEG", "MPO"):
        image.draft(None, (WORKING_SIDE, WORKING_SIDE))
    image.load()  # TIFF and HEIF turn themselves upright here, and drop the tag
    if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        width, height = height, width
    if ours:
        ImageOps.exif_transpose(image, in_place=True)
    else:
        image = ImageOps.exif_transpose(image)
    image = _to_rgb(image)
    factors = (max(1, image.width // WORKING_SIDE), max(1, image.height // WORKING_SIDE))
    return Photo(name, width, height, image.reduce(factors))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        levels = np.asarray(image)
        peak = levels.max()
        white = 65535 if image.mode.startswith("I;16") or peak > 255 else 1 if image.mode == "F" and peak <= 1 else 255
        image = Image.fromarray((levels * np.float32(255 / max(white, peak))).clip(0).round().astype(np.uint8))
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    translucent = image if image.mode == "RGBA" else image.convert("RGBA")
    canvas = Image.new("RGB", image.size, "white")
    canvas.paste(translucent, mask=translucent)
    return canvas
