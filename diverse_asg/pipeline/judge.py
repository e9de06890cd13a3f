"""The judge: the chance that a sentence is true of a picture, and that a region is what it was named."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.protocol import SceneDecoder
from diverse_asg.errors import InputError
from diverse_asg.pipeline.evidence import Evidence, decoder_evidence, region_evidence, verifier_evidence
from diverse_asg.pipeline.judge_weights import Fit, JudgeWeights
from diverse_asg.text import tokenize
from diverse_asg.vision.scene import Scene

BELIEVED = 0.5  # a confidence
SURE = 0.75  # what it takes where one mistake spoils much: for a region, and for a further sentence of a paragraph
MAX_CHECKED_LENGTH = 5000  # characters of one caption
# A full stop ends a sentence unless it belongs to an initial or lies inside quotes.
_SENTENCE_END = re.compile(r'(?:(?<=\w\w[.!?])|(?<=[.!?]")|(?<="\.))\s+(?=[^"]*(?:"[^"]*"[^"]*)*$)|\n')


class Judge:
    """`kind` is the decoder's."""

    def __init__(self, weights: JudgeWeights, kind: str) -> None:
        self.weights, self.plain_fit = weights, weights.lstm if kind == "lstm" else weights.lm

    def fit_for(self, view: SceneDecoder) -> Fit:
        return self.weights.verified.get(view.verifier.revision, self.plain_fit) if view.verifier else self.plain_fit

    def verifies(self, view: SceneDecoder) -> bool:
        """Whether it asks a model about the picture. Otherwise it is too weak to rule a sentence out."""
        return self.fit_for(view) is not self.plain_fit

    def weigh(self, view: SceneDecoder, scene: Scene, sentences: Sequence[str]) -> Evidence:
        """The evidence, and from it each sentence's `confidence`."""
        evidence = decoder_evidence(view, scene, sentences)
        if view.verifier and self.verifies(view):
            evidence |= verifier_evidence(view.verifier, scene, sentences)
        return evidence | {"confidence": _chance(self.fit_for(view).truth(evidence))}

    def check(self, view: SceneDecoder, scene: Scene, texts: Sequence[str]) -> list[float]:
        """A text of several sentences is true if all of them are. One without a word gets 0."""
        if (length := max(map(len, texts), default=0)) > MAX_CHECKED_LENGTH:
            raise InputError(f"{scene.name}: a caption has {length} characters; the limit is {MAX_CHECKED_LENGTH}")
        split = [[" ".join(part.split()) for part in _SENTENCE_END.split(text) if tokenize(part)] for text in texts]
        sentences = list(dict.fromkeys(sentence for own in split for sentence in own))
        chances = self.weigh(view, scene, sentences)["confidence"].tolist() if sentences else []
        by_sentence = dict(zip(sentences, chances, strict=True))
        return [math.prod(by_sentence[sentence] for sentence in own) if own else 0.0 for own in split]

    def regions(self, view: SceneDecoder, scene: Scene) -> list[float] | None:
        """The confidence in each proposal, the whole picture first; None where it cannot tell."""
        weights = self.fit_for(view).regions
        if not (weights and view.verifier and len(scene.proposals) > 1):
            return None
        return [1.0, *_chance(weights(region_evidence(view.verifier, scene))).tolist()]


def _chance(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 / (1 + np.exp(-log_odds.clip(-20, 20)))
