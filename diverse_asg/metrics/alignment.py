"""NW: the Needleman-Wunsch alignment of two captions' nouns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

GAP = -1.0


def needleman_wunsch(first: Sequence[str], second: Sequence[str], likeness: Callable[[str, str], float]) -> float:
    """A match scores the two nouns' `likeness`, a gap -1; over the longer length."""
    row = [GAP * at for at in range(len(second) + 1)]
    for noun in first:
        above, row = row, [row[0] + GAP]
        for at, other in enumerate(second):
            row.append(max(above[at] + likeness(noun, other), above[at + 1] + GAP, row[at] + GAP))
    return row[-1] / max(len(first), len(second)) if first or second else 1.0
