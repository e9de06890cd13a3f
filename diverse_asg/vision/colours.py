"""How much of a box has a colour, by its pixels: a second opinion that shares no mistake with the models."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from diverse_asg.vision.boxes import Box

SIDE = 96  # pixels of the thumbnail
# Ranges of hue in degrees, with the least saturation and value. They overlap, as people's names for colours do.
HUES = {
    "red": (340, 375, 0.4, 0.13),
    "orange": (10, 45, 0.4, 0.45),
    "yellow": (38, 70, 0.3, 0.45),
    "green": (55, 175, 0.14, 0.13),
    "blue": (175, 260, 0.14, 0.13),
    "purple": (250, 320, 0.14, 0.13),
    "pink": (295, 375, 0.14, 0.45),
    "brown": (0, 50, 0.14, 0.13),
}
GRAYS = {"white": (0.6, 1.0), "gray": (0.2, 0.85), "grey": (0.2, 0.85), "silver": (0.2, 0.85)}  # ranges of value
MAX_GRAY_SATURATION, MAX_BLACK_VALUE = 0.22, 0.28


class ColourMasks:
    def __init__(self, image: Image.Image) -> None:
        hue, saturation, value = np.moveaxis(np.asarray(image.resize((SIDE, SIDE)).convert("HSV")) / 255, -1, 0)
        is_gray = saturation < MAX_GRAY_SATURATION
        self.masks: dict[str, NDArray[np.bool_]] = {
            name: ((360 * hue - low) % 360 <= high - low) & (saturation > least) & (value > dimmest)
            for name, (low, high, least, dimmest) in HUES.items()
        }
        self.masks |= {name: is_gray & (low < value) & (value <= high) for name, (low, high) in GRAYS.items()}
        self.masks["black"] = value < MAX_BLACK_VALUE
        self.colourfulness = float((~is_gray & ~self.masks["black"]).mean())

    def share(self, colour: str, box: Box) -> float:
        """Of a box in fractions."""
        x1, y1, x2, y2 = (min(SIDE - 1, max(0, math.floor(edge * SIDE))) for edge in box)
        return float(self.masks[colour][y1 : y2 + 1, x1 : x2 + 1].mean())
