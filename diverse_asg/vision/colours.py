"""How much of a box has each colour that captions name. The ranges overlap, as people's words for colours do."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from PIL import Image

from diverse_asg.vision.boxes import Box

SIDE = 128
RIM = 0.12  # of the picture
ANY = (0.0, 1.0)
# Hue in degrees, saturation and brightness: each from and to.
RANGES: dict[str, tuple[tuple[float, float], ...]] = {
    "red": ((335, 16), (0.4, 1), (0.2, 1)),
    "orange": ((10, 42), (0.45, 1), (0.5, 1)),
    "yellow": ((38, 72), (0.3, 1), (0.5, 1)),
    "gold": ((25, 60), (0.25, 1), (0.4, 1)),
    "green": ((58, 180), (0.13, 1), (0.12, 1)),
    "blue": ((172, 255), (0.15, 1), (0.15, 1)),
    "purple": ((245, 325), (0.15, 1), (0.15, 1)),
    "pink": ((295, 14), (0.12, 0.85), (0.5, 1)),
    "brown": ((355, 50), (0.18, 1), (0.1, 0.85)),
    "tan": ((18, 58), (0.1, 0.6), (0.45, 1)),
    "black": ((0, 360), ANY, (0, 0.27)),
    "white": ((0, 360), (0, 0.22), (0.62, 1)),
    "gray": ((0, 360), (0, 0.22), (0.2, 0.85)),
}
RANGES |= {"grey": RANGES["gray"], "silver": ((0, 360), (0, 0.22), (0.35, 1)), "golden": RANGES["gold"]}
RANGES |= {"beige": RANGES["tan"], "violet": RANGES["purple"], "turquoise": ((150, 205), (0.2, 1), (0.3, 1))}

RANGES_AS_BACKGROUND = RANGES | {"white": ((0, 360), (0, 0.1), (0.72, 1))}  # a thing in shade is still called white
TINTED, MAX_TINTED = 0.12, 0.05  # a chroma, and the share of a black and white picture that may exceed it


class Palette:
    def __init__(self, image: Image.Image) -> None:
        levels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.NEAREST).convert("HSV")) / 255
        self.hue, self.saturation, self.brightness = levels[..., 0] * 360, levels[..., 1], levels[..., 2]

    def share_of_rim(self, colour: str) -> float:
        """Where a background shows."""
        strips = (0, 0, 1, RIM), (0, 1 - RIM, 1, 1), (0, 0, RIM, 1), (1 - RIM, 0, 1, 1)
        return sum(self._share(RANGES_AS_BACKGROUND[colour], strip) for strip in strips) / len(strips)

    @cached_property
    def is_colourless(self) -> bool:
        return bool((self.saturation * self.brightness > TINTED).mean() <= MAX_TINTED)

    def share(self, colour: str, box: Box) -> float:
        return self._share(RANGES[colour], box)

    def _share(self, ranges: tuple[tuple[float, float], ...], box: Box) -> float:
        (first, last), (palest, purest), (darkest, brightest) = ranges
        x1, y1, x2, y2 = (min(int(SIDE * edge), SIDE - 1) for edge in box)
        inside = slice(y1, y2 + 1), slice(x1, x2 + 1)
        hue, saturation, brightness = self.hue[inside], self.saturation[inside], self.brightness[inside]
        hued = (first <= hue) & (hue <= last) if first < last else (first <= hue) | (hue <= last)
        toned = (palest <= saturation) & (saturation <= purest) & (darkest <= brightness) & (brightness <= brightest)
        return float((hued & toned).mean())
