"""What speaks for and against a sentence about a picture. It needs no graph, so it serves for anyone's captions."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.protocol import SceneDecoder, Verifier
from diverse_asg.pipeline.grammar import REPORTS_TEXT
from diverse_asg.pipeline.nouns import noun_phrases
from diverse_asg.text import COLOURS, MASS_NOUNS, QUOTATION, QUOTE, agree_articles, singular, tokenize
from diverse_asg.vision.boxes import WHOLE
from diverse_asg.vision.scene import Scene

Evidence = dict[str, NDArray[np.float64]]  # by kind, a row for each sentence
IS_CORRECT = 'Is this caption of the image correct? "{}" Answer yes or no.'
IS_PRESENT = "Answer yes or no. Does the image contain {}?"
NUMBERS = frozenset("two three four five six seven eight nine ten".split())
CLEAR_YES = 2.0  # log-odds, beyond which a thing is no more likely to be there
# Others' captions go beyond the sentences that the judge was fitted on, so these two are clipped.
LONGEST, LEAST_LIKELY = 20, -12.0


def decoder_evidence(view: SceneDecoder, scene: Scene, sentences: Sequence[str]) -> Evidence:
    """From the backbones, and from how likely the decoder finds each word without a graph."""
    said = list(map(spoken_words, sentences))
    rows = []
    for words, chances in zip(said, view.rate(said), strict=True):
        chances = [max(chance, LEAST_LIKELY) for chance in chances]
        phrases, named = list(noun_phrases(words, scene.names)), scene.named
        row = {"likelihood": fmean(chances), "weakest_word": min(chances), "length": min(len(words), LONGEST)}
        row["weakest_noun"] = min((named.support(phrase.name, WHOLE) for phrase in phrases), default=0.5)
        row["subject"] = max((named.subject_chance(phrase.name) for phrase in phrases), default=0)
        row["numbers"] = sum(word in NUMBERS for word in words)
        row["colours"] = sum(word in COLOURS for word in words)
        rows.append(row)
    return {kind: np.array([row[kind] for row in rows], float) for kind in rows[0]}


def verifier_evidence(verifier: Verifier, scene: Scene, sentences: Sequence[str]) -> Evidence:
    """From asking about each sentence and each of its nouns. `state` has a column for each of the model's channels."""
    names, read = scene.names, set(map(singular, tokenize(verifier.text or "")))
    nouns = [[names.words[phrase.name] for phrase in noun_phrases(spoken_words(one), names)] for one in sentences]
    questions = [IS_CORRECT.format(f"{one[:1].upper()}{one[1:].rstrip('.')}.") for one in sentences]
    verifier.ask([*questions, *(_presence_question(noun) for own in nouns for noun in own)])  # in one pass
    answers, echoes = verifier.ask(questions), [any(noun.split()[-1] in read for noun in own) for own in nouns]
    return {
        "answer": np.array([answer.log_odds for answer in answers]),
        "state": np.array([answer.state for answer in answers], float),
        "presence": np.array([min(presence(verifier, own), default=0.0) for own in nouns]).clip(max=CLEAR_YES),
        # A picture of the word "Elephant" makes every model see an elephant.
        "echo": np.array(echoes, float) * [not REPORTS_TEXT.search(one) for one in sentences],
    }


def region_evidence(verifier: Verifier, scene: Scene) -> Evidence:
    """Of the regions after the whole picture."""
    regions, read = scene.named.regions[1:], set(map(singular, tokenize(verifier.text or "")))
    nouns = [region.text if region.name is None else scene.names.words[region.name] for region in regions]
    return {
        "presence": np.array(presence(verifier, list(map(str, nouns)))),
        "detection": np.array([region.confidence for region in regions]),
        "echo": np.array([str(noun).split()[-1] in read for noun in nouns], float),
    }


def presence(verifier: Verifier, nouns: Sequence[str]) -> list[float]:
    return [answer.log_odds for answer in verifier.ask(list(map(_presence_question, nouns)))]


def spoken_words(sentence: str) -> list[str]:
    """As a decoder says them: with the word `QUOTE` for each quotation."""
    pieces = QUOTATION.split(sentence)
    return [word for at, piece in enumerate(pieces) for word in ([QUOTE] if at % 2 else tokenize(piece))]


def _presence_question(noun: str) -> str:
    is_countable = noun not in MASS_NOUNS and singular(noun) == noun
    return IS_PRESENT.format(" ".join(agree_articles(["a", noun])) if is_countable else noun)
