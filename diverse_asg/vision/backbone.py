"""Finding a backbone's files, and keeping a converted copy of the tensors that captioning needs."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json, replacing

log = logging.getLogger(__name__)

ENCODER = "google/siglip-base-patch16-224"
DETECTOR = "google/owlvit-base-patch32"
LANGUAGE_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
WEIGHTS = "model.safetensors"
CONVERSION_VERSION = 1


@dataclass(frozen=True)
class Backbone:
    """`revision` is a fingerprint of the weights, so a hub download and a copy in a folder compare equal."""

    name: str
    folder: Path
    revision: str

    @classmethod
    def find(cls, name: str, option: str, also: tuple[str, ...] = ()) -> Backbone:
        """`name` is a folder or a hub id; `option` is how the user would name a folder instead.

        `also` names the files that are needed beside the config and the weights.
        """
        folder = Path(name) if Path(name).is_dir() else _from_hub(name, option, also)
        if not (folder / WEIGHTS).is_file():
            raise InputError(f"{folder}: no {WEIGHTS} here; {option} takes a model's folder or its hub name")
        return cls(name, folder, _fingerprint(folder / WEIGHTS))

    def vision_config(self, model_type: str) -> dict[str, Any]:
        config = read_json(self.folder / "config.json")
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
        path = cache_folder() / f"{self.revision}-{form}-v{CONVERSION_VERSION}.safetensors"
        try:
            return load_file(path)
        except (OSError, SafetensorError):
            tensors = convert()  # not converted yet, or damaged
        try:
            with replacing(path) as scratch:
                save_file(tensors, scratch)
        except (OSError, SafetensorError) as error:
            log.warning("cannot cache the converted %s, so each start will convert it: %s", self.name, error)
        return tensors

    def _read(self, wanted: Callable[[str], bool], dtype: torch.dtype) -> dict[str, Tensor]:
        tensors = {}
        try:
            with safe_open(self.folder / WEIGHTS, "pt") as weights:
                for key in filter(wanted, weights.keys()):
                    tensor = weights.get_tensor(key)
                    tensors[key] = tensor.to(dtype if ".layers." in key and tensor.ndim == 2 else torch.float32)
        except SafetensorError as error:
            raise InputError(f"{self.folder / WEIGHTS}: damaged ({error}); download it again") from None
        return tensors


def cache_folder() -> Path:
    return Path(os.environ.get("DIVERSE_ASG_CACHE") or user_cache_path("diverse-asg"))


def _fingerprint(weights: Path) -> str:
    """Hashes 64 evenly spaced blocks: any retraining changes them, and the whole file would take a second."""
    size = weights.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with weights.open("rb") as file:
        for block in range(64):
            file.seek(size * block // 64)
            digest.update(file.read(4096))
    return digest.hexdigest()[:16]


def _from_hub(name: str, option: str, also: tuple[str, ...]) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    try:
        cached = [hub.try_to_load_from_cache(name, file) for file in ("config.json", WEIGHTS, *also)]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        size = hub.get_hf_file_metadata(hub.hf_hub_url(name, WEIGHTS), timeout=20).size or 0
        log.warning("downloading %s (%d MB), once", name, size / 1e6)
        for file in ("config.json", *also):
            hub.hf_hub_download(name, file)
        return Path(hub.hf_hub_download(name, WEIGHTS)).parent
    except Exception as error:  # the hub client passes on its transport's errors too
        raise InputError(
            f"{name} is not a folder, is not cached and cannot be downloaded ({type(error).__name__}); "
            f"put its config.json and {WEIGHTS} in a folder and pass {option} FOLDER"
        ) from None
