"""Both backbones together: from photos to `Scene`s."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import numpy as np

from diverse_asg.errors import InputError
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.owlvit import OwlVit
from diverse_asg.models.siglip import Siglip
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.detector import Detections, Detector
from diverse_asg.vision.names import Names
from diverse_asg.vision.nouns import BackboneId, DetectorLexicon
from diverse_asg.vision.scene import Scene


class Vision:
    """The region encoder and the detector that a lexicon was made with, or a detector of the caller's.

    `folder` is the model's, which may hold its own table of names.
    """

    def __init__(
        self,
        lexicon: DetectorLexicon,
        runtime: Runtime,
        encoder: str | None = None,
        detector: str | Detector | None = None,
        cache: Path | None = None,
        folder: Path = SHIPPED_MODEL,
    ) -> None:
        self.runtime, self.names = runtime, Names.load(folder, lexicon)
        self.encoder_backbone = matching(lexicon.encoder, encoder, "--encoder")
        self.encoder = Siglip(self.encoder_backbone, runtime, cache)
        if detector is None or isinstance(detector, str):
            detector = OwlVit(matching(lexicon.detector, detector, "--detector"), lexicon, runtime, cache)
        self.detector: Detector = detector
        self.nouns = len(lexicon.nouns)

    def see(self, photos: Sequence[Photo], apply: Callable[..., Iterable[Any]] = map) -> list[Scene]:
        """`apply` is a `map`, which may run the two backbones at once."""
        if not photos:
            return []
        scenes, seen = [], apply(call, [partial(self.encoder.encode, photos), partial(self.detector.detect, photos)])
        for photo, encoded, found in zip(photos, *seen, strict=True):
            if photo.is_blank:
                found = Detections(found.boxes[:0], found.scores[:0])
            scenes.append(Scene(photo, found, encoded, self.encoder, self.names))
        return scenes

    def see_boxes(self, photo: Photo, boxes: Array) -> Scene:
        """Without the detector, at a quarter of the cost: `boxes` are the proposals, and no region has labels."""
        nothing = Detections(boxes[:0], np.zeros((0, self.nouns), np.float32))
        return Scene(photo, nothing, self.encoder.encode([photo])[0], self.encoder, self.names, boxes)


def matching(recorded: BackboneId, name: str | None, option: str, also: tuple[str, ...] = ()) -> Backbone:
    backbone = Backbone.find(name or recorded.name, option, also)
    if backbone.revision != recorded.revision:
        raise InputError(
            f"{backbone.name} has revision {backbone.revision}, but this model was made with "
            f"{recorded.name} at revision {recorded.revision}; pass that one with {option}"
        )
    return backbone
