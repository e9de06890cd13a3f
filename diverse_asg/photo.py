"""The one image loader: any picture in, an upright sRGB one of bounded size out."""

from __future__ import annotations

import io
import math
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO

import numpy as np
from PIL import Image

from diverse_asg.errors import InputError
from diverse_asg.imaging import colour, formats, header, levels, margins, salvage

MAX_PIXELS = 200_000_000
WORKING_SIDE = 768  # the largest input of any backbone
MAX_HELD_PIXELS = 8 * WORKING_SIDE**2  # of a panorama
MAX_HELD_SIDE = 32 * WORKING_SIDE
# How the decoders' own libraries say it, in errors of other kinds.
_OUT_OF_MEMORY = re.compile(r"out of memory|cannot allocate|bad_alloc|decoder error -9$", re.IGNORECASE)

# Pillow checks its own, lower limit again while it decodes some formats.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@dataclass(frozen=True)
class Canvas:
    """The whole of a picture that is blank but for the photo in `box`, which is in pixels of the original."""

    image: Image.Image
    box: margins.PixelBox


@dataclass(frozen=True)
class Photo:
    """`width` and `height` are those of the upright original.

    `image` is what the models see. It may be smaller, and of a photo on a blank canvas it is the photo alone.
    """

    name: str
    width: int
    height: int
    image: Image.Image
    canvas: Canvas | None = None

    @property
    def box(self) -> margins.PixelBox:
        """Where `image` lies in the original."""
        return self.canvas.box if self.canvas else (0, 0, self.width, self.height)

    @property
    def is_blank(self) -> bool:
        return max(high - low for low, high in np.reshape(self.image.getextrema(), (-1, 2))) <= 2

    def preview(self, side: int) -> bytes:
        """A JPEG of the whole picture that fits in a square of this side."""
        image, file = (self.canvas or self).image.copy(), io.BytesIO()
        image.thumbnail((side, side))
        image.save(file, "JPEG", quality=82, comment=b"")
        return file.getvalue()


PhotoSource = str | os.PathLike[str] | Image.Image | BinaryIO | Photo


def load_photo(source: PhotoSource, name: str | None = None) -> Photo:
    """Raises `InputError` if the picture is at fault, and `MemoryError` if the machine is."""
    if isinstance(source, Photo):
        return source
    if name is None:
        name = (
            os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "filename", "") or "image"
        )
    try:
        if isinstance(source, Image.Image):
            _check(source, name)
            return _decode(source, name, whites=levels.stated_whites(source))
        with ExitStack() as stack:
            file = stack.enter_context(open(source, "rb")) if isinstance(source, str | os.PathLike) else source
            if formats.is_named_raw(name):
                raise _raw_refusal(name)
            can_seek = hasattr(file, "seekable") and file.seekable()
            return _read_or_salvage(file if can_seek else io.BytesIO(file.read()), name)
    except (InputError, MemoryError):
        raise
    except Image.UnidentifiedImageError:
        if (suffix := PurePath(name).suffix.lower()) in formats.UNREAD_SUFFIXES:
            raise InputError(f"{name}: {suffix} is a format that we do not read; export it as PNG first") from None
        raise InputError(f"{name}: not a picture, or an empty or damaged one") from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        if _is_out_of_memory(error):
            raise MemoryError(f"{name}: {error}") from None
        cause = getattr(error, "strerror", None) or f"damaged picture ({error})"
        raise InputError(f"{name}: {cause}") from None


def _read_or_salvage(file: BinaryIO, name: str) -> Photo:
    try:
        return _read(file, name, {})
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if _is_out_of_memory(error) or not (bare := salvage.without_metadata(file)):
            raise
    content, metadata = bare
    with header.open_picture(io.BytesIO(content)) as image:
        _check(image, name)
        if image.format == "JPEG":
            content = salvage.with_end_marker(content, image)
    return _read(io.BytesIO(content), name, metadata)


def _read(file: BinaryIO, name: str, metadata: salvage.Metadata, draft: bool = True) -> Photo:
    file.seek(0)
    head = file.read(16)
    with header.open_picture(file) as image:
        _check(image, name, head)
        image.info.update(metadata.items())
        if draft and image.format in ("JPEG", "MPO"):
            size = image.size
            image.draft(None, _held_size(*size))
            photo = _decode(image, name, size)
            # A draft that suits the canvas is too coarse for the photo on it.
            return _read(file, name, metadata, draft=False) if photo.canvas and image.size != size else photo
        whites = levels.stated_whites(image, file)
        if levels.is_deep_colour(image):
            return _decode(levels.with_low_bytes(image, file, whites), name)
        return _decode(image, name, whites=whites)


def _check(image: Image.Image, name: str, head: bytes = b"") -> None:
    if formats.holds_raw(image, head):
        raise _raw_refusal(name)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name}: {width}x{height} is {width * height / 1e6:.1f} megapixels; the limit is {MAX_PIXELS // 10**6}"
        )


def _decode(
    image: Image.Image, name: str, full_size: tuple[int, int] | None = None, whites: tuple[int, ...] = ()
) -> Photo:
    """Leaves `image` as it is: it may be the caller's."""
    image.load()
    width, height = full_size or image.size
    orientation, profile = header.orientation(image), image.info.get("icc_profile")
    if levels.is_deep_grey(image):
        image = Image.fromarray(levels.to_eight_bits(np.asarray(image), whites))
    image = colour.opaque(image)

    def held(part: Image.Image, size: tuple[int, int]) -> Image.Image:
        part = colour.to_srgb(part.resize(_held_size(*size), Image.Resampling.BICUBIC, reducing_gap=2), profile)
        if orientation:
            part = part.transpose(header.TURNS[orientation])
        part.info = {}  # all of it has been applied, and must not be again
        return part

    whole = held(image, (width, height))
    if orientation in header.SIDEWAYS:
        width, height = height, width
    if (box := margins.pasted_photo(image)) is None:
        return Photo(name, width, height, whole)
    pasted, canvas = image.crop(box), Canvas(whole, header.upright_box(box, orientation, width, height))
    return Photo(name, width, height, held(pasted, pasted.size), canvas)


def _held_size(width: int, height: int) -> tuple[int, int]:
    """In the same proportions, with the short side no longer than a backbone needs."""
    short, long = sorted((width, height))
    if long < 2 * WORKING_SIDE:
        return width, height
    scale = min(1, WORKING_SIDE / short, math.sqrt(MAX_HELD_PIXELS / (short * long)), MAX_HELD_SIDE / long)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _raw_refusal(name: str) -> InputError:
    return InputError(f"{name}: a camera raw file; export it as JPEG or TIFF first")


def _is_out_of_memory(error: Exception) -> bool:
    return bool(_OUT_OF_MEMORY.search(getattr(error, "strerror", None) or str(error)))
