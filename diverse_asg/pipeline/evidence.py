"""What speaks for and against each candidate. A decoder's `Tuning` says how much each kind weighs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.protocol import Speaker, Tuning
from diverse_asg.metrics.cider import SIGMA, Frequencies, cider_kernel
from diverse_asg.metrics.ngrams import Words, ngrams
from diverse_asg.options import DEFAULT_DIVERSITY, Options
from diverse_asg.pipeline.candidates import USUAL_COUNT
from diverse_asg.pipeline.checks import COUNTS, check
from diverse_asg.pipeline.grammar import slips
from diverse_asg.pipeline.limits import limits_for
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption
from diverse_asg.vision.scene import Scene, Vision
from diverse_asg.vision.text_towers import TextTower

VERIFIED_PER_CAPTION = 2
# What a decoder says when it cannot see how two things are related, or what one is like.
FILLERS = frozenset("next behind front near beside top sitting sits large dark".split())
# Which way a thing is seen or turned, which is right about one time in three.
VIEWPOINT = re.compile(r"(?:side|front) view|from (?:above|below|behind)|on its side|upside down|its \w+ open")
FEWEST_WORDS, SENTENCE_LENGTH, USUAL_LENGTH = 5, 7, 10
PLAIN_WORD = 0.08  # in log-odds
_ONE_READER = Lock()  # neither loading through `transformers` nor its tokenizers are safe in threads


class Judge:
    def __init__(self, tuning: Tuning, lexicon: Lexicon, frequencies: Frequencies, vision: Vision) -> None:
        self.tuning, self.lexicon, self.frequencies, self.vision = tuning, lexicon, frequencies, vision

    @cached_property
    def text_tower(self) -> TextTower:
        return TextTower(self.vision.encoder_backbone, self.vision.runtime)

    def rate(self, speaker: Speaker, scene: Scene, captions: Sequence[Caption], options: Options) -> Pool:
        """All the evidence, which includes how each caption stands among the others."""
        said, count = [caption.words for caption in captions], len(captions)
        # What people might say of the whole picture.
        expected = [
            found.words
            for found in speaker.sample(self.tuning.expected, limits_for(scene, None, options), options.seed + 1)
        ]
        likeness = cider_kernel([*said, *expected], self.frequencies)[:count]
        lengths = np.array([len(words) for words in said], float)
        alike_in_length = np.exp(-((lengths[:, None] - [len(words) for words in expected]) ** 2) / (2 * SIGMA**2))
        short, long = np.percentile(lengths, [25, 75])
        evidence = self.weigh(speaker, scene, captions) | {
            # Likeness to the other candidates, and to the samples with CIDEr-D's length penalty.
            "agreement": (likeness[:, :count].sum(1) - likeness.diagonal()) / max(1, count - 1),
            "consensus": (likeness[:, count:] * alike_in_length).sum(1) / max(1, len(expected)),
            # `detail` moves the whole pool, so these two go by its quartiles.
            "odd_length": abs(lengths - np.clip(USUAL_LENGTH, short, long)),
            "curt": (min(SENTENCE_LENGTH, short) - lengths).clip(0),
        }
        pool = Pool(evidence, likeness[:, :count], self.tuning)
        return self._verified(pool, scene, said, options.n) if options.verify else pool

    def weigh(self, speaker: Speaker, scene: Scene, captions: Sequence[Caption]) -> dict[str, NDArray[np.float64]]:
        """The evidence that a caption has by itself, and from it the `confidence` that it is true."""
        said = [caption.words for caption in captions]
        rated = zip(captions, speaker.rate(said), self._support(scene, said), strict=True)
        rows = [self._alone(scene, caption, chances) | {"support": support} for caption, chances, support in rated]
        evidence = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
        weights = dict(self.tuning.confidence)
        odds = np.full(len(rows), weights.pop("bias")) + sum(
            weight * evidence[name] for name, weight in weights.items()
        )
        # Of one plain thing little can be said, so every further word is likelier to be made up.
        caution = scene.survey.plainness * (odds - PLAIN_WORD * evidence["length"].clip(FEWEST_WORDS))
        return evidence | {"confidence": 1 / (1 + np.exp(-odds)), "caution": caution}

    def _alone(self, scene: Scene, caption: Caption, chances: list[float]) -> dict[str, float]:
        """`chances` are the log-probabilities of its words without a graph, where only the picture speaks for them."""
        words, found = caption.words, check(scene, caption)
        return {
            "fluency": caption.score,
            "likelihood": fmean(chances),
            "length": len(words),
            "slips": max(slips(words, self.tuning.slips), found.doubles),
            # Pairs of words that the training captions lack: "a cup of spoon".
            "unusual": sum(pair not in self.frequencies.counts for pair in ngrams(words, 2)),
            "weakest_noun": min(found.supports, default=0.0),
            "wrong_colours": found.wrong_colours,
            "counts": sum(word in COUNTS for word in words),
            "viewpoints": len(VIEWPOINT.findall(caption.text)),
            "bare": max(0, FEWEST_WORDS - len(words)),
            "fillers": sum(word in FILLERS for word in words),
            "wrong_counts": found.wrong_counts,
            "wrong_kind": found.wrong_kind,
            "subject": found.subject,
        }

    def _verified(self, pool: Pool, scene: Scene, captions: Sequence[Words], n: int) -> Pool:
        """The text tower is slow, so it reads only the likely choices; the others count as the worst of them."""
        finalists = [at for at, _ in pool.select(VERIFIED_PER_CAPTION * max(n, USUAL_COUNT), DEFAULT_DIVERSITY)]
        with _ONE_READER:
            vectors = self.text_tower.embed([" ".join(captions[at]) for at in finalists])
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
