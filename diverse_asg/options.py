"""Everything that decides which captions a photo gets. Importing this costs nothing, so mistakes are told at once."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.text import clean_label, tokenize

SHIPPED_MODEL = Path(__file__).parent / "weights"
SHIPPED, FAST = "shipped", "fast"  # in place of a model's folder: the default model, and the shipped LSTM
MAX_CAPTIONS = 200
USUAL_COUNT = 10  # fewer captions are the first of so many, so that the first never depends on n
DEFAULT_DIVERSITY = 0.5
DEFAULT_SAMPLER = "coverage"
DETAILS = ("low", "medium", "high")
PEOPLE = ("as-seen", "neutral")
COLOURS = "@colours"
MAX_WORDS = 40  # of a sentence
PARAGRAPH_WORDS = 150
ALT_TEXT_LENGTH = 125  # characters
MAX_AVOIDED, MAX_PREFIX = 1000, 200


@dataclass(frozen=True)
class Options:
    n: int = 10
    seed: int = 0
    sampler: str | Callable[..., Any] = DEFAULT_SAMPLER  # a name, or a function
    diversity: float = DEFAULT_DIVERSITY  # 0 is safest, 1 most varied
    detail: str = "medium"
    focus: tuple[float, float, float, float] | None = None  # in pixels
    verify: bool = False  # also check each candidate against the picture with SigLIP's text tower
    avoid: tuple[
        str, ...
    ] = ()  # words or phrases that never appear, in any inflection; `COLOURS` stands for all colours
    people: str = "as-seen"  # "neutral" says no gender and no age
    subject: str | None = None  # the label of the main subject, which every caption then uses
    prefix: str = ""  # goes before each caption
    min_words: int | None = None  # the prefix does not count
    max_words: int | None = None
    long: bool = False  # paragraphs in place of sentences
    alt_text: bool = False  # each caption is a short sentence with a capital and a full stop
    tags: bool = False  # one line of the believed facts, with commas, in place of n captions

    def __post_init__(self) -> None:
        self._check_words()
        if not isinstance(self.n, int) or not 1 <= self.n <= MAX_CAPTIONS:
            raise InputError(f"n is {self.n!r}; it must be a whole number from 1 to {MAX_CAPTIONS}")
        if self.long + self.alt_text + self.tags > 1:
            raise InputError("alt_text is one short sentence, long a paragraph and tags a list; give only one of them")
        if not 0 <= self.diversity <= 1:
            raise InputError(f"diversity is {self.diversity}; it must be from 0 to 1")
        if self.detail not in DETAILS:
            raise InputError(f"unknown detail {self.detail!r}; choose from {', '.join(DETAILS)}")
        if (box := self.focus) is not None and not (
            len(box) == 4 and all(map(math.isfinite, box)) and box[0] < box[2] and box[1] < box[3]
        ):
            raise InputError(f"focus is {box}; it must be X1,Y1,X2,Y2 in pixels, with X1 < X2 and Y1 < Y2")

    @property
    def word_range(self) -> tuple[int, int | None]:
        """Of one caption."""
        return self.min_words or 1, self.max_words or (PARAGRAPH_WORDS if self.long else None)

    @property
    def steers(self) -> bool:
        """Whether every caption must come from a sampled graph."""
        is_usual = self.sampler == DEFAULT_SAMPLER and self.detail == Options.detail
        return bool(self.focus or self.subject) or not is_usual

    def _check_words(self) -> None:
        """Also brings them into one form, so that the same wish typed another way resumes the same run."""
        given = [self.avoid] if isinstance(self.avoid, str) else self.avoid
        entries = [entry for text in given for part in re.split("[,;\n]", text) if (entry := part.strip().lower())]
        avoid = {COLOURS if entry in (COLOURS, "@colors") else entry for entry in entries}
        for entry in avoid - {COLOURS}:
            if entry.startswith("@") or not tokenize(entry):
                raise InputError(f"avoid holds {entry!r}, which is neither a word nor {COLOURS}")
        if len(avoid) > MAX_AVOIDED:
            raise InputError(f"avoid holds {len(avoid)} words; the limit is {MAX_AVOIDED}")
        object.__setattr__(self, "avoid", tuple(sorted(avoid)))
        if self.people not in PEOPLE:
            raise InputError(f"people is {self.people!r}; choose from {', '.join(PEOPLE)}")
        if self.subject is not None:
            try:
                object.__setattr__(self, "subject", clean_label(self.subject))
            except ValueError as error:
                raise InputError(f"subject: {error}") from None
        spaced = "".join(" " if unicodedata.category(letter) == "Zs" else letter for letter in self.prefix)
        object.__setattr__(self, "prefix", spaced)
        if len(self.prefix) > MAX_PREFIX or not self.prefix.isprintable():
            raise InputError(f"prefix must be one line of at most {MAX_PREFIX} characters")
        limit = PARAGRAPH_WORDS if self.long else MAX_WORDS
        for name, count in (("min_words", self.min_words), ("max_words", self.max_words)):
            if count is not None and not (isinstance(count, int) and 1 <= count <= limit):
                raise InputError(f"{name} is {count!r}; it must be a whole number from 1 to {limit}")
        if self.min_words and self.max_words and self.min_words > self.max_words:
            raise InputError(f"min_words is {self.min_words}, which is more than max_words, {self.max_words}")
