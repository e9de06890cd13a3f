"""What a writer is given of each result, and what is kept so that a later run can tell which picture it is of."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diverse_asg.io.places import path_from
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
