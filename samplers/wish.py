"""What a user may ask of any sampler."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Detail:
    relations: tuple[float, ...]  # the chance of 0, 1, 2... relations
    attribute_odds: float  # multiplies the odds of each further attribute


DETAILS = {
    "low": Detail((0.2, 0.8), 0.4),
    "medium": Detail((0.0, 0.3, 0.55, 0.15), 2.2),
    "high": Detail((0.0, 0.0, 0.0, 0.6, 0.4), 3.0),
}


@dataclass(frozen=True)
class Wish:
    detail: Detail = DETAILS["medium"]
    root: str | None = None  # the node that every subgraph must start from
