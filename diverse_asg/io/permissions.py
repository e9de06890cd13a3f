"""Who may read the files that we make: whom the umask allows, and of a copy, only those who may read the original."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

OWNER = stat.S_IRUSR | stat.S_IWUSR


def create(path: Path, copy_of: Path | None = None, in_place_of: Path | None = None) -> int:
    """Make an empty file that is as private as these two, where they exist. Raises `FileExistsError` if it is there.

    Returns the mode that it should end with. Until then its owner may write it, even in place of a read-only file.
    """
    original, replaced = _status(copy_of), _status(in_place_of)
    mode = stat.S_IMODE(replaced.st_mode) if replaced else 0o666
    if original:
        mode &= original.st_mode | OWNER
    path.touch(mode | OWNER, exist_ok=False)
    made = path.stat()
    if not replaced:
        mode = stat.S_IMODE(made.st_mode)  # less the umask
    if (model := replaced or original) and model.st_gid != made.st_gid:
        try:
            os.chown(path, -1, model.st_gid)
        except OSError:  # we are not in that group, so ours gets no more than anyone
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if mode | OWNER != stat.S_IMODE(made.st_mode):
        set_mode(path, mode | OWNER)
    return mode


def narrow(path: Path, copy_of: Path | None) -> None:
    """Make a file that is there already as private as its original, if that exists."""
    if (original := _status(copy_of)) and (mode := stat.S_IMODE(path.stat().st_mode)) & ~(original.st_mode | OWNER):
        set_mode(path, mode & (original.st_mode | OWNER))


def set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # some network and FAT drives have no permissions
        path.chmod(mode)


def _status(path: Path | None) -> os.stat_result | None:
    try:
        return path.stat() if path else None
    except (FileNotFoundError, NotADirectoryError):
        return None
