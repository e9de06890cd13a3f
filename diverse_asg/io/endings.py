"""Finding a photo in someone else's list of names, whose paths start in another folder than ours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Generic, TypeVar

T = TypeVar("T")
Parts = tuple[str, ...]


class ByEnding(Generic[T]):
    def __init__(self, named: Iterable[tuple[str, T]]) -> None:
        self._whole, self._ending = defaultdict[Parts, list[T]](list), defaultdict[Parts, list[T]](list)
        for name, value in named:
            for at, ending in enumerate(endings(name)):
                (self._ending if at else self._whole)[ending].append(value)

    def find(self, name: str) -> list[T]:
        """The values whose names share the longest end with this one. A name that is no more than that end wins."""
        found = (self._whole.get(ending) or self._ending.get(ending) for ending in endings(name))
        return next(filter(None, found), [])


def endings(name: str) -> list[Parts]:
    """The longest first."""
    parts = PureWindowsPath(name).parts  # which splits at both kinds of slash
    return [parts[at:] for at in range(len(parts))]
