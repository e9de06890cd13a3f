"""The region encoder's protocol, and all that the models know of one box, which a prepared store keeps too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import Array

if TYPE_CHECKING:
    from torch import Tensor

LABELS_PER_REGION = 6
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
