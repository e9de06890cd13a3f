"""What safetensors lacks: a checksum, without which flipped bytes are read as other numbers, and single rows."""

from __future__ import annotations

import json
import logging
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from diverse_asg.io.files import replacing

log = logging.getLogger(__name__)

Tensors = dict[str, Tensor]
FLOATS = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
_locations = WeakTensorKeyDictionary()


class Location(NamedTuple):
    file: Path
    offset: int


def location_of(tensor: Tensor) -> Location | None:
    """Where the bytes of a tensor from `cached` lie, so that another library can map them by itself."""
    return _locations.get(tensor)


def row_reader(path: Path, key: str) -> Callable[[Sequence[int]], Tensor]:
    """Of a matrix. The mapping is read-only: Windows counts a copy-on-write one as memory in use, all of it."""
    with open(path, "rb") as file:
        start, entries = _read_header(file)
    dtype, (height, width), (offset, _) = (entries[key][part] for part in ("dtype", "shape", "data_offsets"))
    table = partial(np.memmap, path.absolute(), np.uint8, "r", start + offset, (height, width * FLOATS[dtype].itemsize))
    return lambda rows: torch.from_numpy(table()[list(rows)]).view(FLOATS[dtype])


def cached(name: str, make: Callable[[], Tensors]) -> Tensors:
    """What `make` gives, from the user's cache folder. It is made once, and again if the copy is damaged.

    The tensors are mapped, and take no memory until they are read.
    """
    path = Path(os.environ.get("DIVERSE_ASG_CACHE") or user_cache_path("diverse-asg"), f"{name}.safetensors")
    if load_checked(path) is not None:
        return _mapped(path)
    if os.path.exists(path):
        fault = "is damaged" if os.access(path, os.R_OK) else "may not be read by this user"
        log.warning("%s %s, so it is converted again", path, fault)
        with suppress(OSError):
            path.unlink()  # now, for later it may be the sound file of a rival run, which is about to map it
    tensors = make()
    try:
        _write(tensors, path)
        return _mapped(path)
    except OSError as error:
        _note_unwritable(path.parent, error.strerror or str(error))
        return tensors


def _read_header(file: IO[bytes]) -> tuple[int, dict[str, Any]]:
    """Its size in bytes, and by tensor the `dtype`, the `shape` and the `data_offsets` from the header's end."""
    length = int.from_bytes(file.read(8), "little")
    return 8 + length, json.loads(file.read(length))


def _mapped(path: Path) -> Tensors:
    with open(resolved := path.resolve(), "rb") as file:
        start, entries = _read_header(file)
    tensors = load_file(resolved)
    for key, tensor in tensors.items():
        _locations[tensor] = Location(resolved, start + entries[key]["data_offsets"][0])
    return tensors


@cache
def _note_unwritable(folder: Path, cause: str) -> None:
    log.warning("cannot cache the converted models in %s, so each start will convert them: %s", folder, cause)


def save_checked(tensors: Tensors, path: Path) -> None:
    """Raises `OSError` if it cannot."""
    path.unlink(missing_ok=True)  # or it would pass on permissions that shut other users out
    _write(tensors, path)


def _write(tensors: Tensors, path: Path) -> None:
    try:
        with replacing(path) as scratch:
            save_file(tensors, scratch, _checksum(tensors))
    except SafetensorError as error:  # its word for a full disk
        raise OSError(str(error)) from error


def load_checked(path: Path) -> Tensors | None:
    """None if the file is absent or damaged."""
    try:
        with safe_open(path, "pt") as file:
            recorded, keys = file.metadata(), file.keys()
            tensors = {key: file.get_tensor(key) for key in keys}
    except (OSError, SafetensorError):
        return None
    return tensors if recorded == _checksum(tensors) else None


def _checksum(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """Of names, types, shapes and bytes. CRC-32 is made for accidents, and runs at gigabytes a second."""
    crc = 0
    for key, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data, crc)
    return {"crc32": f"{crc:08x}"}
