"""Training photos as the language model's tokens. Each is read once, and then kept beside the store's regions."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.lm.picture import PictureReader
from diverse_asg.errors import InputError
from diverse_asg.io.files import write_bytes
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.backbone import Backbone


class Pictures:
    def __init__(self, store: Store, base: Backbone, runtime: Runtime, side: int, cache: Path | None) -> None:
        self.folder = store.folder / f"pictures-{base.revision}-{side}"
        self.base, self.runtime, self.side, self.cache = base, runtime, side, cache

    @cached_property
    def _reader(self) -> PictureReader:
        return PictureReader(self.base, self.runtime, self.side, self.cache)

    def check(self, record: Record) -> None:
        if not (self._path(record).exists() or Path(str(record.image)).exists()):
            raise InputError(f"{record.image}: is gone, and the language model has yet to see it")

    def __call__(self, record: Record) -> Tensor:
        try:
            tokens = load_file(self._path(record))["tokens"]
        except (OSError, SafetensorError):  # not read yet, or damaged
            tokens = self._reader(load_photo(str(record.image))).cpu()
            write_bytes(self._path(record), save({"tokens": tokens}))
        return tokens.to(self.runtime.device).float()

    def _path(self, record: Record) -> Path:
        return self.folder / f"{record.first_row}.safetensors"
