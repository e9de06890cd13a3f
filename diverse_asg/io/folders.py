"""Which files of a folder are photos."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.photo import SUFFIXES


def photos_in(folder: Path, on_error: Callable[[InputError], None] | None = None) -> Iterator[Path]:
    """Recursively, sorted by name. Hidden files and folders are passed over; a linked folder is read once."""

    def refuse(error: OSError) -> None:
        refusal = InputError(f"{error.filename}: {error.strerror}")
        if on_error is None:
            raise refusal
        on_error(refusal)

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for name in sorted(files):
            path = Path(parent, name)
            if not name.startswith(".") and path.suffix.lower() in SUFFIXES and not path.is_fifo():
                yield path
