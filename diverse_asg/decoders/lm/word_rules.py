"""How the language model's tokens make words, and which words a search may say next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from diverse_asg.decoders.people import is_skin_colour
from diverse_asg.decoders.protocol import MIN_REPEAT_DISTANCE, Limits
from diverse_asg.text import DANGLING, FUNCTION_WORDS, QUOTE


class Dictionary:
    """Words that are known to be real. The search spells any other only where the model is sure of each piece."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = frozenset(words)
        self.prefixes = frozenset(word[:length] for word in self.words for length in range(len(word) + 1))


def spell_on(words: tuple[str, ...], text: str, may_grow: bool) -> tuple[str, ...]:
    """The words after a token with this text, or none if it cannot follow. `may_grow` is about the last word."""
    if text.startswith((" ", "'")):
        return (*words, text.strip()) if _is_spelt(words) or (not words and text != "'s") else ()
    fits = words and may_grow and not is_finished(words[-1]) and (_is_spelt(words) or text != "-")
    return (*words[:-1], words[-1] + text) if fits else ()


def is_finished(word: str) -> bool:
    """Whether no token can lengthen it."""
    return word in ("'s", QUOTE)


def can_end(words: tuple[str, ...]) -> bool:
    return _is_spelt(words) and words[-1] not in DANGLING


def may_follow(words: tuple[str, ...], limits: Limits) -> bool:
    """Whether the last word, if it is whole, may follow the others: it is not banned, and starts no loop."""
    *before, word = words
    if not limits.banned.isdisjoint((word, *word.split("-"))) or words[-2:] in limits.banned_pairs:
        return False
    if (
        is_skin_colour(before, word)
        or word in before[-1:]
        or (word not in FUNCTION_WORDS and word in before[-MIN_REPEAT_DISTANCE:])
    ):
        return False
    if word not in before:
        return True
    if word == QUOTE or (not FUNCTION_WORDS.issuperset(words[-2:]) and words[-2:] in _runs(before, 2)):
        return False
    return words[-3:] not in _runs(before, 3)


def _is_spelt(words: tuple[str, ...]) -> bool:
    return bool(words) and words[-1][-1:] not in ("", "-")


def _runs(words: Sequence[str], length: int) -> list[tuple[str, ...]]:
    return [tuple(words[at : at + length]) for at in range(len(words) - length + 1)]
