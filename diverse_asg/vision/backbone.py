"""Finding a backbone's files, and keeping a converted copy of the tensors that captioning needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.runtime.tensor_files import kept
from diverse_asg.vision.hub import (
    CONFIG,
    DETECTOR,
    ENCODER,
    LANGUAGE_MODEL,
    PICTURE_WEIGHTS,
    PINS,
    WEIGHTS,
    Unavailable,
    fetch,
    fingerprint,
)

__all__ = ["DETECTOR", "ENCODER", "LANGUAGE_MODEL", "WEIGHTS", "Backbone", "Unavailable"]

CONVERSION_VERSION = 3


@dataclass(frozen=True)
class Backbone:
    """`revision` is a fingerprint of the weights, so a hub download and a copy in a folder compare equal."""

    name: str
    folder: Path
    revision: str

    @classmethod
    def find(cls, name: str, option: str, also: tuple[str, ...] = (), for_pictures: bool = False) -> Backbone:
        """`name` is a folder or a hub id; `option` is how the user would name a folder instead.

        `also` names the files that are needed beside the config and the weights. Raises `Unavailable` if they are not
        cached and the hub is out of reach. With `for_pictures`, a download leaves out the text tower.
        """
        files, folder = (CONFIG, *also, WEIGHTS), Path(name)
        if not folder.is_dir():
            remedy = f"put its {', '.join(files[:-1])} and {WEIGHTS} in a folder and pass {option} FOLDER"
            folder = fetch(name, files, remedy, for_pictures)
            if not (folder / WEIGHTS).is_file():
                return cls(name, folder, PINS[name].fingerprint)
        if missing := [file for file in reversed(files) if not (folder / file).is_file()]:
            raise InputError(f"{folder}: no {missing[0]} here; {option} takes a model's folder or its hub name")
        return cls(name, folder, fingerprint(folder / WEIGHTS))

    def whole(self) -> Backbone:
        """With its text tower, which is downloaded if it was left out."""
        if (self.folder / WEIGHTS).is_file():
            return self
        return replace(self, folder=fetch(self.name, (CONFIG, WEIGHTS), "run `diverse-asg download` with a network"))

    def vision_config(self, model_type: str) -> dict[str, Any]:
        config = read_json(self.folder / CONFIG)
        if config.get("model_type") != model_type:
            raise InputError(f"{self.name}: is a {config.get('model_type')} model, but a {model_type} one is needed")
        return dict(config.get("vision_config") or {})

    def tensors(self, wanted: Callable[[str], bool], dtype: torch.dtype) -> dict[str, Tensor]:
        """The wanted tensors, with the towers' matrices in `dtype`; all else stays fp32."""
        if dtype == torch.float32:
            return self._read(wanted, dtype)
        return self.converted(str(dtype).removeprefix("torch."), lambda: self._read(wanted, dtype))

    def converted(self, form: str, convert: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """What `convert` gives, computed once on this machine."""
        return kept(f"{self.revision}-{form}-v{CONVERSION_VERSION}", convert)

    def tensor(self, key: str) -> Tensor:
        """As published."""
        with self._opened() as weights:
            return weights.get_tensor(key)

    def _read(self, wanted: Callable[[str], bool], dtype: torch.dtype) -> dict[str, Tensor]:
        with self._opened() as weights:
            tensors = ((key, weights.get_tensor(key)) for key in filter(wanted, weights.keys()))
            return {key: t.to(dtype if ".layers." in key and t.ndim == 2 else torch.float32) for key, t in tensors}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        path = self.folder / (WEIGHTS if (self.folder / WEIGHTS).is_file() else PICTURE_WEIGHTS)
        try:
            with safe_open(path, "pt", backend="pread") as weights:  # Windows charges each mapping in full
                yield weights
        except SafetensorError as error:
            raise InputError(f"{path}: damaged ({error}); download it again") from None
