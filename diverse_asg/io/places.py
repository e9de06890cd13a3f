"""Where a result's photo is, and whether it is still the same file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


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
