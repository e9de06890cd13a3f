"""One writer at a time for a file or folder of results."""

from __future__ import annotations

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from diverse_asg.errors import InputError

log = logging.getLogger(__name__)

BUSY = "another run is writing to it"
NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS)


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Locks a file under all of its names."""
    real = Path(os.path.realpath(output))
    with only_writer(real.with_name(f".{real.name}.lock"), output), _lock_content(real, output):
        yield


@contextmanager
def only_writer(lock_file: Path, output: Path) -> Iterator[None]:
    """On a drive that has no locks, it goes on without one."""
    lock: AbstractContextManager[object] = nullcontext()
    try:
        lock = FileLock(lock_file, timeout=0).acquire()
    except Timeout:
        raise InputError(f"{output}: {BUSY}") from None
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        _note_no_locks(output)
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            lock_file.unlink()


@cache
def _note_no_locks(output: Path) -> None:
    log.warning("%s: its drive has no locks, so do not let two runs write to it at once", output)


@contextmanager
def _lock_content(real: Path, output: Path) -> Iterator[None]:
    """A hard link has a lock file of its own, so the file itself is locked too, where the system can."""
    if sys.platform == "win32" or not real.exists():
        yield
        return
    import fcntl

    with real.open("r+b") as file:  # which refuses a read-only file, as a rename would not
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{output}: {BUSY}") from None
        except OSError:  # a network drive without locks
            pass
        yield
