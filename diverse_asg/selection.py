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
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.scene import Scene
from diverse_asg.vision.text_towers import TextTower
from diverse_asg.voice import without_graph

WEIGHTS = {"fluency": 0.3, "prior": 0.3, "agreement": 3.0, "consensus": 3.0, "support": 0.05, "match": 5.0}
PRIOR_SAMPLES = Search(beam=24, top_p=0.9, max_words=18)
MAX_NOVELTY = 4.0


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
        merit, closest = self.merit, np.zeros(len(self.likeness))
        chosen = []
        for _ in range(min(n, len(merit))):
            scores = merit - MAX_NOVELTY * diversity * closest
            best = int(scores.argmax())
            chosen.append((best, float(scores[best])))
            merit[best], closest = -np.inf, np.maximum(closest, self.likeness[best])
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
        evidence = {
            "fluency": np.array(list(candidates.values())),
            "prior": np.array(self.speaker.rate(without_graph(self.speaker, scene.regions, count), captions)),
            "agreement": (likeness[:, :count].sum(1) - likeness.diagonal()) / max(1, count - 1),
            "consensus": likeness[:, count:].sum(1) / max(1, len(samples)),
            "support": self._support(scene, captions),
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
