"""Telling that memory ran out, from the many errors that Python and PyTorch raise for it."""

from __future__ import annotations

import errno
import re

# PyTorch raises a RuntimeError for all of these, and has a class of its own for only some of the GPU's.
_ON_GPU = re.compile(r"(CUDA|HIP|MPS)\b.*out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED")
_ON_CPU = re.compile(r"DefaultCPUAllocator|std::bad_alloc|Cannot allocate memory")


def memory_shortage(error: BaseException | None) -> str | None:
    """What to tell the user, if that is the cause of this error or of one that it was raised in place of."""
    while error is not None:
        message = str(error) if isinstance(error, RuntimeError) else ""
        if _ON_GPU.search(message):
            return "the GPU ran out of memory; free some of it or pass --device cpu, and run the command again"
        refused = isinstance(error, OSError) and error.errno == errno.ENOMEM
        if isinstance(error, MemoryError) or refused or _ON_CPU.search(message):
            return "out of memory; close other programs or allow this one more, and run the command again"
        error = error.__context__
    return None
