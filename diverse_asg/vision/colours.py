"""Colours by their pixels: how much of a box has one, which shares no mistake with the models, and their names."""

from __future__ import annotations

import colorsys
import math
from bisect import bisect

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from diverse_asg.vision.boxes import Array, Box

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
HUE_ENDS = {15: "red", 45: "orange", 70: "yellow", 165: "green", 190: "teal", 255: "blue", 315: "purple", 345: "pink"}
CLEAR_HUES = {"red": (345, 375), "yellow": (48, 65), "green": (80, 155), "blue": (195, 245)}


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


def nearest_colour(rgb: Array) -> str:
    """A name for any colour, of levels from 0 to 255."""
    hue, saturation, value = colorsys.rgb_to_hsv(*(rgb / 255).tolist())
    if saturation * value < 0.1:
        return "black" if value < 0.16 else "white" if value > 0.94 else "gray"
    name = [*HUE_ENDS.values(), "red"][bisect(list(HUE_ENDS), 360 * hue)]
    if name == "red" and saturation < 0.45 and value > 0.7:
        return "pink"
    if name == "orange" and (value < 0.7 or saturation < 0.3):
        return "brown" if value < 0.7 else "beige"
    return name


def clear_colour(red: float, green: float, blue: float) -> str | None:
    """The same, but only where a name clearly fits."""
    hue, saturation, value = colorsys.rgb_to_hsv(red / 255, green / 255, blue / 255)
    if value < 0.1:
        return "black"
    if saturation < 0.06:
        return "white" if value > 0.9 else "gray" if 0.25 < value < 0.78 else None
    if saturation < 0.45 or value < 0.6:  # pale red is pink, and dark yellow is olive
        return None
    return next((name for name, (low, high) in CLEAR_HUES.items() if (360 * hue - low) % 360 <= high - low), None)
