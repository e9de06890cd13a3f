"""All that the models know of one box. The same record is computed from a photo and kept in a prepared store."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

LABELS_PER_REGION = 6
RegionTable = NDArray[np.void]


def region_dtype(width: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("box", "<f4", 4),  # fractions of the picture
            ("feature", "<f2", width),  # the region encoder's unit vector
            ("labels", "<i2", LABELS_PER_REGION),  # ids in `Lexicon.nouns`, best first
            ("label_scores", "<f2", LABELS_PER_REGION),  # 0 where there is no label
        ]
    )
