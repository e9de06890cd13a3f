"""Which files of a folder are photos."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.photo import SUFFIXES


def photos_in(folder: Path) -> Iterator[Path]:
    """Recursively, sorted by name. Hidden files and folders are passed over; a linked folder is read once."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for name in sorted(files):
            if not name.startswith(".") and Path(name).suffix.lower() in SUFFIXES:
                yield Path(parent, name)
