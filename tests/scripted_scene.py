"""Scenes with the shipped names, whose detector and encoder see exactly what a test says."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import load_photo
from diverse_asg.vision.boxes import as_boxes
from diverse_asg.vision.detector import Detections
from diverse_asg.vision.names import Names
from diverse_asg.vision.scene import Scene


@cache
def shipped_names():
    return Names.load(SHIPPED_MODEL, Lexicon.load(SHIPPED_MODEL))


def see(subjects, *found, kind=None):
    """A red left half and a blue right one. Each of `found` is a box and its scores by name."""
    names = shipped_names()
    feature = sum(names.encoder[names.ids[name]] for name in subjects) / len(subjects)
    feature = 0.7 * (feature + 2 * names.kind_vectors[names.kinds.index(kind)] if kind else feature)
    scores = np.zeros((len(found), len(names.words)), np.float32)
    for row, (_, own) in zip(scores, found, strict=True):
        row[[names.ids[name] for name in own]] = list(own.values())

    class Encoder:
        revision = "scripted"

        def pool(self, _, boxes):
            return np.tile(feature, (len(boxes), 1))

    image = Image.new("RGB", (100, 100), "blue")
    ImageDraw.Draw(image).rectangle((0, 0, 50, 100), "red")
    detections = Detections(as_boxes([box for box, _ in found]), scores[:, :0], lambda _: scores.copy())
    return Scene(load_photo(image), detections, None, Encoder(), names)
