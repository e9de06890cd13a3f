"""A photo as both backbones saw it. Any number of graphs can be said from one `Scene`."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from diverse_asg.errors import InputError
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.box_namer import BoxNamer
from diverse_asg.vision.boxes import WHOLE, Array, Box, as_boxes, to_fractions, to_pixels, union
from diverse_asg.vision.close_looks import cropped
from diverse_asg.vision.detector import Detections, Detector, soft_labels
from diverse_asg.vision.named_regions import NamedRegions
from diverse_asg.vision.names import Names
from diverse_asg.vision.nouns import BackboneId, DetectorLexicon
from diverse_asg.vision.owlvit import OwlVit
from diverse_asg.vision.region_encoder import EncodedPhoto, RegionEncoder
from diverse_asg.vision.regions import RegionTable, region_dtype


@dataclass(frozen=True, eq=False)
class Scene:
    photo: Photo
    detections: Detections
    encoded: EncodedPhoto
    encoder: RegionEncoder
    names: Names
    given: Array | None = None  # boxes that stand in for the detector's

    @cached_property
    def namer(self) -> BoxNamer:
        return BoxNamer(self.detections, self.names, partial(self.encoder.pool, self.encoded))

    @cached_property
    def named(self) -> NamedRegions:
        return NamedRegions(self.namer)

    @cached_property
    def proposals(self) -> Array:
        """The whole picture first."""
        return as_boxes([region.box for region in self.named.regions] if self.given is None else [WHOLE, *self.given])

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.photo.image.tobytes()).hexdigest()

    def fractions(self, box: Box) -> Box:
        """Of a box in pixels."""
        return union(fractions_of(self.photo, box))

    def pixels(self, box: ArrayLike) -> Box:
        """Of a box in fractions."""
        left, top, right, bottom = self.photo.box
        x1, y1, x2, y2 = to_pixels(box, right - left, bottom - top)
        return round(left + x1, 2), round(top + y1, 2), round(left + x2, 2), round(top + y2, 2)

    @property
    def name(self) -> str:
        return self.photo.name

    @property
    def width(self) -> int:
        return self.photo.width

    @property
    def height(self) -> int:
        return self.photo.height

    @cached_property
    def regions(self) -> RegionTable:
        """Of the proposals."""
        return self.describe(self.proposals)

    @cached_property
    def crop_logits(self) -> Callable[[Box], Array]:
        """SigLIP's logit of each name for a part of the picture, seen by itself."""
        photo, encoder, names = self.photo, self.encoder, self.names

        @lru_cache(64)
        def logits(look: Box) -> Array:
            return names.logits(encoder.pool(encoder.encode([cropped(photo, look)])[0], as_boxes(WHOLE)))[0]

        return logits

    def describe(self, boxes: Array) -> RegionTable:
        regions = np.zeros(len(boxes), region_dtype(self.encoder.width))
        regions["box"], regions["feature"] = boxes, self.encoder.pool(self.encoded, boxes)
        regions["labels"], regions["label_scores"] = soft_labels(self.detections, boxes)
        return regions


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
        self.encoder = RegionEncoder(self.encoder_backbone, runtime, cache)
        if detector is None or isinstance(detector, str):
            detector = OwlVit(matching(lexicon.detector, detector, "--detector"), lexicon, runtime, cache)
        self.detector: Detector = detector
        self.nouns = len(lexicon.nouns)
        self.batch_size = runtime.batch if cache is None else 1

    def see(self, photos: Sequence[Photo], apply: Callable[..., Iterable[Any]] = map) -> list[Scene]:
        """`apply` is a `map`, which may run the two backbones at once."""
        scenes = []
        for first in range(0, len(photos), self.batch_size):
            batch = list(photos[first : first + self.batch_size])
            # Kernels round differently at different sizes; always the same size gives a photo the same result.
            filled = batch + batch[-1:] * (self.batch_size - len(batch))
            seen = apply(call, [partial(self.encoder.encode, filled), partial(self.detector.detect, filled)])
            for photo, encoded, found in zip(batch, *seen, strict=False):
                if photo.is_blank:
                    found = Detections(found.boxes[:0], found.scores[:0])
                scenes.append(Scene(photo, found, encoded, self.encoder, self.names))
        return scenes

    def see_boxes(self, photo: Photo, boxes: Array) -> Scene:
        """Without the detector, at a quarter of the cost: `boxes` are the proposals, and no region has labels."""
        nothing = Detections(boxes[:0], np.zeros((0, self.nouns), np.float32))
        return Scene(photo, nothing, self.encoder.encode([photo])[0], self.encoder, self.names, boxes)


def fractions_of(photo: Photo, boxes: ArrayLike, size: tuple[float, float] | None = None) -> Array:
    """From pixels of the whole picture, or of a copy of this `size`, to fractions of what the models see."""
    scale = np.tile(np.divide(size, (photo.width, photo.height)), 2) if size else 1
    left, top, right, bottom = np.multiply(photo.box, scale)
    return to_fractions(as_boxes(boxes) - np.array([left, top, left, top]), right - left, bottom - top)


def matching(recorded: BackboneId, name: str | None, option: str, also: tuple[str, ...] = ()) -> Backbone:
    backbone = Backbone.find(name or recorded.name, option, also, for_pictures=True)
    if backbone.revision != recorded.revision:
        raise InputError(
            f"{backbone.name} has revision {backbone.revision}, but this model was made with "
            f"{recorded.name} at revision {recorded.revision}; pass that one with {option}"
        )
    return backbone
