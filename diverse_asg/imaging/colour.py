"""Transparency and colour profiles, treated as a viewer treats them."""

from __future__ import annotations

import io
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_SWATCHES = Image.fromarray(np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8))


def opaque(image: Image.Image) -> Image.Image:
    """Laid on white, in a mode that profiles describe: L, RGB or CMYK."""
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    translucent = image if image.mode == "RGBA" else image.convert("RGBA")
    canvas = Image.new("RGB", image.size, "white")
    canvas.paste(translucent, mask=translucent)
    return canvas.convert("L") if mode == "L" else canvas


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """A new picture. A profile that is damaged, or is for another kind of picture, is ignored."""
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) and profile else None
    if transform is None:
        return image.convert("RGB")
    return transform.apply(image.convert(transform.input_mode))


def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "L" and source.profile.xcolor_space == "RGB ":
            mode = "RGB"
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    # The many profiles of sRGB itself differ by rounding, which must not give a tagged photo other captions.
    swatches = _SWATCHES.convert(mode)
    change = np.asarray(transform.apply(swatches), int) - np.asarray(swatches.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
