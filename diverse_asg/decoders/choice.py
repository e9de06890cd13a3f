"""Which parts `--model` means. Importing this costs nothing, so a finished run answers at once."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from diverse_asg.options import FAST, SHIPPED, SHIPPED_MODEL

LSTM, ADAPTER, CLASSIFIER = "captioner", "adapter", "relations"  # the names of each part's files in a model folder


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
