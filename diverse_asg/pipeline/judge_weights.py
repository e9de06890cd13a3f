"""The judge's fitted weights, which `scripts/fit_judge.py` writes into a model folder."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import read_json
from diverse_asg.options import SHIPPED_MODEL

FILE = "judge.json"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Linear(_Frozen):
    bias: float = 0
    weights: dict[str, float | list[float]] = {}  # by kind of evidence; a list for one with several columns

    def __call__(self, evidence: Mapping[str, NDArray[np.float64]]) -> NDArray[np.float64]:
        total = np.full(len(next(iter(evidence.values()))), self.bias, float)
        for kind, weight in self.weights.items():
            if kind not in evidence:
                raise InputError(f"{FILE}: weighs {kind!r}, which is no kind of evidence of this decoder")
            # einsum, since BLAS's threads would compete with torch's
            total += np.einsum("ij,j->i", evidence[kind].reshape(len(total), -1), np.atleast_1d(weight))
        return total


class Fit(_Frozen):
    truth: Linear  # the log-odds that a sentence is true
    appeal: Linear  # how far a caption's CIDEr-D lies above that of the photo's other candidates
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
        path = folder / FILE if (folder / FILE).is_file() else SHIPPED_MODEL / FILE
        try:
            return cls.model_validate(read_json(path))
        except ValidationError as error:
            raise InputError(f"{path}: {explain(error)}") from None
