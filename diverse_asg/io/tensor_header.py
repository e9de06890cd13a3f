"""The header of a safetensors file. Its library does not tell where a tensor lies."""

from __future__ import annotations

import json
from typing import IO, Any

LENGTH_BYTES = 8
Entries = dict[str, Any]  # by name: `dtype`, `shape`, and `data_offsets` from the end of the header


def read_header(file: IO[bytes]) -> tuple[int, Entries]:
    """Its size in bytes, and the tensors that it lists."""
    length = int.from_bytes(file.read(LENGTH_BYTES), "little")
    entries = json.loads(file.read(length))
    entries.pop("__metadata__", None)
    return LENGTH_BYTES + length, entries
