"""`--cache`: a tower's tokens for each picture that it has seen."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from diverse_asg.photo import Photo
from diverse_asg.runtime.tensor_files import Tensors, load_checked, save_checked

log = logging.getLogger(__name__)


class TokenCache:
    def __init__(self, folder: Path, tokens: int, dtype: torch.dtype, norm: torch.nn.LayerNorm) -> None:
        """`norm` is the tower's last layer."""
        gain, shift = norm.weight.cpu(), norm.bias.cpu()
        self.folder, self.shape, self.dtype = folder, (1, tokens, len(gain)), dtype
        self.limit = 1.02 * (gain.abs() * len(gain) ** 0.5 + shift.abs())  # of what it can give, and bf16's rounding
        self.warned = False

    def tokens(self, photo: Photo, compute: Callable[[], Tensor]) -> Tensor:
        """An entry that is absent or damaged is computed and written."""
        key = hashlib.sha256(repr(photo.image.size).encode() + photo.image.tobytes()).hexdigest()[:32]
        path = self.folder / key[:2] / f"{key}.safetensors"
        if entry := load_checked(path, self._is_plausible):
            return entry["tokens"]
        tokens = compute()
        try:
            save_checked({"tokens": tokens.cpu()}, path)
        except OSError as error:
            if not self.warned:
                log.warning("cannot write to the cache %s, so later runs will compute again: %s", self.folder, error)
            self.warned = True
        return tokens

    def _is_plausible(self, entry: Tensors) -> bool:
        """For the entries of release 0.1, which have no checksum."""
        tokens = entry.get("tokens")
        if tokens is None or tokens.shape != self.shape or tokens.dtype != self.dtype:
            return False
        sizes = tokens.abs()
        return bool((sizes <= self.limit).all() and sizes.amax(-1).all())  # a blanked stretch gives a token of zeros
