"""Everything that decides which captions a photo gets. Importing this costs nothing, so mistakes are told at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from diverse_asg.errors import InputError

SHIPPED_MODEL = Path(__file__).parent / "weights"
FAST = "fast"  # in place of a model's folder: the shipped LSTM
MAX_CAPTIONS = 200
DEFAULT_DIVERSITY = 0.5
DEFAULT_SAMPLER = "coverage"
DETAILS = ("low", "medium", "high")


@dataclass(frozen=True)
class Options:
    n: int = 10
    seed: int = 0
    sampler: str = DEFAULT_SAMPLER
    diversity: float = DEFAULT_DIVERSITY  # 0 is safest, 1 most varied
    detail: str = "medium"
    focus: tuple[float, float, float, float] | None = None  # in pixels
    verify: bool = False  # also check each candidate against the picture with SigLIP's text tower

    def __post_init__(self) -> None:
        if not isinstance(self.n, int) or not 1 <= self.n <= MAX_CAPTIONS:
            raise InputError(f"n is {self.n!r}; it must be a whole number from 1 to {MAX_CAPTIONS}")
        if not 0 <= self.diversity <= 1:
            raise InputError(f"diversity is {self.diversity}; it must be from 0 to 1")
        if self.detail not in DETAILS:
            raise InputError(f"unknown detail {self.detail!r}; choose from {', '.join(DETAILS)}")
        if (box := self.focus) is not None and not (
            len(box) == 4 and all(map(math.isfinite, box)) and box[0] < box[2] and box[1] < box[3]
        ):
            raise InputError(f"focus is {box}; it must be X1,Y1,X2,Y2 in pixels, with X1 < X2 and Y1 < Y2")
