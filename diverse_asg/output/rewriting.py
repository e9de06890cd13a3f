"""Changing the middle of a results file: a whole new copy takes its place, so a kill leaves the old or the new."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO


class Rewriter:
    """Make it before the file is read, and use it only under the file's lock."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file, self.path, self._real = file, path, path.resolve()
        self._stamp = _stamp(self._real)

    def rewrite(self, pieces: Iterable[bytes]) -> None:
        scratch = hidden(self._real, "part")
        self._check_untouched()
        try:
            store(scratch, pieces)
            shutil.copymode(self._real, scratch)
            stamp = _stamp(scratch)
            self._check_untouched()
            self.file.close()  # Windows replaces no open file
            os.replace(scratch, self._real)
            self._stamp = stamp
        finally:
            scratch.unlink(missing_ok=True)

    def _check_untouched(self) -> None:
        if _stamp(self._real) != self._stamp:  # an editor takes no lock
            raise OSError(errno.EBUSY, "was changed during this run, and is left as it is; run again", str(self.path))


def store(path: Path, pieces: Iterable[bytes], mode: str = "wb") -> None:
    """On the disk itself by the time this returns."""
    with path.open(mode) as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def keep_replaced(old: bytes, results: Path) -> Path:
    """Adds to the copy of what redos took out of a file, and gives that copy's path."""
    copy = results.with_name(f"{results.name}.replaced")
    store(copy, [old, b"\n" * (not old.endswith(b"\n"))], "ab")
    return copy


def hidden(results: Path, kind: str) -> Path:
    return results.with_name(f".{results.name}.{kind}")


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
