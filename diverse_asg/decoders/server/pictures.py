"""The picture as a server gets it."""

from __future__ import annotations

import base64
import io

from PIL import Image, ImageDraw

LONGEST_SIDE, SHORTEST_SIDE = 1024, 32  # pixels; some models refuse a picture that is thinner than a patch


def data_url(image: Image.Image) -> str:
    """A JPEG, which all servers read, of the pixels alone."""
    scale = min(1, LONGEST_SIDE / max(image.size))
    width, height = (max(SHORTEST_SIDE, round(side * scale)) for side in image.size)
    small, file = image.resize((width, height), Image.Resampling.LANCZOS), io.BytesIO()
    small.info = {}
    small.save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def circle(colour: str) -> Image.Image:
    """A picture whose content we know."""
    image = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(image).ellipse((32, 32, 224, 224), colour)
    return image
