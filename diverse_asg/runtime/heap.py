"""The C library's heap, where that is glibc's. Elsewhere these do nothing."""

from __future__ import annotations

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8  # as in malloc.h
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_free_memory() -> None:
    """Or each layer's activations would go back to the system, only to be faulted in again for the next."""
    if _glibc:
        _glibc.mallopt(TRIM_THRESHOLD, 256 << 20)
        _glibc.mallopt(MMAP_THRESHOLD, 32 << 20)
        _glibc.mallopt(ARENA_MAX, 1)  # or each lane would keep its own


def release_free_memory() -> None:
    """Gives back the holes that loading leaves among the weights."""
    if _glibc:
        _glibc.malloc_trim(0)
