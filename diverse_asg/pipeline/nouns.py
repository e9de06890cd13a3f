"""Finds the things that a sentence names, without a parser."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import COLOURS, FUNCTION_WORDS, QUOTE
from diverse_asg.vision.names import Names


class NounPhrase(NamedTuple):
    name: int  # in `Names`
    start: int  # the position of the first modifier
    noun: int  # of the name's first word
    end: int  # after its last


def noun_phrases(words: Words, names: Names) -> Iterator[NounPhrase]:
    """A name that comes just before another, as in "a grass field", counts as a modifier."""
    start, found = 0, [names.find(words[: at + 1]) for at in range(len(words))]
    for at, (word, name) in enumerate(zip(words, found, strict=True)):
        if word == QUOTE or (word in FUNCTION_WORDS and word != "two"):
            joins_colours = word == "and" and at > 0 and words[at - 1] in COLOURS
            start = start if joins_colours else at + 1
        elif name is not None and found[at + 1 : at + 2] in ([], [None]):
            yield NounPhrase(name, start, max(start, at + 1 - len(names.words[name].split())), at + 1)
            start = at + 1
