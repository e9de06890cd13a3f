"""Chooses captions that are likely to be true and unlike each other, from a larger pool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from diverse_asg.metrics.cider import Frequencies, Matrix, cider_kernel
from diverse_asg.model.search import Search, Speaker
from diverse_asg.runtime import Runtime
from diverse_asg.text import FUNCTION_WORDS
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.scene import Scene
from diverse_asg.vision.text_towers import TextTower
from diverse_asg.voice import without_graph

# From a regression of CIDEr-D on val, with more weight on what readers mind: repeats, and nouns that were not seen.
WEIGHTS = {
    "fluency": 0.08,  # the mean log-probability given the graph
    "prior": 0.08,  # the same, given only the whole picture
    "agreement": 1.2,  # likeness to the other candidates
    "consensus": 4.5,  # likeness to captions sampled for the whole picture
    "support": 0.06,
    "odd_length": -0.035,  # words away from the usual length, or from the pool's middle half if `detail` moved that
    "repeats": -0.6,
    "match": 5.0,  # SigLIP's cosine with the picture, if `verify`; set by its scale, not fitted
}
STEM = 4  # letters that make two words count as one: "grass in a grassy area"
PRIOR_SAMPLES = Search(beam=24, top_p=0.9, max_words=18)
MAX_NOVELTY = 3.4
USUAL_LENGTH = 10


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

    def rate(self, scene: Scene, candidates: dict[tuple[str, ...], float], seed: int, verify: bool) -> Pool:
        """`candidates` maps each caption's words to its mean log-probability."""
        captions, count = list(candidates), len(candidates)
        picture = without_graph(self.speaker, scene.regions)
        samples = [sentence.words for sentence in self.speaker.say(picture, PRIOR_SAMPLES, seed + 1)[0]]
        likeness = cider_kernel([*captions, *samples], self.frequencies)[:count]
        lengths = np.array([len(words) for words in captions])
        evidence = {
            "fluency": np.array(list(candidates.values())),
            "prior": np.array(self.speaker.rate(without_graph(self.speaker, scene.regions, count), captions)),
            "agreement": (likeness[:, :count].sum(1) - likeness.diagonal()) / max(1, count - 1),
            "consensus": likeness[:, count:].sum(1) / max(1, len(samples)),
            "support": self._support(scene, captions),
            "odd_length": abs(lengths - np.clip(USUAL_LENGTH, *np.percentile(lengths, [25, 75]))),
            "repeats": np.array([_repeats(words) for words in captions], float),
        }
        if verify:
            vectors = self._text_tower.embed([" ".join(words) for words in captions])
            evidence["match"] = vectors @ scene.regions["feature"][0].astype(float)
        return Pool(evidence, likeness[:, :count])

    def _support(self, scene: Scene, captions: Sequence[Sequence[str]]) -> NDArray[np.float64]:
        """The log of the detector's score for each caption's least visible noun."""
        lexicon = self.speaker.lexicon
        seen = np.log(scene.detections.scores.max(0, initial=0) / lexicon.noun_weights + 0.01)
        nouns = [[lexicon.noun_ids.get(word) for word in words if word in lexicon.heads] for words in captions]
        return np.array([min((seen[noun] for noun in named if noun is not None), default=-2.0) for named in nouns])


def _repeats(words: Sequence[str]) -> int:
    stems = [word[:STEM] for word in words if word not in FUNCTION_WORDS]
    return len(stems) - len(set(stems))
