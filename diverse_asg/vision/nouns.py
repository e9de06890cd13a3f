"""The half of a lexicon that vision needs: the backbones, and the nouns that the detector looks for."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diverse_asg.vision.boxes import Array


@dataclass(frozen=True)
class BackboneId:
    name: str
    revision: str


@dataclass(frozen=True, eq=False)
class DetectorLexicon:
    encoder: BackboneId
    detector: BackboneId
    nouns: dict[str, int]  # what the detector looks for, and how often training captions name it
    queries: Array  # (nouns, width): the detector's text embedding of each

    @property
    def revisions(self) -> list[str]:
        return [self.encoder.revision, self.detector.revision]

    @cached_property
    def noun_ids(self) -> dict[str, int]:
        return {noun: index for index, noun in enumerate(self.nouns)}

    @cached_property
    def noun_weights(self) -> Array:
        """Leans the detector toward what people mention: without it, faces and hands outrank their owners."""
        counts = np.array(list(self.nouns.values()), np.float32)
        return (counts / counts.max()) ** np.float32(0.15)

    @cached_property
    def noun_fingerprint(self) -> str:
        """Of all that a region's features and labels depend on."""
        return digest(self.encoder.revision, self.detector.revision, tuple(self.nouns))

    def find_noun(self, name: str) -> int | None:
        """The id of a noun such as `tennis racket` or, failing that, of its last word."""
        words = name.split()
        return self.noun_ids.get(" ".join(words[-2:]), self.noun_ids.get(words[-1]))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
