"""A caption as a clause: its mentions of things, and the words between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from diverse_asg.decoders.protocol import COMMA
from diverse_asg.graph import GraphObject
from diverse_asg.pipeline.facts import SETTINGS, UNKNOWN, all_noun_phrases, thing_of
from diverse_asg.pipeline.grammar import SAME_AS
from diverse_asg.pipeline.regions import SCENE
from diverse_asg.result import Caption, Word
from diverse_asg.text import COLOURS, DETERMINERS, FUNCTION_WORDS, NUMBERS, QUOTATION, QUOTE, singular, tokenize
from diverse_asg.vision.names import Names

QUANTITIES = NUMBERS | {"few", "many"}


@dataclass(eq=False)
class Mention:
    """A noun phrase. A later one of the same thing has the `first`, and is only its noun."""

    thing: str  # a name that other wordings share
    name: int
    entry: GraphObject | None
    determiner: list[str]
    modifiers: list[str]
    noun: list[str]
    first: Mention | None = None
    place: str = ""  # in the picture, if that is believed

    @property
    def is_plural(self) -> bool:
        return singular(self.noun[-1]) != self.noun[-1] and not self.label

    @property
    def label(self) -> str | None:
        return self.entry.label if self.entry else None

    @property
    def has_box(self) -> bool:
        return self.entry is not None and self.entry.id != SCENE

    @property
    def colours(self) -> set[str]:
        return {SAME_AS.get(word, word) for word in self.modifiers if word in COLOURS}

    def group(self, names: Names) -> str | None:
        """Such as "person" or "place", if its name is a known one."""
        return None if self.name == UNKNOWN else names.groups[self.name]

    def is_setting(self, names: Names) -> bool:
        return self.noun[-1] in SETTINGS or self.group(names) == "place"

    def belongs_to_a_body(self, names: Names) -> bool:
        return self.name != UNKNOWN and names.belongs_to_a_body(self.name)

    def drop_modifiers(self) -> None:
        self.determiner, self.modifiers = [] if "few" in self.modifiers else self.determiner, []

    def words(self) -> list[Word]:
        """Its modifiers and its noun, aligned."""
        if not self.entry:
            return plain_words(" ".join([*self.modifiers, *self.noun]))
        key = (self.entry.id,)
        modifiers = (
            Word(word, "picture", ()) if word == "and" else Word(word, "attribute", key) for word in self.modifiers
        )
        return [*modifiers, *(Word(word, "object", key) for word in self.noun)]


@dataclass
class Clause:
    parts: list[Mention | Word]  # a quotation is one word
    confidence: float
    mentions: list[Mention] = field(init=False)

    def __post_init__(self) -> None:
        self.mentions = [part for part in self.parts if isinstance(part, Mention)]

    @property
    def subject(self) -> Mention | None:
        """Its first mention in any clause."""
        return (self.mentions[0].first or self.mentions[0]) if self.mentions else None

    @property
    def links(self) -> list[Word]:
        """The words outside its mentions."""
        return [part for part in self.parts if isinstance(part, Word)]

    def before(self, part: Mention | Word) -> Clause:
        """Up to the last mention before `part` that can end a clause. Cutting the end off keeps it true."""
        end = next(at for at, own in enumerate(self.parts) if own is part)
        last = max((at for at in range(end) if self.can_end_at(at)), default=-1)
        return Clause(self.parts[: last + 1], self.confidence)

    def can_end_at(self, at: int) -> bool:
        """Not within "a body of water", nor within "a glass pyramid", whose noun is no name that we know."""
        after = next((part.word for part in self.parts[at + 1 : at + 2] if isinstance(part, Word)), "and")
        is_new_phrase = (after in FUNCTION_WORDS and after not in ("of", "'s")) or after.endswith(("ing", "ed"))
        return isinstance(self.parts[at], Mention) and is_new_phrase

    @property
    def words(self) -> list[str]:
        said = (part.words() if isinstance(part, Mention) else [part] for part in self.parts)
        return [word.word for words in said for word in words]

    @classmethod
    def plain(cls, text: str, confidence: float) -> Clause:
        """Of the picture as a whole."""
        return cls(list(_with_whole_quotations(plain_words(text))), confidence)

    @classmethod
    def of(cls, caption: Caption, names: Names) -> Clause:
        said, entries = list(_with_whole_quotations(caption.alignment)), {e.id: e for e in caption.graph.objects}
        words, typed = [spoken(word.word) for word in said], [word.word for word in said]
        # A label or a taught word is no name that we know.
        nouns = [(entry.label or entry.name or "").split() for entry in entries.values()]
        spans = [(at, at + len(n)) for n in nouns for at in range(len(said)) if n and typed[at : at + len(n)] == n]
        parts, end = list[Mention | Word](), 0
        for phrase in all_noun_phrases(words, names, spans):
            head, start = said[phrase.end - 1], phrase.start
            first = start - (start > end and words[start - 1] in DETERMINERS - {"'s"} | {"some"})
            entry = entries.get(head.objects[0]) if head.role == "object" else None
            # The colour of a name such as "blue sky" must agree with that of any other sky.
            at = phrase.noun + (
                words[phrase.noun] in COLOURS and phrase.noun + 1 < phrase.end and not (entry and entry.label)
            )
            noun = (typed if entry and entry.label else words)[at : phrase.end]
            mention = Mention(
                thing_of(words, phrase, names), phrase.name, entry, words[first:start], words[start:at], noun
            )
            is_compound = parts and first == start == end + 1 and words[end].endswith("ed")
            if is_compound and isinstance(before := parts.pop(), Mention):  # "a snow covered hill" names no snow
                mention.determiner = before.determiner
                mention.modifiers[:0] = [*before.modifiers, *before.noun, words[end]]
            parts += [mention] if is_compound else [*said[end:first], mention]
            end = phrase.end
        return cls([*parts, *said[end:]], caption.confidence or 0)


def segments(parts: Sequence[Mention | Word]) -> list[tuple[list[Word], Mention | None]]:
    """Each mention with the words before it, and then any words that end the clause."""
    segments, between = list[tuple[list[Word], Mention | None]](), list[Word]()
    for part in parts:
        if isinstance(part, Word):
            between.append(part)
        else:
            segments, between = [*segments, (between, part)], []
    return [*segments, (between, None)] if between else segments


def plain_words(text: str) -> list[Word]:
    return [Word(word, "picture", ()) for word in text.split()]


def spoken(word: str) -> str:
    """As a decoder says it."""
    return QUOTE if QUOTATION.match(word) else word if word in ("'s", COMMA) else "".join(tokenize(word)[:1])


def _with_whole_quotations(words: Sequence[Word]) -> Iterator[Word]:
    pieces = list[str]()
    for word in words:
        if pieces or word.word[:1] in '"\u201c':
            pieces.append(word.word)
            if found := QUOTATION.match(" ".join(pieces)):
                yield Word(found[0], "picture", ())
                yield from plain_words(COMMA * (word.word[-1] == COMMA))  # between a graphic's readings
                pieces = []
        else:
            yield replace(word, word=word.word.rstrip(",;:") or word.word)
