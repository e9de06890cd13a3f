"""A model folder's trained parts, each a JSON file of dimensions beside its safetensors, and which `--model` means.

Importing this does not import PyTorch, so a finished run answers at once.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from safetensors import SafetensorError

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json, write_bytes, write_json
from diverse_asg.options import FAST, SHIPPED, SHIPPED_MODEL

if TYPE_CHECKING:
    from torch import nn

VERSION = 1
Part = TypeVar("Part", bound="nn.Module")
LSTM, ADAPTER, CLASSIFIER = "captioner", "adapter", "relations"  # the names of each part's files in a model folder


def save_part(folder: Path, name: str, model: nn.Module, about: dict[str, Any]) -> None:
    """In fp16, which halves the file and changes no measured score."""
    from safetensors.torch import save

    tensors = {key: tensor.cpu().half().contiguous() for key, tensor in model.state_dict().items()}
    write_bytes(folder / f"{name}.safetensors", save(tensors))
    write_json(folder / f"{name}.json", {"version": VERSION, **about})


def load_part(folder: Path, name: str, build: Callable[[dict[str, Any]], Part]) -> Part:
    """`build` makes the empty model from the JSON file's content."""
    from safetensors.torch import load_file

    path = folder / f"{name}.json"
    if not path.is_file():
        raise InputError(f"{folder}: no {name}.json here; `diverse-asg train {name} STORE --output {folder}` writes it")
    content = read_json(path)
    try:
        check_version(content["version"], VERSION, path)
        model = build(content)
        model.load_state_dict(load_file(folder / f"{name}.safetensors"))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, OSError, SafetensorError) as error:
        raise InputError(f"{folder}: {name} is damaged ({' '.join(str(error).split())[:200]})") from None
    return model.eval()


@dataclass(frozen=True)
class ModelChoice:
    folder: Path  # of the decoder and its lexicon
    part: str  # `LSTM` or `ADAPTER`
    classifier_folder: Path

    @property
    def is_shipped(self) -> bool:
        """Of the decoder."""
        return self.folder == SHIPPED_MODEL

    @cached_property
    def digest(self) -> str:
        """Of the trained weights. Results record it, so that a resumed run does not mix two models."""
        paths = self.folder / f"{self.part}.safetensors", self.classifier_folder / f"{CLASSIFIER}.safetensors"
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.is_file())).hexdigest()[:12]


def choose_model(model: str | os.PathLike[str] | None) -> ModelChoice:
    """A part that a folder lacks is the shipped one. A folder named `fast` or `shipped` wins if it holds a model."""
    folder = Path(model or SHIPPED_MODEL)
    if str(folder) in (FAST, SHIPPED) and not (folder / "lexicon.json").is_file():
        return ModelChoice(SHIPPED_MODEL, LSTM, SHIPPED_MODEL) if str(folder) == FAST else choose_model(None)
    decoder = next((part for part in (ADAPTER, LSTM) if holds(folder, part)), None)
    if decoder:
        return ModelChoice(folder, decoder, folder if holds(folder, CLASSIFIER) else SHIPPED_MODEL)
    return (
        ModelChoice(SHIPPED_MODEL, choose_model(None).part, folder)
        if holds(folder, CLASSIFIER)
        else ModelChoice(folder, LSTM, folder)
    )


def holds(folder: Path, part: str) -> bool:
    return (folder / f"{part}.json").is_file()
