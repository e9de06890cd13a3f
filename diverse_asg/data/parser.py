"""The caption parser: spaCy's tags and dependencies, and our rules, give a caption's objects, attributes and relations.

spaCy's small model often misreads captions, which are rarely whole sentences. So phrases are cut from the sequence of
tags, and the dependencies only say which phrase a relation starts from.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from diverse_asg.data.records import ParsedCaption, ParsedObject, ParsedRelation
from diverse_asg.errors import InputError, require
from diverse_asg.text import MATERIALS, PAUSES, tokenize_with_pauses

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

SPACY_MODEL = "en_core_web_sm"
COLOURS = frozenset(
    "red orange yellow green blue purple pink brown black white gray grey tan beige silver gold".split()
)
QUANTITIES = frozenset(
    "group couple pair bunch lot lots number herd flock crowd variety kind type sort set row assortment groups".split()
)
PLACES = frozenset("front top side middle back edge center end bottom left right".split())
CLAUSE_WORDS = frozenset("while as when where whilst but . ;".split())
SINGULAR = frozenset(("a", "an", "one"))
ALWAYS_PLURAL = frozenset("pants shorts jeans glasses clothes".split())
PLURAL_MODIFIERS = frozenset("sports kids farmers".split())
COMPOUND_PARTICIPLES = frozenset("covered filled lined capped colored shaped".split())
PERSON_PRONOUNS = frozenset("someone somebody something".split())
SILENT = frozenset(
    "is are was were be being been that which who and while as there it its their his her he she they".split()
)

# Over one letter a token: determiner, adjective, conjunction, noun, quantity noun with its "of", possessive.
_PHRASE = re.compile(r"D*(?:[AM]*QQD*)?(?:(?:[AM]|N+(?=[AM]+N))+(?:C+[AM]+)*)?N+")


@dataclass
class _Phrase:
    start: int
    end: int
    name: list[Token]
    attributes: list[Token]
    coordinated: list[int] = field(default_factory=list)  # the phrases joined to it by "and"

    @property
    def head(self) -> Token:
        return self.name[-1]


class CaptionParser:
    def __init__(self) -> None:
        self.spacy = require("spacy", extra="train")
        try:
            self.nlp = self.spacy.load(SPACY_MODEL, exclude=["ner"])
        except OSError:
            raise InputError(f"the parser needs spaCy's model: python -m spacy download {SPACY_MODEL}") from None

    def parse(self, texts: Iterable[str]) -> Iterator[ParsedCaption]:
        texts = list(texts)
        docs = (self.spacy.tokens.Doc(self.nlp.vocab, words=_as_sentence(text)) for text in texts)
        for text, doc in zip(texts, self.nlp.pipe(docs, batch_size=64), strict=True):
            yield _read(text, doc)


def _as_sentence(text: str) -> list[str]:
    tokens = tokenize_with_pauses(text)
    return tokens if tokens[-1:] == ["."] else [*tokens, "."]


def _read(text: str, doc: Doc) -> ParsedCaption:
    tags = _tags(doc)
    phrases = [_phrase(doc, tags, *match.span()) for match in _PHRASE.finditer(tags)]
    links = _link(doc, tags, phrases)
    spoken = [token for token in doc if token.text not in PAUSES]
    position = {token.i: index for index, token in enumerate(spoken)}
    objects = [
        ParsedObject(
            name=" ".join([*(token.text for token in phrase.name[:-1]), phrase.head.lemma_]),
            plural=phrase.head.tag_ in ("NNS", "NNPS"),
            span=(position[phrase.start], position[phrase.end - 1] + 1),
            noun=[position[token.i] for token in phrase.name],
            attributes=[position[token.i] for token in phrase.attributes],
        )
        for phrase in phrases
    ]
    relations = [
        ParsedRelation(subject, target, _relation_name(tags, between), [position[token.i] for token in between])
        for (subject, target), between in links.items()
    ]
    return ParsedCaption(text, [token.text for token in spoken], objects, relations)


def _tags(doc: Doc) -> str:
    """One letter a token; besides those of `_PHRASE`, V is a verb, P a preposition, S is `'s` and x anything else."""
    letters = [_tag(token) for token in doc]
    words = [token.text for token in doc] + ["", ""]
    singular = False  # whether the open phrase began with "a"
    for index, token in enumerate(doc):
        before, after = letters[index - 1] if index else "x", "".join(letters[index + 1 : index + 3])
        word, letter = words[index], letters[index]
        participle = letter == "V" and token.tag_ in ("VBG", "VBN", "VBD")
        if word in QUANTITIES and words[index + 1] == "of":
            letters[index : index + 2] = "QQ"
        elif word in PLACES and words[index + 1] == "of" and "P" in letters[max(index - 2, 0) : index]:
            letters[index - 1 : index + 1] = "PP"
        elif letter == "N" and before == "N" and _is_misread_verb(token, singular, after):
            letters[index] = "V"
        elif word in COLOURS:
            letters[index] = "A" if _colour_modifies(before, after, words[index + 2]) else "N"
        elif word in COMPOUND_PARTICIPLES and before == "N" and after[:1] in ("N", "A"):
            letters[index] = "A"  # "a snow covered hill"
        elif (word in MATERIALS and after[:1] == "N") or (participle and before in "DAM" and after[:1] in ("N", "A")):
            letters[index] = "A"
        elif letter in "VAM" and before in "DA" and after[:1] not in ("N", "A", "M", "C", "V") and singular:
            letters[index] = "N"  # "a swing", "an adult"
        opens = word in SINGULAR or (word == "the" and after[:1] != "N")
        singular = opens or (singular and letters[index] in "ANCM")
    return "".join(letters)


def _colour_modifies(before: str, after: str, word_after_next: str) -> bool:
    """As in "a red hat" and "red and white"; in "a man in red" the colour is the noun."""
    if after[:1] == "C":
        return after in ("CA", "CM") or word_after_next in COLOURS or before in "Vx"
    return after[:1] in ("N", "A", "M") or (after[:1] == "V" and before in "DAMC") or before in "Vx"


def _tag(token: Token) -> str:
    if token.text == "'s":
        return "S"
    if token.text in ("and", ",", "or"):
        return "C"
    if token.text in PAUSES:
        return "x"
    if token.pos_ in ("NOUN", "PROPN") or token.text in PERSON_PRONOUNS:
        return "N"
    if token.tag_ in ("DT", "PRP$", "PDT") or token.text in ("other", "its"):
        return "D"
    return {"ADJ": "A", "NUM": "M", "VERB": "V", "ADP": "P", "PART": "P"}.get(token.pos_, "x")


def _is_misread_verb(token: Token, singular: bool, after: str) -> bool:
    """As in "a dog runs" and "people riding a bus", which spaCy may take for compound nouns."""
    if after[:1] == "D":
        return True
    if token.tag_ == "NNS":
        return singular and token.i < 6 and token.doc[0].text in SINGULAR and token.text not in ALWAYS_PLURAL
    return token.nbor(-1).tag_ == "NNS" and token.nbor(-1).text not in PLURAL_MODIFIERS


def _phrase(doc: Doc, tags: str, start: int, end: int) -> _Phrase:
    first_noun = end - 1
    while first_noun > start and tags[first_noun - 1] == "N":
        first_noun -= 1
    attributes = [token for token in doc[start:first_noun] if tags[token.i] in "AMNQ" and token.text != "of"]
    return _Phrase(start, end, list(doc[first_noun:end]), attributes)


def _link(doc: Doc, tags: str, phrases: list[_Phrase]) -> dict[tuple[int, int], list[Token]]:
    """The words of each relation. A verb or adjective that leads to no object becomes an attribute of its subject."""
    links: dict[tuple[int, int], list[Token]] = {}
    topic = 0  # the subject of the current clause
    for index, phrase in enumerate(phrases):
        if index == 0:
            continue
        between = list(doc[phrases[index - 1].end : phrase.start])
        clause_break = max((at for at, token in enumerate(between) if token.text in CLAUSE_WORDS), default=-1)
        kinds = {tags[token.i] for token in between[clause_break + 1 :]}
        joined = not between or tags[between[-1].i] == "C"
        acts = phrase.head.dep_ in ("nsubj", "nsubjpass")
        if kinds == {"S"}:
            links[index - 1, index] = between[-1:]
        elif joined and kinds <= {"C"} and clause_break < 0 and (not acts or index - 1 == topic):
            subjects = [subject for subject, target in links if target == index - 1]
            links |= {(subject, index): links[subject, index - 1] for subject in subjects}
            if not subjects:
                phrases[topic].coordinated.append(index)
        elif joined or not kinds & {"V", "P", "x", "A"}:
            _describe(phrases[topic], between, tags)
            topic = index
        else:
            subject = _subject(doc, phrases, index, topic)
            has_verb = "V" in kinds
            words = [token for token in between[clause_break + 1 :] if token.text not in PAUSES]
            for member in [subject, *(phrases[subject].coordinated if has_verb else [])]:
                links[member, index] = words
    if phrases:
        _describe(phrases[topic], doc[phrases[-1].end :], tags)
    return links


def _subject(doc: Doc, phrases: list[_Phrase], index: int, topic: int) -> int:
    """The earlier phrase that governs phrase `index` in the dependency tree, else the clause's subject."""
    first = doc[phrases[index - 1].end]
    if first.text == "of":
        return index - 1
    if first.pos_ in ("VERB", "AUX") and first.tag_ not in ("VBN", "VBG"):
        return topic
    owner = {at: number for number, phrase in enumerate(phrases[:index]) for at in range(phrase.start, phrase.end)}
    for ancestor in phrases[index].head.ancestors:
        subjects = [child for child in ancestor.children if child.dep_.startswith("nsubj")]
        for token in (ancestor, *subjects):
            if token.i in owner:
                found = owner[token.i]
                return topic if found in phrases[topic].coordinated else found
    return topic


def _describe(phrase: _Phrase, tokens: Iterable[Token], tags: str) -> None:
    phrase.attributes += [token for token in tokens if tags[token.i] in "VA" and token.lemma_ not in ("be", "have")]


def _relation_name(tags: str, between: list[Token]) -> str:
    if [token.text for token in between] == ["'s"]:
        return "have"
    words = [token for token in between if token.text not in SILENT and token.text != "the"]
    return (
        " ".join(token.lemma_ if tags[token.i] == "V" or token.pos_ == "AUX" else token.text for token in words) or "be"
    )
