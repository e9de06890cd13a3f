"""Nouns that a model was taught and its judge has never heard, each with the everyday name that it is judged as."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import read_json, write_json
from diverse_asg.text import plural

FILE = "taught-words.json"


class TaughtWords(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_to_lower=True, str_strip_whitespace=True, str_min_length=1
    )

    version: Literal[1] = 1
    meanings: dict[str, str] = {}  # in the singular

    @classmethod
    def load(cls, folder: Path) -> TaughtWords:
        if not (path := folder / FILE).is_file():
            return cls()
        try:
            return cls.model_validate(read_json(path))
        except ValidationError as error:
            raise InputError(f"{path}: {explain(error)}") from None

    def save(self, folder: Path) -> None:
        if self.meanings:
            write_json(folder / FILE, self.model_dump())

    def translate(self, sentence: str) -> str:
        forms = _with_plurals(self.meanings)
        return re.sub(r"[\w-]+", lambda word: forms.get(word[0].lower(), word[0]), sentence)

    def word_for(self, name: str) -> str:
        """The taught word that stands for this name, or else the name."""
        return _with_plurals({meaning: word for word, meaning in self.meanings.items()}).get(name, name)


def _with_plurals(words: dict[str, str]) -> dict[str, str]:
    return {plural(word): plural(other) for word, other in words.items()} | words
