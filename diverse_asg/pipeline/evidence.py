"""What speaks for and against a sentence about a picture. It needs no graph, so it serves for anyone's captions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from diverse_asg.decoders.protocol import DecoderState, Sentence
from diverse_asg.metrics.ngrams import Words
from diverse_asg.models.verifier import Verifier, is_correct
from diverse_asg.pipeline.facts import all_noun_phrases, noun_phrases
from diverse_asg.pipeline.grammar import REPORTS_TEXT
from diverse_asg.result import Caption
from diverse_asg.text import (
    COLOURS,
    DETERMINERS,
    MASS_NOUNS,
    NUMBERS,
    QUOTATION,
    QUOTE,
    agree_articles,
    singular,
    tokenize,
)
from diverse_asg.vision.box_namer import Region
from diverse_asg.vision.boxes import WHOLE, Box
from diverse_asg.vision.names import Names
from diverse_asg.vision.scene import Scene

Given = TypeVar("Given")
Evidence = dict[str, NDArray[np.float64]]  # by kind, a row for each sentence
IS_PRESENT = "Answer yes or no. Does the image contain {}?"
MIN_SHARE = 0.01  # of a box's pixels, below which less makes no difference
# Others' captions go beyond the sentences that the judge was fitted on, so these two are clipped.
MAX_LENGTH, MIN_LOG_LIKELIHOOD = 20, -12.0


def extended(evidence: Evidence, more: Evidence) -> Evidence:
    """With the rows of further sentences. `evidence` may be empty."""
    return {kind: np.concatenate([evidence.get(kind, column[:0]), column]) for kind, column in more.items()}


def wording_evidence(tokenized: Sequence[Words]) -> Evidence:
    """Some claims are risky in any picture."""
    return {
        "length": np.array([min(len(words), MAX_LENGTH) for words in tokenized], float),
        "numbers": np.array([sum(word in NUMBERS for word in words) for words in tokenized], float),
        "colours": np.array([sum(word in COLOURS for word in words) for words in tokenized], float),
    }


def naming_evidence(scene: Scene, tokenized: Sequence[Words]) -> Evidence:
    """From the backbones."""
    named, nouns = scene.named, [[phrase.name for phrase in noun_phrases(words, scene.names)] for words in tokenized]
    return {
        "weakest_noun": np.array([min((named.support(name, WHOLE) for name in found), default=0.5) for found in nouns]),
        "subject": np.array([max(map(named.subject_chance, found), default=0.0) for found in nouns]),
    }


def decoder_evidence(state: DecoderState, tokenized: Sequence[Words]) -> Evidence:
    """From how likely the decoder finds each word without a graph."""
    rated = [np.maximum(chances, MIN_LOG_LIKELIHOOD) for chances in state.rate(tokenized)]
    return {"likelihood": np.array(list(map(np.mean, rated))), "weakest_word": np.array(list(map(np.min, rated)))}


def generation_evidence(names: Names, sentences: Sequence[Sentence]) -> Evidence:
    """From how likely our own decoder found each part of its sentences."""
    rows = []
    for sentence in sentences:
        words, chances = sentence.words, np.maximum(sentence.chances, MIN_LOG_LIKELIHOOD)
        phrases = list(all_noun_phrases(words, names, list(filter(None, sentence.nouns))))
        modifiers = [at for phrase in phrases for at in range(phrase.start, phrase.noun)]
        nouns = [at for phrase in phrases for at in range(phrase.noun, phrase.end)]
        others = [at for at, word in enumerate(words) if at not in (*modifiers, *nouns) and word not in DETERMINERS]
        rows.append([chances[part].sum() for part in (modifiers, nouns, others)])
    return dict(zip(("modifier_likelihood", "noun_likelihood", "relation_likelihood"), np.array(rows).T, strict=True))


def colour_evidence(scene: Scene, captions: Sequence[Caption]) -> Evidence:
    """From the pixels: the least share of a box that has the colour that it is given, and a wrong "black and white"."""
    colours, weakest, unfounded = scene.colours, list[float](), list[float]()
    for caption in captions:
        boxes = {entry.id: scene.fractions(entry.box) for entry in caption.graph.objects}
        placed = [(w.word, boxes[w.objects[0]] if w.role == "attribute" else WHOLE) for w in caption.alignment]
        shares = [colours.share(word, box) for word, box in placed if word in colours.masks]
        weakest.append(np.log(min(shares, default=1) + MIN_SHARE))
        is_claimed = any(box == WHOLE and word == "black" for word, box in placed) and "black and white" in caption.text
        unfounded.append(is_claimed * np.log1p(colours.colourfulness / MIN_SHARE))
    return {"weakest_colour": np.array(weakest), "not_black_and_white": np.array(unfounded)}


def verifier_evidence(
    verifier: Verifier, names: Names, sentences: Sequence[str], looks: Sequence[Box | None] = ()
) -> Evidence:
    """Each sentence may have a close look. `state` has a column for each of the model's channels."""
    answers = _by_look(verifier.ask, list(map(is_correct, sentences)), looks)
    tokenized = list(map(spoken_words, sentences))
    echoes = [_echoes(verifier, [names.words[noun.name] for noun in noun_phrases(words, names)]) for words in tokenized]
    return wording_evidence(tokenized) | {
        "echo": np.array(echoes, float) * [not REPORTS_TEXT.search(sentence) for sentence in sentences],
        "answer": np.array([answer.log_odds for answer in answers]),
        "state": np.array([answer.state for answer in answers], float),
    }


def adapter_evidence(verifier: Verifier, sentences: Sequence[str], looks: Sequence[Box | None]) -> Evidence:
    """The log-odds of the judge's adapter, for our own captions."""
    return {"adapter": np.array(_by_look(verifier.rate_captions, sentences, looks))}


def _by_look(
    ask: Callable[[Sequence[str], Box | None], list[Given]], texts: Sequence[str], looks: Sequence[Box | None]
) -> list[Given]:
    asked = list(zip_longest(texts, looks))
    given = {
        look: iter(ask([text for text, its_look in asked if its_look == look], look))
        for look in dict.fromkeys(look for _, look in asked)
    }
    return [next(given[look]) for _, look in asked]


def region_evidence(verifier: Verifier, names: Names, regions: Sequence[Region], answered: bool = False) -> Evidence:
    """`answered` is for a judge that release 0.3 stored: it weighs the model's yes or no, and not its hidden state."""
    nouns = [region_noun(region, names) for region in regions]
    questions = list(map(presence_question, nouns))
    evidence = {
        "detection": np.array([region.confidence for region in regions]),
        "echo": np.array([_echoes(verifier, [noun]) for noun in nouns], float),
    }
    if answered:
        return evidence | {"presence": np.array([answer.log_odds for answer in verifier.ask(questions)])}
    return evidence | {"state": verifier.states(questions).astype(float)}


def region_noun(region: Region, names: Names) -> str:
    return str(region.text) if region.name is None else names.words[region.name]


def _echoes(verifier: Verifier, nouns: Sequence[str]) -> bool:
    """Whether one is written in the picture. A picture of the word "Elephant" makes every model see an elephant."""
    return any(noun.split()[-1] in map(singular, tokenize(verifier.text or "")) for noun in nouns)


def spoken_words(sentence: str) -> list[str]:
    """As a decoder says them: with the word `QUOTE` for each quotation."""
    pieces = QUOTATION.split(sentence)
    return [word for at, piece in enumerate(pieces) for word in ([QUOTE] if at % 2 else tokenize(piece))]


def presence_question(noun: str, modifiers: str = "") -> str:
    is_countable = noun not in MASS_NOUNS and singular(noun) == noun
    return IS_PRESENT.format(" ".join(agree_articles([*["a"] * is_countable, *modifiers.split(), noun])))
