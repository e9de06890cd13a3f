"""Both backbones together: from photos to `Scene`s."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import call
from pathlib import Path
from threading import Lock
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
from diverse_asg.vision.detector import BackboneId, Detections, Detector, DetectorLexicon
from diverse_asg.vision.names import Names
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
        self.lexicon, self.cache, self.nouns = lexicon, cache, len(lexicon.nouns)
        self.encoder_backbone = matching(lexicon.encoder, encoder, "--encoder")
        self._detector: Backbone | Detector = (
            matching(lexicon.detector, detector, "--detector") if isinstance(detector, str | None) else detector
        )
        self._encoder: Siglip | None = None
        self._loading = Lock()

    def load(self) -> tuple[Siglip, Detector]:
        """On first use, since `check` seldom needs them."""
        with self._loading:
            self._encoder = self._encoder or Siglip(self.encoder_backbone, self.runtime, self.cache)
            if isinstance(self._detector, Backbone):
                self._detector = OwlVit(self._detector, self.lexicon, self.runtime, self.cache)
            return self._encoder, self._detector

    def see(self, photos: Sequence[Photo], apply: Callable[..., Iterable[Any]] = map) -> list[Scene]:
        """`apply` is a `map`, which may run the two backbones at once."""
        if not photos:
            return []
        encoder, detector = self.load()
        scenes, seen = [], apply(call, [partial(encoder.encode, photos), partial(detector.detect, photos)])
        for photo, encoded, found in zip(photos, *seen, strict=True):
            if photo.is_blank:
                found = Detections(found.boxes[:0], found.scores[:0])
            scenes.append(Scene(photo, found, encoded, encoder, self.names))
        return scenes

    def see_boxes(self, photo: Photo, boxes: Array) -> Scene:
        """Without the detector, at a quarter of the cost: `boxes` are the proposals, and no region has labels."""
        encoder, _ = self.load()
        nothing = Detections(boxes[:0], np.zeros((0, self.nouns), np.float32))
        return Scene(photo, nothing, encoder.encode([photo])[0], encoder, self.names, boxes)


def matching(recorded: BackboneId, name: str | None, option: str, also: tuple[str, ...] = ()) -> Backbone:
    backbone = Backbone.find(name or recorded.name, option, also)
    if backbone.revision != recorded.revision:
        raise InputError(
            f"{backbone.name} has revision {backbone.revision}, but this model was made with "
            f"{recorded.name} at revision {recorded.revision}; pass that one with {option}"
        )
    return backbone
