"""Which files of a folder are photos."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.photo import RAW_SUFFIXES, SUFFIXES

# The thumbnails, bins and snapshots that systems keep for themselves, in lower case.
SYSTEM_FOLDERS = frozenset(
    {
        *("@eadir", "#recycle", "#snapshot", "@sharebin", "@sharesnap"),  # Synology
        *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
        *("~snapshot", "~snapsht"),  # NetApp
        *("$recycle.bin", "system volume information"),  # Windows
        *("__macosx", "network trash folder"),  # macOS
        "lost+found",
    }
)
OLD_WINDOWS_BINS = ("RECYCLER", "RECYCLED")  # in other letters, these are words that a user may choose


def photos_in(
    folder: Path, on_error: Callable[[InputError], None] | None = None, on_raw: Callable[[Path], None] | None = None
) -> Iterator[Path]:
    """Recursively, sorted by name. A linked folder is read once.

    Hidden files and folders, systems' own folders and camera raw files are passed over; `on_raw` is told of the last.
    """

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
        folders[:] = sorted(name for name in folders if _is_the_users(name))
        for name in sorted(name for name in files if not name.startswith(".")):
            path = Path(parent, name)
            if path.suffix.lower() in SUFFIXES and not path.is_fifo():
                yield path
            elif on_raw and path.suffix.lower() in RAW_SUFFIXES:
                on_raw(path)


def _is_the_users(folder: str) -> bool:
    return not (folder.startswith(".") or folder.lower() in SYSTEM_FOLDERS or folder in OLD_WINDOWS_BINS)
