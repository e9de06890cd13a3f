"""Cached tensors with a checksum. safetensors has none, and reads a file with flipped bytes as other numbers."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from diverse_asg.io.files import replacing

Tensors = dict[str, Tensor]


def save_checked(tensors: Tensors, path: Path) -> None:
    """Raises `OSError` if it cannot."""
    try:
        with replacing(path) as scratch:
            save_file(tensors, scratch, _checksum(tensors))
    except SafetensorError as error:  # its word for a full disk
        raise OSError(str(error)) from error


def load_checked(path: Path, plausible: Callable[[Tensors], bool] | None = None) -> Tensors | None:
    """None if the file is absent or damaged. One that was saved without a checksum counts only if it is `plausible`."""
    try:
        with safe_open(path, "pt") as file:
            recorded, keys = file.metadata(), file.keys()
            tensors = {key: file.get_tensor(key) for key in keys}
    except (OSError, SafetensorError):
        return None
    whole = plausible(tensors) if plausible and not recorded else recorded == _checksum(tensors)
    return tensors if whole else None


def _checksum(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """Of names, types, shapes and bytes. CRC-32 is made for accidents, and runs at gigabytes a second."""
    crc = 0
    for key, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data, crc)
    return {"crc32": f"{crc:08x}"}
