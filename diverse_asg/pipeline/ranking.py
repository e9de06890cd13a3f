"""Rates a photo's candidates for selection: by the judge, and by how well each stands for what people would say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from threading import Lock

import numpy as np

from diverse_asg.decoders.protocol import DecoderState, Tuning
from diverse_asg.metrics.cider import SIGMA, Frequencies, cider_kernel
from diverse_asg.metrics.diversity import content_words
from diverse_asg.metrics.ngrams import Words
from diverse_asg.models.text_towers import TextTower
from diverse_asg.models.vision import Vision
from diverse_asg.options import DEFAULT_DIVERSITY, USUAL_COUNT, Options
from diverse_asg.pipeline.candidates import Candidate
from diverse_asg.pipeline.evidence import Evidence, colour_evidence, generation_evidence, spoken_words
from diverse_asg.pipeline.facts import facts_of, noun_phrases
from diverse_asg.pipeline.grammar import SAME_AS, grammar_errors
from diverse_asg.pipeline.judge import HIGH_CONFIDENCE, Judge
from diverse_asg.pipeline.regions import SCENE, nouns_by_object
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption
from diverse_asg.text import COLOURS, QUOTE, singular
from diverse_asg.vision.names import Names
from diverse_asg.vision.scene import Scene

MIN_CONFIDENCE = 0.65  # of a caption that is shown
# The weight of the confidence in selection. Without a model's answers it mostly says that short captions are safe.
VERIFIED_CONFIDENCE_WEIGHT, PLAIN_CONFIDENCE_WEIGHT = 1.4, 0.15
USUAL_LENGTH = 10  # words
BARE_WORDS = 3  # a limit of so many words asks for a bare "a town", which is no caption otherwise
GRAPHIC_BONUS = 1.0  # for calling a chart a chart; the predicted CIDEr was fitted on photos alone
SIGLIP_MATCH_WEIGHT = 3.0  # with `verify`, of SigLIP's cosine, which is added to the predicted CIDEr
_ONE_READER = Lock()  # neither loading through `transformers` nor its tokenizers are safe in threads


class Ranker:
    def __init__(self, judge: Judge, tuning: Tuning, frequencies: Frequencies, vision: Vision) -> None:
        self.judge, self.tuning, self.frequencies, self.vision = judge, tuning, frequencies, vision

    @cached_property
    def text_tower(self) -> TextTower:
        return TextTower(self.vision.encoder_backbone, self.vision.runtime)

    def weigh(self, state: DecoderState, scene: Scene, candidates: Sequence[Candidate]) -> Evidence:
        """The evidence that each candidate has by itself."""
        captions, tokenized = [one.spoken for one in candidates], [spoken_words(one.spoken.text) for one in candidates]
        texts, looks = [one.text for one in captions], [one.look for one in candidates]
        evidence = {
            "fluency": np.array([caption.score for caption in captions]),
            "grammar_errors": np.array([self._grammar_errors(scene, words) for words in tokenized], float),
            "quotes": np.array([QUOTE in words for words in tokenized], float),
            "steered": np.array([bool(one.shown.steered) for one in candidates], float),
            "close": np.array([one.look is not None for one in candidates], float),
        }
        sentences = [one.sentence for one in candidates if one.sentence and one.sentence.chances]
        if len(sentences) < len(candidates):
            return evidence | self.judge.weigh(state, scene, texts, looks)
        evidence |= generation_evidence(scene.names, sentences)
        return self.judge.weigh_own(state, scene, texts, looks, evidence | colour_evidence(scene, captions))

    def _grammar_errors(self, scene: Scene, words: Words) -> int:
        """Those of grammar, and things named more often than they are there: "a black cat and a white cat" of one."""
        named = Counter(phrase.name for phrase in noun_phrases(words, scene.names))
        doubles = sum(times > len(scene.namer.instances(name)) for name, times in named.items() if times > 1)
        return max(grammar_errors(words, self.tuning.error_pattern), doubles)

    def pool(
        self,
        state: DecoderState,
        scene: Scene,
        candidates: Sequence[Candidate],
        evidence: Evidence,
        expected: Sequence[Words],
        options: Options,
    ) -> Pool:
        """`expected` are samples without a graph, which stand for what people might say of the whole picture."""
        captions = [candidate.spoken for candidate in candidates]
        tokenized, count = [spoken_words(caption.text) for caption in captions], len(captions)
        likeness = cider_kernel([*tokenized, *expected], self.frequencies)[:count]
        lengths = np.array(list(map(len, tokenized)), float)
        every_length = np.array([*lengths, *map(len, expected)])
        alike = likeness * np.exp(-((lengths[:, None] - every_length) ** 2) / (2 * SIGMA**2))  # CIDEr-D's penalty
        contents = list(map(content_words, tokenized))
        uses = Counter(word for content in contents for word in content)
        evidence = evidence | {
            "agreement": (alike[:, :count].sum(1) - alike.diagonal()) / max(1, count - 1),
            "consensus": alike[:, count:].sum(1) / max(1, len(expected)),
            "shared_words": np.array([sum(uses[word] - 1 for word in content) / count for content in contents]),
            # `detail` moves the whole pool, so this goes by its quartiles.
            "odd_length": abs(lengths - np.clip(USUAL_LENGTH, *np.percentile(lengths, [25, 75]))),
        }
        predicted_cider = self.judge.fit_for(state).predicted_cider(evidence)
        predicted_cider += GRAPHIC_BONUS * np.array([scene.named.graphic in words for words in tokenized])
        facts = [facts_of(spoken_words(candidate.shown.text), scene.names) for candidate in candidates]
        claims = [_claims(caption, scene.names) for caption in captions]
        least_facts = 0 if (options.word_range[1] or BARE_WORDS + 1) <= BARE_WORDS else 2
        pool = Pool(
            facts,
            claims,
            evidence,
            predicted_cider,
            likeness[:, :count],
            PLAIN_CONFIDENCE_WEIGHT,
            least_facts=least_facts,
        )
        if self.judge.verifies(state):
            pool = replace(
                pool, truth=VERIFIED_CONFIDENCE_WEIGHT, least_confidence=MIN_CONFIDENCE, fact_confidence=HIGH_CONFIDENCE
            )
        return self._verified(pool, scene, captions, options.n) if options.verify else pool

    def _verified(self, pool: Pool, scene: Scene, captions: Sequence[Caption], n: int) -> Pool:
        """The text tower is slow, so it reads only the likely choices; the others count as the worst of them."""
        finalists = [at for at, _ in pool.select(2 * max(n, USUAL_COUNT), DEFAULT_DIVERSITY)]
        with _ONE_READER:
            vectors = self.text_tower.embed([captions[at].text for at in finalists])
        cosines = vectors @ scene.regions["feature"][0].astype(float)
        match = np.full(len(captions), cosines.min())
        match[finalists] = cosines
        return replace(pool, predicted_cider=pool.predicted_cider + SIGLIP_MATCH_WEIGHT * match)


def _claims(caption: Caption, known: Names) -> dict[str, str]:
    """Each box's name and colour, on which a photo's captions must agree."""
    # The LSTM's attention also gives an object the words beside its noun.
    nouns = {key: words.split() for key, words in nouns_by_object(caption).items() if key != SCENE}
    names = {
        key: singular(words[phrase.end - 1]) for key, words in nouns.items() for phrase in noun_phrases(words, known)
    }
    coloured = (word for word in reversed(caption.alignment) if word.role == "attribute" and word.word in COLOURS)
    return names | {f"colour of {word.objects[0]}": SAME_AS.get(word.word, word.word) for word in coloured}
