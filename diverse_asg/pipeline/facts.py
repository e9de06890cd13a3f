"""What a caption states, as facts that other wordings share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from diverse_asg.metrics.diversity import content_words
from diverse_asg.metrics.ngrams import Words
from diverse_asg.pipeline.grammar import SAME_AS
from diverse_asg.pipeline.nouns import UNKNOWN, NounPhrase, all_noun_phrases
from diverse_asg.text import singular
from diverse_asg.vision.names import Names


class Fact(NamedTuple):
    kind: Literal["thing", "attribute", "relation", "picture"]
    things: frozenset[str] = frozenset()  # by their names
    word: str = ""  # a stem


def facts_of(words: Words, names: Names) -> frozenset[Fact]:
    """An action is an attribute of the sentence's subject."""
    facts, before, end = set[Fact](), list[str](), 0
    for phrase in all_noun_phrases(words, names):
        thing = thing_of(words, phrase, names)
        facts |= {Fact("thing", frozenset([thing])), *_stated(words[phrase.start : phrase.noun], [thing])}
        facts |= {*_stated(words[end : phrase.start], before[:1])}
        facts |= {Fact("relation", frozenset([other, thing])) for other in before[-1:]}
        before, end = [*before, thing], phrase.end
    return frozenset({*facts, *_stated(words[end:], before[:1])})


def thing_of(words: Words, phrase: NounPhrase, names: Names) -> str:
    """By its last word, so that a racket and a tennis racket are one."""
    name = words[phrase.end - 1] if phrase.name == UNKNOWN else names.words[names.meanings[phrase.name]]
    return SAME_AS.get(head := singular(name.split()[-1]), head)


def _stated(words: Words, things: list[str]) -> Iterator[Fact]:
    for stem in content_words([SAME_AS.get(word, word) for word in words]):
        yield Fact("attribute" if things else "picture", frozenset(things), stem)
