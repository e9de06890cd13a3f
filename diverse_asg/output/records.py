"""What a writer is given of each result, and what is kept so that a later run can tell which picture it is of."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diverse_asg.result import Result

Settings = dict[str, Any]
REDONE = "redone"  # among the settings of a result that `--redo` wrote, which bind no later run


@dataclass(frozen=True)
class Entry:
    result: Result
    settings: Settings
    place: str  # leads to the photo from the working folder, which the result's own name may not
    content: dict[str, Any] | None = None  # of a result that was read from a file: its JSON, with keys of others


@dataclass(frozen=True)
class Record:
    """Release 0.1 kept only the name and the size."""

    image: str  # as it was typed
    width: int = 0
    height: int = 0
    notes: tuple[str, ...] = ()
    sha256: str | None = None
    path: str | None = None  # from the folder of the results

    @classmethod
    def of(cls, entry: Entry, folder: Path | None = None) -> Record:
        result, path = entry.result, None if folder is None else path_from(folder, entry.place)
        return cls(result.image, result.width, result.height, result.notes, result.sha256, path)


def sha256_of(image: str) -> str | None:
    """None for a file that cannot be read, and for a pipe, which can be read only once."""
    if os.path.isfile(image):
        with suppress(OSError), open(image, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def place_of(image: str) -> str:
    """One spelling for all routes to a file. A link to a photo is a photo of its own, so only folders are resolved."""
    folder, name = os.path.split(image)
    return os.path.join(os.path.realpath(folder), name)


def path_from(folder: Path, image: str) -> str:
    path = place_of(image)
    with suppress(ValueError):  # no relative path leads to another drive
        path = os.path.relpath(path, folder)
    return path.replace(os.sep, "/")
