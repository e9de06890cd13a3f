"""What speaks for and against each candidate. A decoder's `Tuning` says how much each kind weighs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.protocol import Sentence, Tuning
from diverse_asg.metrics.cider import SIGMA, Frequencies, cider_kernel
from diverse_asg.metrics.ngrams import Words, ngrams
from diverse_asg.options import DEFAULT_DIVERSITY, Options
from diverse_asg.pipeline.grammar import slips
from diverse_asg.pipeline.selection import Pool
from diverse_asg.vision.scene import Scene, Vision
from diverse_asg.vision.text_towers import TextTower

VERIFIED_PER_CAPTION = 2
SENTENCE_LENGTH, USUAL_LENGTH = 7, 10


class Judge:
    def __init__(self, tuning: Tuning, lexicon: Lexicon, frequencies: Frequencies, vision: Vision) -> None:
        self.tuning, self.lexicon, self.frequencies, self.vision = tuning, lexicon, frequencies, vision

    @cached_property
    def _text_tower(self) -> TextTower:
        return TextTower(self.vision.encoder_backbone, self.vision.runtime)

    def rate(self, scene: Scene, said: Sequence[Sentence], expected: Sequence[Sentence], options: Options) -> Pool:
        """`expected` are samples of what people might say of the whole picture."""
        captions, count, usual = [sentence.words for sentence in said], len(said), self.frequencies.counts
        likeness = cider_kernel([*captions, *(sentence.words for sentence in expected)], self.frequencies)[:count]
        lengths = np.array([len(words) for words in captions], float)
        alike_in_length = np.exp(-((lengths[:, None] - [len(other.words) for other in expected]) ** 2) / (2 * SIGMA**2))
        short, long = np.percentile(lengths, [25, 75])
        evidence = {
            "fluency": np.array([sentence.log_probability for sentence in said]),
            # Likeness to the other candidates, and to the samples with CIDEr-D's length penalty.
            "agreement": (likeness[:, :count].sum(1) - likeness.diagonal()) / max(1, count - 1),
            "consensus": (likeness[:, count:] * alike_in_length).sum(1) / max(1, len(expected)),
            "support": self._support(scene, captions),
            "length": lengths,
            # `detail` moves the whole pool, so these two go by its quartiles.
            "odd_length": abs(lengths - np.clip(USUAL_LENGTH, short, long)),
            "curt": (min(SENTENCE_LENGTH, short) - lengths).clip(0),
            "slips": np.array([slips(words, self.tuning.slips) for words in captions], float),
            # Pairs of words that the training captions lack: "a cup of spoon".
            "unusual": np.array([sum(pair not in usual for pair in ngrams(words, 2)) for words in captions], float),
        }
        pool = Pool(evidence, likeness[:, :count], self.tuning)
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
        lexicon = self.lexicon
        seen = np.log(scene.detections.scores.max(0, initial=0) / lexicon.noun_weights + 0.01)
        nouns = [[lexicon.noun_ids.get(word) for word in words if word in lexicon.heads] for words in captions]
        return np.array([fmean([seen[noun] for noun in named if noun is not None] or [-2.0]) for named in nouns])
