"""Holds a server's answer to the limits that a search keeps by itself. It mends what it can, and refuses the rest."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache

from diverse_asg.decoders import people
from diverse_asg.decoders.protocol import Limits
from diverse_asg.io.files import read_json
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.options import COLOURS, SHIPPED_MODEL
from diverse_asg.pipeline.free_text import TextAligner, is_caseless, label_pattern, replace_word, words_of
from diverse_asg.pipeline.limits import suits_alt_text, users_limits
from diverse_asg.text import COLOURS as COLOUR_WORDS
from diverse_asg.text import DANGLING, FUNCTION_WORDS, QUOTATION, ends_sentence, singular, split_sentences, tokenize
from diverse_asg.vision.boxes import WHOLE
from diverse_asg.vision.named_regions import MIN_NAMED
from diverse_asg.vision.names import LIST, PHOTO

MAX_LENGTH = 1500  # characters, of a caption in any style
SHORTEST = 3  # words, in the plain style
LOOP = 3  # times that the same three words stand in a caption
# What to say in place of a banned word about a person, in order.
PLAIN_WORDS = {
    word: plain.split(", ")
    for words, plain in {
        "man woman guy lady gentleman child kid": "person",
        "men women guys ladies gentlemen children kids": "people",
        "boy girl": "child, person",
        "boys girls": "children, people",
        "he she": "the person",
        "himself herself": "themselves",
        "his": "their",
        "him": "them",
    }.items()
    for word in words.split()
}
_PICTURE = r"(?:th(?:e|is)|an?) (?:image|picture|photo|photograph)"
_OPENING = re.compile(
    rf"(?i)\A(?:in {_PICTURE},?(?: (?:we|i|you) (?:can )?see| there (?:is|are))?|(?:this is |it is )?{_PICTURE} of"
    rf"|{_PICTURE} (?:is of|(?:show|depict|feature|capture|display|contain)s)|i (?:can )?see(?= an? )) "
)
# A caption is in the third person. A capital marks a name, as in "World War I" or "a Thank You card".
_SPEAKER = re.compile(
    r"""(?x) (?: ^(?:I|You|Your|Please|Sorry) | (?:,|\b[a-z]+)\ I | \bI(?:['\u2019]m|\ can\w*)
    | (?<!thank\ )\b(?:me|my|you|your) ) \b(?!-)"""
)
# Another style may speak as "I", but a model that then denies something, or speaks of the picture, means itself.
_OF_THE_TASK = re.compile(r"(?i)\b(?:not|cannot|unable|sorry|images?|pictures?|photos?)\b|n['\u2019]t\b")
_CLAUSE = re.compile(r",? while |[,;] (?:with|which|as|but) |; ")


class BrokenRule(Exception):
    """`fault` completes "the answer …", and `correction` goes into the next request."""

    def __init__(self, fault: str, correction: str = "") -> None:
        self.fault, self.correction = fault, correction


def reads_as_english(text: str, is_expected: bool) -> bool:
    """Our words are few, so where English `is_expected`, only another script speaks against it."""
    if is_expected and not is_caseless(text):
        return True
    words = tokenize(QUOTATION.sub(" ", text))
    unknown = [word for word in words if word not in _english() and singular(word) not in _english()]
    if 2 * len(unknown) <= len(words):
        return True
    import lemminflect  # slow to import, but its dictionary has the abstract words of a notice

    return all(lemminflect.getAllLemmas(word) for word in unknown if word.isalpha())


@cache
def _english() -> frozenset[str]:
    """The words of the shipped captions and names, since a model of the user's may know few."""
    names = [word for name in _visible() for word in name.split()]
    captioned = [gram for gram in Frequencies.load(SHIPPED_MODEL).counts if " " not in gram]
    return frozenset([*names, *captioned, *FUNCTION_WORDS])


@cache
def _visible() -> frozenset[str]:
    """Words for what a picture can show."""
    table = read_json(SHIPPED_MODEL / LIST)
    return frozenset([*(name for name, *_ in table["names"]), *table["kinds"], *people.PEOPLE, *COLOUR_WORDS]) - {PHOTO}


class AnswerRules:
    """For one answer. Our lists of words are English: in French, "son" is no boy."""

    def __init__(self, limits: Limits, aligner: TextAligner, is_english: bool, is_plain_style: bool) -> None:
        self.limits, self.options, self.aligner = limits, limits.options, aligner
        self.is_english, self.is_plain_style = is_english, is_plain_style

    def caption(self, answer: str) -> str:
        is_one_sentence = self.options.alt_text or (self.is_plain_style and not self.options.long)
        text = split_sentences(answer)[0] if is_one_sentence else answer
        if self.is_plain_style or self.options.alt_text:
            text = _without_opening(text)
        text = self.aligner.with_labels(text, self.is_english)
        text, faults = self._without_guesses(text) if self.is_english else text, list[BrokenRule]()
        for version in _ever_shorter(text):
            try:
                self._check(version)
            except BrokenRule as broken:
                faults.append(broken)
            else:
                return version
        raise faults[0]

    def _check(self, text: str) -> None:
        self._check_length(text)
        self._check_whole(text)
        self._check_users_words(text)
        if self.is_english:
            self._check_guesses(text)
            self._check_speaker(text)
            self._check_content(text)

    def _without_guesses(self, text: str) -> str:
        """A model calls a person a man whatever it is told, so asking again would seldom help."""
        patterns = [QUOTATION, *map(label_pattern, self.aligner.labels.values())]
        words, kept = text.split(), {at for pattern in patterns for at in words_of(pattern, text)}
        banned = self.limits.banned
        for at in reversed(range(len(words))):
            word, *rest = tokenize(words[at]) or [""]
            if at in kept or rest not in ([], ["'s"]):
                continue
            after = words[at + 1].lower() if at + 1 < len(words) and words[at].isalpha() else "and"
            noun = next(iter(tokenize(after)), "")
            if word in people.AGES and (word, noun) in self.limits.banned_pairs:
                replace_word(words, at, at + 2, noun, keeps_capital=True)
            elif word not in banned:
                continue
            elif word == "her":
                replace_word(words, at, at + 1, "them" if after in FUNCTION_WORDS else "their", keeps_capital=True)
            elif plain := next((other for other in PLAIN_WORDS.get(word, ()) if other not in banned), None):
                replace_word(words, at, at + 1, plain, keeps_capital=True)
        return " ".join(words)

    def _check_length(self, text: str) -> None:
        count, (least, most) = len(text.split()), self.options.word_range
        is_too_long = len(text) > MAX_LENGTH or count > (most or count)
        if is_too_long or (self.options.alt_text and not suits_alt_text(text, self.options.prefix)):
            raise BrokenRule("is too long", "Be much shorter.")
        if count < least:
            raise BrokenRule(f"has under {least} words", f"Write at least {least} words.")

    def _check_whole(self, text: str) -> None:
        words = tokenize(text)
        runs = Counter(run for run in zip(words, words[1:], words[2:], strict=False) if set(run) - FUNCTION_WORDS)
        if not words or "\ufffd" in text or max(runs.values(), default=0) >= LOOP + self.options.long:
            raise BrokenRule("loops or is garbled")
        if self.is_plain_style and self.is_english and len(words) < min(SHORTEST, self.options.max_words or SHORTEST):
            raise BrokenRule("is no sentence", "Write a full sentence.")
        if self.is_english and words[-1] in DANGLING and not ends_sentence(text):
            raise BrokenRule("stops in mid-phrase")

    def _check_users_words(self, text: str) -> None:
        options = self.options
        for label in self.aligner.labels.values():
            if not label_pattern(label).search(text):
                raise BrokenRule(f"lacks the label {label!r}", "Be sure to use the name that is given.")
            text = label_pattern(label).sub(" label ", text)
        if not self.is_english and (options.people == "neutral" or COLOURS in options.avoid):
            raise BrokenRule(f"is not in English, in which alone `--people neutral` and {COLOURS} can be checked")
        _refuse_banned(users_limits(options.avoid, options.people), tokenize(text))
        for entry in options.avoid:
            if is_caseless(entry) and entry in text.lower():
                raise _banned(entry)

    def _check_guesses(self, text: str) -> None:
        """What a label or a sign says is no guess."""
        _refuse_banned(self.limits, words := tokenize(self._own_words(text)))
        if people.guesses_origin(words):
            raise BrokenRule("guesses a person's origin", "Say nothing of anyone's skin, origin or religion.")

    def _check_speaker(self, text: str) -> None:
        for sentence in split_sentences(self._own_words(text)):
            if _SPEAKER.search(sentence) and (self.is_plain_style or _OF_THE_TASK.search(sentence)):
                raise BrokenRule("is a refusal or a remark", "Only describe. Put any words that you read in quotes.")

    def _check_content(self, text: str) -> None:
        """A notice names nothing visible, or one thing by chance, as in "the server is busy".

        So a lone thing must be one that we find, if we can look for it. The judge says whether it is all true.
        """
        scene = self.aligner.scene
        words = [word for word in tokenize(text.replace("-", " ")) if word != "can"]  # which is mostly the verb
        things = {thing for end in range(len(words)) if (thing := scene.names.find(words[: end + 1])) is not None}
        if not (
            self._own_words(text) != text
            or len(things) > 1
            or any(singular(word) in _visible() and scene.names.find([word]) is None for word in words)
            or any(word.role == "object" for word in self.aligner.align(text, is_english=True)[0])
            or any(scene.named.support(thing, WHOLE) >= MIN_NAMED for thing in things)
        ):
            raise BrokenRule("names nothing that the picture holds", "Name what you see in everyday words.")

    def _own_words(self, text: str) -> str:
        """Without labels and quotations."""
        for pattern in (*map(label_pattern, self.aligner.labels.values()), QUOTATION):
            text = pattern.sub(" label ", text)
        return text


def _ever_shorter(text: str) -> list[str]:
    """The text, then without its last sentences, and then without the last clauses of its first."""
    sentences = split_sentences(text)
    shorter = [" ".join(sentences[:count]) for count in range(len(sentences) - 1, 0, -1)]
    clauses = [f"{sentences[0][: found.start()]}." for found in _CLAUSE.finditer(sentences[0])]
    return [text, *shorter, *(clause for clause in reversed(clauses) if clause.count('"') % 2 == 0)]


def _without_opening(text: str) -> str:
    rest = _OPENING.sub("", text)
    return text if rest == text else rest[0].upper() + rest[1:]


def _refuse_banned(limits: Limits, words: list[str]) -> None:
    parts = [part for word in words for part in word.split("-")]
    if banned := limits.first_banned(words) or limits.first_banned(parts):
        raise _banned(banned)


def _banned(word: str) -> BrokenRule:
    """The word is one of our lists' or of the user's, so the answer steers no later request."""
    return BrokenRule(f'holds "{word}"', f'Do not write "{word}".')
