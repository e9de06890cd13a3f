"""The judge's files in a model folder: taught words, and the weights that `fit_judge.py` and `fit_facts.py` fit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import read_json, write_json
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.text import plural

TAUGHT_FILE = "taught-words.json"
WEIGHTS_FILE, FACTS_FILE = "judge.json", "facts.json"
Stored = TypeVar("Stored", bound=BaseModel)


class TaughtWords(BaseModel):
    """Nouns that a model was taught and its judge has never heard, each with the name that it is judged as."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_to_lower=True, str_strip_whitespace=True, str_min_length=1
    )

    version: Literal[1] = 1
    meanings: dict[str, str] = {}  # in the singular

    @classmethod
    def load(cls, folder: Path) -> TaughtWords:
        return _read(cls, path) if (path := folder / TAUGHT_FILE).is_file() else cls()

    def save(self, folder: Path) -> None:
        if self.meanings:
            write_json(folder / TAUGHT_FILE, self.model_dump())

    def translate(self, sentence: str) -> str:
        forms = _with_plurals(self.meanings)
        return re.sub(r"[\w-]+", lambda word: forms.get(word[0].lower(), word[0]), sentence)

    def word_for(self, name: str) -> str:
        """The taught word that stands for this name, or else the name."""
        return _with_plurals({meaning: word for word, meaning in self.meanings.items()}).get(name, name)


def _with_plurals(words: dict[str, str]) -> dict[str, str]:
    return {plural(word): plural(other) for word, other in words.items()} | words


def _read(kind: type[Stored], path: Path) -> Stored:
    try:
        return kind.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True)


class Linear(_Frozen):
    bias: float = 0
    weights: dict[str, float | list[float]] = {}  # by kind of evidence; a list for one with several columns

    def __call__(self, evidence: Mapping[str, NDArray[np.float64]]) -> NDArray[np.float64]:
        total = np.full(len(next(iter(evidence.values()))), self.bias, float)
        for kind, weight in self.weights.items():
            if kind not in evidence:
                raise InputError(f"{WEIGHTS_FILE}: weighs {kind!r}, which is no kind of evidence of this decoder")
            # einsum, since BLAS's threads would compete with torch's
            total += np.einsum("ij,j->i", evidence[kind].reshape(len(total), -1), np.atleast_1d(weight))
        return total


class Fit(_Frozen):
    truth: Linear  # the log-odds that a sentence is true
    # How far a caption's CIDEr-D lies above that of the photo's other candidates. The alias is its key in the file.
    predicted_cider: Linear = Field(validation_alias="appeal", serialization_alias="appeal")
    own_truth: Linear | None = None  # the same as `truth` for our own captions, with how they were said
    regions: Linear | None = None  # the log-odds that a region's name is right
    naming: Linear | None = None  # the logit of each name that is tried for a drawn box


class JudgeWeights(_Frozen):
    version: Literal[1] = 1
    verified: dict[str, Fit] = {}  # by the revision of the model that answers questions about the picture
    lm: Fit  # for a language model that cannot be asked, or whose answers were not fitted
    lstm: Fit

    @classmethod
    def load(cls, folder: Path) -> JudgeWeights:
        """A model folder without weights of its own gets the shipped ones."""
        return _read(cls, (folder if (folder / WEIGHTS_FILE).is_file() else SHIPPED_MODEL) / WEIGHTS_FILE)


class FactWeights(_Frozen):
    """The log-odds that a thing is there, that a fact about such things is true, and that two nouns name one."""

    thing: Linear
    attribute: Linear
    place: Linear
    relation: Linear
    coreference: Linear

    @classmethod
    @cache
    def shipped(cls) -> FactWeights:
        return _read(cls, SHIPPED_MODEL / FACTS_FILE)
