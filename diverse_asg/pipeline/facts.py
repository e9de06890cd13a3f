"""The things that a caption names, found without a parser, and what it states, as facts that other wordings share."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from diverse_asg.decoders.people import PEOPLE
from diverse_asg.metrics.diversity import content_words
from diverse_asg.metrics.ngrams import Words
from diverse_asg.pipeline.grammar import ADJECTIVES, SAME_AS
from diverse_asg.text import COLOURS, FUNCTION_WORDS, QUOTE, singular
from diverse_asg.vision.box_namer import PERSON
from diverse_asg.vision.names import Names

UNKNOWN = -1  # the name of a noun that `Names` lacks
# Nouns for the picture as a whole, beside the names of places.
GROUNDS = frozenset("background backdrop distance".split())
SETTINGS = GROUNDS | frozenset("room kitchen bathroom bedroom office restaurant store street park yard".split())


class NounPhrase(NamedTuple):
    name: int  # in `Names`, or `UNKNOWN`
    start: int  # the position of the first modifier
    noun: int  # of the name's first word
    end: int  # after its last


def noun_phrases(words: Words, names: Names) -> Iterator[NounPhrase]:
    """Those of known names."""
    return (phrase for phrase in all_noun_phrases(words, names) if phrase.name != UNKNOWN)


def all_noun_phrases(words: Words, names: Names, given: Collection[tuple[int, int]] = ()) -> Iterator[NounPhrase]:
    """`given` are spans that are known to be nouns. A name before another, as in "a grass field", is a modifier."""
    found, firsts = [_name(words[: at + 1], names) for at in range(len(words))], {end: first for first, end in given}
    for at in range(len(words) - 2):  # as in "an orange and blue sky" and "a light blue sea"
        is_colour = words[at] in COLOURS and not COLOURS.isdisjoint(words[at + 1 : at + 3])
        found[at] = None if is_colour or words[at + 1] in ADJECTIVES else found[at]
    within, start, last_end = {at for span in given for at in range(*span)}, 0, None
    for at, (word, name) in enumerate(zip(words, found, strict=True)):
        if at + 1 in firsts or (
            name is not None and found[at + 1 : at + 2] in ([], [None]) and within.isdisjoint((at, at + 1))
        ):
            name = UNKNOWN if name is None else name
            noun = firsts.get(at + 1, max(start, at + 1 - (1 if name == UNKNOWN else len(names.words[name].split()))))
            yield NounPhrase(name, min(start + (start == last_end), noun), noun, at + 1)  # a verb follows a noun
            start = last_end = at + 1
        elif word == QUOTE or (word in FUNCTION_WORDS and word != "two"):
            joins_colours = word == "and" and at > 0 and words[at - 1] in COLOURS
            start = start if joins_colours else at + 1


def _name(words: Words, names: Names) -> int | None:
    if words[-1] in FUNCTION_WORDS:
        return None
    if (name := names.find(words)) is not None:
        return name
    return names.ids.get(PERSON) if words[-1] in PEOPLE else UNKNOWN if words[-1] in SETTINGS else None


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
