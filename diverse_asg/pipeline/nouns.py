"""Finds the things that a sentence names, without a parser."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from diverse_asg.decoders.people import PEOPLE
from diverse_asg.metrics.ngrams import Words
from diverse_asg.pipeline.grammar import ADJECTIVES
from diverse_asg.text import COLOURS, FUNCTION_WORDS, QUOTE
from diverse_asg.vision.names import Names
from diverse_asg.vision.persons import PERSON

UNKNOWN = -1  # the name of a noun that `Names` lacks
# Nouns for the picture as a whole, beside the names of places.
SETTINGS = frozenset(
    "background backdrop distance room kitchen bathroom bedroom office restaurant store street park yard".split()
)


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
