"""Where a photo is, whether it is still the same file, and which name in someone else's list means it."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar

T = TypeVar("T")
Parts = tuple[str, ...]


def stamp_of(path: str | Path) -> tuple[int, int, int] | None:
    """Its inode, size and time, one of which changes with its content. None if it is out of reach."""
    with suppress(OSError, ValueError):
        return (status := os.stat(path)).st_ino, status.st_size, status.st_mtime_ns
    return None


def sha256_of(image: str) -> str | None:
    """None for a file that cannot be read, and for a pipe, which can be read only once."""
    if os.path.isfile(image):
        with suppress(OSError), open(image, "rb", buffering=0) as file:
            digest = hashlib.sha256()  # `file_digest` first clears a buffer, which takes longer than a small file
            while piece := file.read(2**16):
                digest.update(piece)
            return digest.hexdigest()
    return None


def place_of(image: str, resolve: Callable[[str], str] = os.path.realpath) -> str:
    """One spelling for all routes to a file. A link to a photo is a photo of its own, so only folders are resolved."""
    folder, name = os.path.split(image)
    return os.path.join(resolve(folder), name)


def path_from(folder: Path, image: str) -> str:
    path = place_of(image)
    with suppress(ValueError):  # no relative path leads to another drive
        path = os.path.relpath(path, folder)
    return path.replace(os.sep, "/")


class ByEnding(Generic[T]):
    """For names whose paths start in another folder than ours."""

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
