"""`--tags`: the things and actions of a photo's believed captions, as one line with commas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from diverse_asg.pipeline.aggregation import Clauses
from diverse_asg.pipeline.clauses import Clause, Mention, plain_words, spoken
from diverse_asg.pipeline.sentences import caption_from
from diverse_asg.result import Caption, Word
from diverse_asg.text import FUNCTION_WORDS, QUOTE


def as_tags(facts: Clauses, style: Sequence[str], first: Caption, most_words: int | None) -> Caption:
    """In the order of the clauses, and then the `style`. A thing stands once, with the attributes of all captions."""
    tags = dict[str, tuple[list[Word], Clause]]()
    for clause in facts.clauses:
        for words in _tags(clause):
            tags.setdefault(words[-1].word, (words, clause))
    for text in style:
        tags.setdefault(text if "and" in text.split() else text.split()[-1], (plain_words(text), facts.clauses[0]))
    line, sources = list[Word](), list[Clause]()
    for words, clause in tags.values():
        words = words if line else words[-(most_words or len(words)) :]  # the first is cut to fit
        if most_words is None or len(line) + len(words) <= most_words:
            line = [*line[:-1], *(replace(last, word=f"{last.word},") for last in line[-1:]), *words]
            sources.append(clause)
    return caption_from(line or first.alignment[-(most_words or 0) :], sources or facts.clauses, first)


def _tags(clause: Clause) -> Iterator[list[Word]]:
    """An action needs the thing that does it."""
    for at, (part, after) in enumerate(zip_longest(clause.parts, clause.parts[1:])):
        if isinstance(part, Mention):
            if not part.first and (part.modifiers or part.noun[-1] != "background"):
                yield part.words()
        elif spoken(part.word) == QUOTE:
            yield plain_words(part.word)
        elif (word := spoken(part.word)).endswith("ing") and word not in FUNCTION_WORDS and _ends_action(after):
            yield from [plain_words(word)] * any(isinstance(one, Mention) for one in clause.parts[:at])


def _ends_action(after: Mention | Word | None) -> bool:
    """A verb that leads straight to its object, as in "wearing a hat", means nothing by itself."""
    return after is None or (isinstance(after, Word) and after.word in FUNCTION_WORDS)
