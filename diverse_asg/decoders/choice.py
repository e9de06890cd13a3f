"""Which decoder `--model` means. Importing this costs nothing, so a finished run answers at once."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from diverse_asg.options import FAST, SHIPPED_MODEL

LSTM, ADAPTER = "captioner", "adapter"  # the names of each decoder's files in a model folder


@dataclass(frozen=True)
class Choice:
    folder: Path
    part: str  # `LSTM` or `ADAPTER`

    @cached_property
    def digest(self) -> str:
        """Of the trained weights. Results record it, so that a resumed run does not mix two models."""
        paths = (self.folder / f"{part}.safetensors" for part in (self.part, "relations"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.is_file())).hexdigest()[:12]


def choose_model(model: str | os.PathLike[str] | None) -> Choice:
    """A folder's adapter goes before its LSTM, and a folder named `fast` that holds a model before that name."""
    folder = Path(model or SHIPPED_MODEL)
    if folder == Path(FAST) and not (folder / "lexicon.json").is_file():
        return Choice(SHIPPED_MODEL, LSTM)
    return Choice(folder, ADAPTER if (folder / f"{ADAPTER}.json").is_file() else LSTM)
