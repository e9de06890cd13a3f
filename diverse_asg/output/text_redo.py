"""`--redo` on `txt` files."""

from __future__ import annotations

import os
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.places import place_of, sha256_of
from diverse_asg.output.rewriting import keep_replaced
from diverse_asg.output.text_files import TextFiles, holds_text


class RedoneTextFiles(TextFiles):
    def __init__(self, arguments: Sequence[str], folder: Path | None) -> None:
        super().__init__(arguments, folder, overwrite=False)
        self.earlier, self.precisions = [], set()  # any settings will do
        self._target = cache(self._find_target)  # before this run adds folders

    def target(self, image: str) -> Path:
        return self._target(image)

    def _find_target(self, image: str) -> Path:
        """The first run may have mirrored a folder further up or down than this one names."""
        usual = super().target(image)
        if self.folder is None:
            return usual
        parts = Path(os.path.abspath(image)).with_suffix(".txt").parts
        files = [self.folder.joinpath(*parts[at:]) for at in range(1, len(parts))]
        own = [file for file in files if self._is_at(file, image)] or [f for f in files if self._is_of(f, image)]
        deeper = [file for file in files if len(file.parts) > len(usual.parts) and os.path.isdir(file.parent)]
        return [*own, *deeper, usual][0]

    def _is_at(self, file: Path, image: str) -> bool:
        origin = self.ledger.origin(file)
        return bool(origin and origin.path and place_of(os.path.join(file.parent, origin.path)) == place_of(image))

    def _is_of(self, file: Path, image: str) -> bool:
        origin = self.ledger.origin(file)
        return bool(origin and origin.sha256 and origin.sha256 == sha256_of(image))

    def _verdict_on_text(self, image: str, target: Path) -> str | InputError | None:
        origin = self.ledger.origin(target)
        if origin and origin.sha256 and not (self._is_at(target, image) or self._is_of(target, image)):
            return InputError(f"{image}: refused, because {target} is of another picture; delete that file first")
        return image

    def _make_way(self, image: str, target: Path) -> None:
        if holds_text(target):
            old, origin = target.read_bytes(), self.ledger.origin(target)
            if origin is None or origin.checksum != zlib.crc32(old):
                copy = keep_replaced(old, target)
                note(f"note: {target}: may have held a person's captions, which are now in {copy}")
