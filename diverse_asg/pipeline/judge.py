"""The judge: the chance that a sentence is true of a picture, and that a region is what it was named."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.protocol import DecoderState
from diverse_asg.errors import InputError
from diverse_asg.models.verifier import Verifier
from diverse_asg.pipeline.evidence import (
    Evidence,
    adapter_evidence,
    decoder_evidence,
    naming_evidence,
    region_evidence,
    spoken_words,
    verifier_evidence,
    wording_evidence,
)
from diverse_asg.pipeline.judge_files import Fit, JudgeWeights, TaughtWords
from diverse_asg.text import split_sentences, tokenize
from diverse_asg.vision.box_namer import Region
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Names
from diverse_asg.vision.scene import Scene

MAY_BE_TRUE, LIKELY_TRUE = 0.35, 0.5  # confidences
HIGH_CONFIDENCE = 0.75  # where one mistake spoils much: for a region and a new fact
MAX_CHECKED_LENGTH = 5000  # characters of one caption


class Judge:
    """Turns evidence into confidences, by the fit that suits a decoder of this `kind`."""

    def __init__(self, weights: JudgeWeights, kind: str, taught: TaughtWords) -> None:
        self.weights, self.taught = weights, taught
        self.plain_fit = weights.lstm if kind == "lstm" else weights.lm

    def fit_for(self, state: DecoderState) -> Fit:
        return self.weights.verified.get(state.verifier.revision, self.plain_fit) if state.verifier else self.plain_fit

    def verifies(self, state: DecoderState) -> bool:
        """Whether it asks a model about the picture. Otherwise it is too weak to rule a sentence out."""
        return self.fit_for(state) is not self.plain_fit

    def least_believed(self, state: DecoderState) -> float:
        return LIKELY_TRUE if self.verifies(state) else 0.0

    def weigh(
        self, state: DecoderState, scene: Scene, sentences: Sequence[str], looks: Sequence[Box | None] = ()
    ) -> Evidence:
        """The evidence, and from it each sentence's `confidence`."""
        evidence = naming_evidence(scene, [spoken_words(self.taught.translate(one)) for one in sentences])
        if state.verifier and self.verifies(state):
            return evidence | self.verify(state.verifier, scene.names, sentences, looks)
        tokenized = list(map(spoken_words, sentences))
        evidence |= wording_evidence(tokenized) | decoder_evidence(state, tokenized)
        return evidence | {"confidence": chance(self.plain_fit.truth(evidence))}

    def verify(
        self, verifier: Verifier, names: Names, sentences: Sequence[str], looks: Sequence[Box | None] = ()
    ) -> Evidence:
        """The same by a verifier that has a fit, which needs neither the backbones nor the decoder."""
        evidence = verifier_evidence(verifier, names, list(map(self.taught.translate, sentences)), looks)
        log_odds = self.weights.verified[verifier.revision].truth(evidence)
        return evidence | {"verified": log_odds, "confidence": chance(log_odds)}

    def weigh_own(
        self, state: DecoderState, scene: Scene, sentences: Sequence[str], looks: Sequence[Box | None], known: Evidence
    ) -> Evidence:
        """The same for our own decoder's captions, where it is `known` how each was said."""
        weights, verifier = self.fit_for(state).own_truth, state.verifier
        if verifier and verifier.has_adapter and self.verifies(state):
            meant = list(map(self.taught.translate, sentences))
            evidence = known | naming_evidence(scene, list(map(spoken_words, meant)))
            evidence |= adapter_evidence(verifier, meant, looks)
            evidence["confidence"] = chance(evidence["adapter"])
        else:
            evidence = known | self.weigh(state, scene, sentences, looks)
        return evidence | {"confidence": chance(weights(evidence))} if weights else evidence

    def of_regions(self, state: DecoderState, names: Names) -> Callable[[Sequence[Region]], list[float]] | None:
        """What gives the chance that each region is what it was named, if the judge can tell."""
        weights, verifier = self.fit_for(state).regions, state.verifier
        if not (weights and verifier):
            return None
        answered = "presence" in weights.weights
        return lambda regions: chance(weights(region_evidence(verifier, names, regions, answered))).tolist()


def check_texts(texts: Sequence[str], weigh: Callable[[list[str]], Evidence], name: str) -> list[float]:
    """A text of several sentences is true if all of them are. One without a word gets 0. `name` is the picture's."""
    if (length := max(map(len, texts), default=0)) > MAX_CHECKED_LENGTH:
        raise InputError(f"{name}: a caption has {length} characters; the limit is {MAX_CHECKED_LENGTH}")
    split = [[one for line in text.splitlines() for one in split_sentences(line) if tokenize(one)] for text in texts]
    sentences = list(dict.fromkeys(sentence for parts in split for sentence in parts))
    chances = dict(zip(sentences, weigh(sentences)["confidence"].tolist() if sentences else [], strict=True))
    return [math.prod(chances[sentence] for sentence in parts) if parts else 0.0 for parts in split]


def chance(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 / (1 + np.exp(-log_odds.clip(-20, 20)))
