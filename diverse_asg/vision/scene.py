"""A photo as both backbones saw it, and what they know of each box. Any number of graphs can be said from a `Scene`."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from diverse_asg.photo import Photo
from diverse_asg.vision.box_namer import BoxNamer
from diverse_asg.vision.boxes import WHOLE, Array, Box, as_boxes, to_fractions, to_pixels, union
from diverse_asg.vision.close_looks import cropped
from diverse_asg.vision.colours import ColourMasks
from diverse_asg.vision.detector import LABELS_PER_REGION, Detections, soft_labels
from diverse_asg.vision.named_regions import NamedRegions
from diverse_asg.vision.names import Names

RegionTable = NDArray[np.void]


@dataclass(frozen=True)
class EncodedPhoto:
    """The encoder's tokens, and the half of its attention pooling that does not depend on the box."""

    patches: Tensor  # (patches, width)
    scores: Tensor  # (heads, patches)
    values: Tensor  # (heads, patches, head width)


class RegionEncoder(Protocol):
    width: int
    revision: str

    def encode(self, photos: Sequence[Photo]) -> list[EncodedPhoto]: ...

    def pool(self, photo: EncodedPhoto, boxes: Array) -> Array:
        """(boxes, width) unit vectors."""


def region_dtype(width: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("box", "<f4", 4),  # fractions of the picture
            ("feature", "<f2", width),  # the region encoder's unit vector
            ("labels", "<i2", LABELS_PER_REGION),  # ids in `Lexicon.nouns`, best first
            ("label_scores", "<f2", LABELS_PER_REGION),  # 0 where there is no label
        ]
    )


@dataclass(frozen=True, eq=False)
class Scene:
    photo: Photo
    detections: Detections
    encoded: EncodedPhoto
    encoder: RegionEncoder
    names: Names
    given: Array | None = None  # boxes that stand in for the detector's
    decoder_states: dict[object, Any] = field(default_factory=dict, init=False, repr=False)  # by decoder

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
    def colours(self) -> ColourMasks:
        return ColourMasks(self.photo.image)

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


def fractions_of(photo: Photo, boxes: ArrayLike, size: tuple[float, float] | None = None) -> Array:
    """From pixels of the whole picture, or of a copy of this `size`, to fractions of what the models see."""
    scale = np.tile(np.divide(size, (photo.width, photo.height)), 2) if size else 1
    left, top, right, bottom = np.multiply(photo.box, scale)
    return to_fractions(as_boxes(boxes) - np.array([left, top, left, top]), right - left, bottom - top)
