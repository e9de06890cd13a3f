"""Transparency and colour profiles, treated as a viewer treats them."""

from __future__ import annotations

import io
from itertools import product

import numpy as np
from PIL import Image, ImageCms

SAMPLE_SIDE = 512
MIN_CONTRAST = 64  # levels, in some channel, for art to show against its ground
MIN_HIDDEN_OUTLINE = 1 / 3  # a white drawing with dark lines around it shows on white
MIN_HIDDEN_AREA = 0.1  # and so does a cut-out with a white fringe
_SWATCHES = Image.fromarray(np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8))


def opaque(image: Image.Image) -> Image.Image:
    """Laid on a ground that it shows against, in a mode that profiles describe: L, RGB or CMYK."""
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    # Many TGA files have a fourth channel that was never filled in.
    if not image.has_transparency_data or (image.format == "TGA" and image.getbbox() is None):
        return image if image.mode == mode else image.convert(mode)
    translucent = image if image.mode == "RGBA" else image.convert("RGBA")
    canvas = Image.new("RGB", image.size, _ground_for(translucent))
    canvas.paste(translucent, mask=translucent)
    return canvas.convert("L") if mode == "L" else canvas


def _ground_for(art: Image.Image) -> str:
    """White, unless the art is too pale for that; then black, or grey if black would hide another part."""
    sample = np.asarray(
        art.resize((min(art.width, SAMPLE_SIDE), min(art.height, SAMPLE_SIDE)), Image.Resampling.NEAREST)
    )
    colours, alpha = sample[..., :3], sample[..., 3]
    solid = alpha > alpha.max() / 2
    clear = np.pad(~solid, 1)
    outline = solid & (clear[:-2, 1:-1] | clear[2:, 1:-1] | clear[1:-1, :-2] | clear[1:-1, 2:])
    pale, dark = colours.min(-1) > 255 - MIN_CONTRAST, colours.max(-1) < MIN_CONTRAST
    if not outline.any() or pale[outline].mean() < MIN_HIDDEN_OUTLINE or pale[solid].mean() < MIN_HIDDEN_AREA:
        return "white"
    return "grey" if dark[outline].mean() >= MIN_HIDDEN_AREA else "black"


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
