"""Facts about the whole picture: its medium, colour, framing, light and background.

Each is a logistic regression on SigLIP's embedding and a few pixel statistics, which `scripts/fit_style.py` fits.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.colours import clear_colour
from diverse_asg.vision.scene import Scene

VERSION = 1
LIST, WEIGHTS = "style.json", "style.safetensors"
BLACK_AND_WHITE, PLAIN_BACKGROUND = "black and white", "a plain background"
KINDS_OF_GRAPHICS = ("colour", "background")  # a chart or a map has no medium, framing or light
SIDE, TILE, BORDER = 192, 24, 8  # pixels of the thumbnail
SAME_COLOUR, MAX_TINT = 10, 24  # levels


class StyleFact(NamedTuple):
    kind: str  # "medium", "colour", "framing", "light" or "background"
    text: str
    confidence: float


class PixelStatistics(NamedTuple):
    values: Array
    has_colour: bool  # even in a small spot, which the regression would overlook
    border_colour: str | None  # None if no name clearly fits


@dataclass(frozen=True)
class StyleClassifier:
    encoder: str  # the revision of the backbone that it was fitted on
    facts: list[tuple[str, str, float]]  # kind, text and threshold; of a kind, the first that passes is stated
    weights: Array  # (facts, the embedding's width + the pixel statistics + a bias)

    def predict(self, embedding: Array, pixels: PixelStatistics, is_graphic: bool) -> list[StyleFact]:
        logits = (self.weights * np.concatenate([embedding, pixels.values, [1]])).sum(1)
        found: dict[str, StyleFact] = {}
        for (kind, text, threshold), chance in zip(self.facts, (1 / (1 + np.exp(-logits))).tolist(), strict=True):
            ruled_out = (is_graphic and kind not in KINDS_OF_GRAPHICS) or (
                pixels.has_colour and text == BLACK_AND_WHITE
            )
            if chance >= threshold and not ruled_out:
                if text == PLAIN_BACKGROUND and pixels.border_colour:
                    text = f"a plain {pixels.border_colour} background"
                found.setdefault(kind, StyleFact(kind, text, chance))
        return list(found.values())


def style_of(scene: Scene) -> list[StyleFact]:
    """At most one fact of each kind. A blank picture gets none, nor does one that another encoder saw."""
    classifier = load_classifier(SHIPPED_MODEL)
    if scene.encoder.revision != classifier.encoder or scene.photo.is_blank:
        return []
    pixels = pixel_statistics(scene.photo.image)
    return classifier.predict(scene.regions["feature"][0], pixels, scene.named.graphic is not None)


@cache
def load_classifier(folder: Path) -> StyleClassifier:
    content = read_json(folder / LIST)
    try:
        check_version(content["version"], VERSION, folder / LIST)
        return StyleClassifier(content["encoder"], content["facts"], load_file(folder / WEIGHTS)["weights"])
    except (KeyError, TypeError, OSError, SafetensorError) as error:
        raise InputError(f"{folder}: the style classifier is damaged ({error!r})") from None


def pixel_statistics(image: Image.Image) -> PixelStatistics:
    """What the embedding holds little of: colourfulness, brightness, sharpness, and how even the border is."""
    # Sampling first makes the cost the same at any size.
    thumbnail = image.resize((2 * SIDE, 2 * SIDE), Image.Resampling.NEAREST).reduce(2)
    rgb = np.stack([np.asarray(band, np.float32) for band in thumbnail.split()])  # (3, SIDE, SIDE)
    grey, chroma = rgb.mean(0), np.percentile(rgb.max(0) - rgb.min(0), [50, 95, 99.8])

    padded = np.pad(grey, 1, "edge")
    laplacian = abs(4 * grey - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:])
    sharpness = np.log1p(laplacian.reshape(SIDE // TILE, TILE, -1, TILE).mean((1, 3)))  # of each tile

    turned = rgb.swapaxes(1, 2)
    sides = np.stack([rgb[:, :BORDER], rgb[:, -BORDER:], turned[:, :BORDER], turned[:, -BORDER:]])
    border = np.median(sides, (0, 2, 3))[:, None, None]
    evenness = (abs(sides - border).max(1) <= SAME_COLOUR).mean((1, 2))  # of each side
    values = [
        *np.log1p(chroma),
        *np.percentile(grey, [10, 50, 90]) / 255,
        grey[: SIDE // 4].mean() / 255,  # the sky, if there is one
        *np.percentile(sharpness, [10, 40, 95]),
        sharpness[:2].mean(),
        sharpness[2:-2, 2:-2].mean(),
        *np.sort(evenness),
        (abs(rgb - border).max(0) <= SAME_COLOUR).mean(),
    ]
    return PixelStatistics(
        np.array(values, np.float32), bool(chroma[-1] > MAX_TINT), clear_colour(*border.ravel().tolist())
    )
