"""Chooses captions that are likely to be true and unlike each other, from a larger pool."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.lstm.search import Search, Speaker
from diverse_asg.decoders.lstm.voice import without_graph
from diverse_asg.metrics.cider import SIGMA, Frequencies, Matrix, cider_kernel
from diverse_asg.metrics.ngrams import Words, ngrams
from diverse_asg.options import DEFAULT_DIVERSITY, Options
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import FUNCTION_WORDS
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.scene import Scene
from diverse_asg.vision.text_towers import TextTower

# From a regression of CIDEr-D on val, with more weight on what readers mind: slips, and nouns that were not seen.
WEIGHTS = {
    "fluency": 0.05,  # the mean log-probability given the graph
    "agreement": 0.4,  # likeness to the other candidates
    "consensus": 5.5,  # likeness to captions sampled for the whole picture, with CIDEr-D's length penalty
    "support": 0.13,
    "length": 0.008,
    "odd_length": -0.015,  # words away from the usual length, or from the pool's middle half if `detail` moved that
    "curt": -0.1,  # words short of a sentence, or of the pool's shortest quarter: "a hand"
    "slips": -1.0,
    "unusual": -0.06,  # pairs of words that the training captions lack: "a cup of spoon"
    "match": 5.0,  # SigLIP's cosine with the picture, if `verify`
}
VERIFIED_PER_CAPTION = 2
STEM = 4  # letters that make two words count as one: "grass in a grassy area"
ALWAYS_PLURAL = "shorts pants jeans trunks overalls glasses sunglasses goggles clothes".split()
MISTAKES = re.compile(rf"\ban? (?:_ ){{0,3}}(?:{'|'.join(ALWAYS_PLURAL)})|\bit 's")
BODY_PARTS = "hair|head|face|eye|nose|mouth|tongue|arm|hand|leg|foot|feet|paw|tail"
UNFINISHED = re.compile(rf"\b(?:with (?:his|her|its|their) (?:{BODY_PARTS})s?|a large body)$")
PRIOR_SAMPLES = Search(beam=48, top_p=0.9, max_words=18)
MAX_NOVELTY = 3.1
SENTENCE_LENGTH, USUAL_LENGTH = 7, 10


@dataclass(frozen=True)
class Pool:
    """Candidates, rated once; any `diversity` can then be tried on them."""

    evidence: dict[str, NDArray[np.float64]]
    likeness: Matrix

    @property
    def merit(self) -> NDArray[np.float64]:
        return np.sum([WEIGHTS[name] * values for name, values in self.evidence.items()], axis=0)

    def select(self, n: int, diversity: float) -> list[tuple[int, float]]:
        """Greedily: positions in the pool with their scores, which never rise."""
        merit, crowding = self.merit, np.zeros(len(self.likeness))
        chosen = []
        for _ in range(min(n, len(merit))):
            scores = merit - MAX_NOVELTY * diversity * np.sqrt(crowding)
            best = int(scores.argmax())
            chosen.append((best, float(scores[best])))
            merit[best], crowding = -np.inf, crowding + self.likeness[best] ** 2
        return chosen


class Judge:
    def __init__(self, speaker: Speaker, frequencies: Frequencies, encoder: Backbone, runtime: Runtime) -> None:
        self.speaker, self.frequencies, self.encoder, self.runtime = speaker, frequencies, encoder, runtime

    @cached_property
    def _text_tower(self) -> TextTower:
        return TextTower(self.encoder, self.runtime)

    def expect(self, scene: Scene, seed: int) -> list[Words]:
        """What people might say of the whole picture."""
        picture = without_graph(self.speaker, scene.regions)
        return [sentence.words for sentence in self.speaker.say(picture, PRIOR_SAMPLES, seed + 1)[0]]

    def rate(
        self, scene: Scene, candidates: dict[tuple[str, ...], float], expected: list[Words], options: Options
    ) -> Pool:
        """`candidates` maps each caption's words to its mean log-probability."""
        captions, count, usual = list(candidates), len(candidates), self.frequencies.counts
        likeness = cider_kernel([*captions, *expected], self.frequencies)[:count]
        lengths = np.array([len(words) for words in captions], float)
        alike_in_length = np.exp(-((lengths[:, None] - [len(words) for words in expected]) ** 2) / (2 * SIGMA**2))
        short, long = np.percentile(lengths, [25, 75])
        evidence = {
            "fluency": np.array(list(candidates.values())),
            "agreement": (likeness[:, :count].sum(1) - likeness.diagonal()) / max(1, count - 1),
            "consensus": (likeness[:, count:] * alike_in_length).sum(1) / max(1, len(expected)),
            "support": self._support(scene, captions),
            "length": lengths,
            "odd_length": abs(lengths - np.clip(USUAL_LENGTH, short, long)),
            "curt": (min(SENTENCE_LENGTH, short) - lengths).clip(0),
            "slips": np.array([slips(words) for words in captions], float),
            "unusual": np.array([sum(pair not in usual for pair in ngrams(words, 2)) for words in captions], float),
        }
        pool = Pool(evidence, likeness[:, :count])
        return self._verified(pool, scene, captions, options.n) if options.verify else pool

    def _verified(self, pool: Pool, scene: Scene, captions: Sequence[Words], n: int) -> Pool:
        """The text tower is slow, so it reads only the likely choices; the others count as the worst of them."""
        finalists = [at for at, _ in pool.select(VERIFIED_PER_CAPTION * max(n, 5), DEFAULT_DIVERSITY)]
        vectors = self._text_tower.embed([" ".join(captions[at]) for at in finalists])
        cosines = vectors @ scene.regions["feature"][0].astype(float)
        match = np.full(len(captions), cosines.min())
        match[finalists] = cosines
        return replace(pool, evidence=pool.evidence | {"match": match})

    def _support(self, scene: Scene, captions: Sequence[Words]) -> NDArray[np.float64]:
        """The mean log of the detector's scores for each caption's nouns."""
        lexicon = self.speaker.lexicon
        seen = np.log(scene.detections.scores.max(0, initial=0) / lexicon.noun_weights + 0.01)
        nouns = [[lexicon.noun_ids.get(word) for word in words if word in lexicon.heads] for words in captions]
        return np.array([fmean([seen[noun] for noun in named if noun is not None] or [-2.0]) for named in nouns])


def slips(words: Words) -> int:
    """What a reader would wince at: a word said twice, "a blue shorts", "on it's side", "a man with his arms"."""
    stems = [word[:STEM] for word in words if word not in FUNCTION_WORDS]
    shape = " ".join(word if word in FUNCTION_WORDS or word in ALWAYS_PLURAL else "_" for word in words)
    return len(stems) - len(set(stems)) + len(MISTAKES.findall(shape)) + bool(UNFINISHED.search(" ".join(words)))
