"""CHAIR: how often captions name a COCO class that is in neither the photo's labels nor its references."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_lines
from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import tokenize

_IRREGULAR = {"men": "man", "women": "woman", "children": "child", "people": "person", "mice": "mouse"}
_IRREGULAR |= {"knives": "knife", "calves": "calf", "geese": "goose", "oxen": "ox"}
# In these pairs the first word is no mention of its own: "baby elephant", "passenger train".
_QUALIFIERS = frozenset(("baby", "adult", "passenger"))
_PEOPLE = "man woman boy girl child kid guy lady player".split()


@dataclass(frozen=True)
class ClassNames:
    """Which class each word or pair of words names."""

    words: dict[str, str]

    @classmethod
    def load(cls, path: Path | None) -> ClassNames:
        """One class a line, then its synonyms, separated by commas. With no file, only people have synonyms."""
        if path is None:
            return cls(dict.fromkeys(_PEOPLE, "person"))
        rows = [[name for cell in line.split(",") if (name := " ".join(tokenize(cell)))] for line in read_lines(path)]
        if not any(len(row) > 1 for row in rows):
            raise InputError(f"{path}: expected one class a line, followed by its synonyms, separated by commas")
        return cls({word: row[0] for row in rows for word in row} | {row[0]: row[0] for row in rows if row})

    def including(self, categories: Iterable[str]) -> ClassNames:
        return ClassNames({name: name for name in categories} | self.words)

    def of(self, name: str) -> str | None:
        """The class of a noun such as `tennis racket`."""
        words = name.split()
        return self._find(words[-2:]) or self._find(words[-1:])

    def mentions(self, words: Words) -> list[str]:
        return [name for name, _ in self.mentions_with_ends(words)]

    def mentions_with_ends(self, words: Words) -> list[tuple[str, int]]:
        found, at = [], 0
        while at < len(words):
            pair = self._find(words[at : at + 2])
            qualifies = words[at] in _QUALIFIERS and self._find(words[at + 1 : at + 2]) is not None
            is_toilet_seat = words[at] == "seat" and "toilet" in words
            if (name := pair or self._find(words[at : at + 1])) and not qualifies and not is_toilet_seat:
                found.append((name, min(at + (2 if pair else 1), len(words))))
            at += 2 if pair else 1
        return found

    def _find(self, words: Words) -> str | None:
        if not words:
            return None
        *first, last = words
        singulars = [last, _IRREGULAR.get(last, last), last.removesuffix("s"), last.removesuffix("es")]
        singulars += [last[:-3] + "y"] if last.endswith("ies") else []
        return next(filter(None, (self.words.get(" ".join([*first, form])) for form in singulars)), None)


def chair(
    captions: Sequence[Words], references: Sequence[Words], labels: Iterable[str], names: ClassNames
) -> dict[str, tuple[float, float]]:
    """For one photo: 100 times the captions, and the mentions, that name an absent class, each with their number."""
    present = {names.words.get(label, label) for label in labels}
    present |= {name for words in references for name in names.mentions(words)}
    absent = [[name not in present for name in names.mentions(words)] for words in captions]
    return {
        "chair_s": (100 * sum(map(any, absent)), len(captions)),
        "chair_i": (100 * sum(map(sum, absent)), sum(map(len, absent))),
    }
