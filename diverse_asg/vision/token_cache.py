"""`--cache`: a tower's tokens for each picture that it has seen."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from diverse_asg.photo import Photo
from diverse_asg.runtime.tensor_files import load_checked, save_checked

log = logging.getLogger(__name__)


class TokenCache:
    def __init__(self, folder: Path) -> None:
        self.folder, self.warned = folder, False

    def tokens(self, photo: Photo, compute: Callable[[], Tensor]) -> Tensor:
        """An entry that is absent or damaged is computed and written."""
        key = hashlib.sha256(repr(photo.image.size).encode() + photo.image.tobytes()).hexdigest()[:32]
        path = self.folder / key[:2] / f"{key}.safetensors"
        if entry := load_checked(path):
            return entry["tokens"]
        tokens = compute()
        try:
            save_checked({"tokens": tokens.cpu()}, path)
        except OSError as error:
            if not self.warned:
                log.warning("cannot write to the cache %s, so later runs will compute again: %s", self.folder, error)
            self.warned = True
        return tokens
