"""`--long` and `--alt-text`: which of a photo's facts are said, in which order, and which share a sentence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from diverse_asg.decoders.people import PEOPLE
from diverse_asg.decoders.protocol import Writer
from diverse_asg.options import Options
from diverse_asg.pipeline.candidates import with_words
from diverse_asg.pipeline.clauses import Clause, Clauses, Mention, plain_words, spoken
from diverse_asg.pipeline.facts import SETTINGS
from diverse_asg.pipeline.limits import fits, is_allowed, users_limits
from diverse_asg.pipeline.results import as_sentence
from diverse_asg.pipeline.sentences import SentencePlan, caption_from
from diverse_asg.result import Caption, Word
from diverse_asg.text import QUOTE, agree_articles
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.scene import Scene

MAX_CLAUSES, MAX_SENTENCE_WORDS = 3, 17  # that one sentence is written from
SIDE, MIDDLE = 0.3, 0.5  # a box has a place if its centre is so near an edge, and it does not cross the middle
TELLING_CLAUSES = 2  # that alt text may have beside its opening
TIRING_WORDS = ("visible", "seen", "there", "also")  # of two wordings, the one that repeats these less is taken
Position = tuple[int, str]  # of a clause in a paragraph: its section, and its thing's place


def place_of(box: Box) -> str:
    """Of a box in fractions."""
    x1, y1, x2, y2 = box
    spans = {"on the left": (x1, x2), "on the right": (1 - x2, 1 - x1), "at the top": (y1, y2)}
    spans["at the bottom"] = 1 - y2, 1 - y1
    is_central = max(abs(x1 + x2 - 1), abs(y1 + y2 - 1)) < SIDE and max(x2 - x1, y2 - y1) < MIDDLE
    places = (place for place, (near, far) in spans.items() if near + far < 2 * SIDE and far < MIDDLE)
    return next(places, "in the center" * is_central)


def plan(
    facts: Clauses, kind: Sequence[Clause], setting: Sequence[Clause], scene: Scene, options: Options
) -> list[SentencePlan]:
    """The kind of picture and its subject, more of the subject, the other things with their places, the setting."""
    opening, *rest = facts.clauses
    placed, named_in = list[tuple[Position, Clause]](), dict[Mention, Position]()
    for clause in (clause for clause in rest if not _is_idle(clause, facts)):
        subject, place = clause.subject, ""
        is_setting, is_alone = not subject or facts.is_setting(subject), clause.mentions == [subject]
        if subject and subject.entry and subject.has_box and is_alone and not is_setting:
            place = place_of(scene.fractions(subject.entry.box))
            place = place if is_allowed(place, options) else ""
        section = 0 if subject is opening.subject else 4 if is_setting else 1 if not is_alone else 2 if place else 3
        # A clause cannot come before the one that first names any of its things.
        position = max([(section, place), *(named_in[m.first] for m in clause.mentions if m.first in named_in)])
        named_in |= dict.fromkeys(clause.mentions, position)
        beside = next(
            (at for at, (own, one) in enumerate(placed) if own == position and _is_one_placed(one, place)), None
        )
        if beside is not None and len(clause.parts) == 1:  # "a tree and a wall on the left"
            other = placed.pop(beside)[1]
            parts = [other.parts[0], *plain_words("and"), *clause.parts]
            clause = Clause(parts, (other.confidence + clause.confidence) / 2)
        placed.append((position, replace(clause, parts=[*clause.parts, *plain_words(place)])))
    ordered = sorted([*placed, *(((4, ""), clause) for clause in setting)], key=lambda pair: pair[0])
    sentences, topic = [SentencePlan([*kind, opening], is_opening=True)], opening.subject
    for _, group in groupby(ordered, key=lambda pair: pair[0][0]):
        for clauses in _grouped([clause for _, clause in group]):
            sentences.append(SentencePlan(clauses, topic=topic))
            topic = clauses[0].subject if all(one.subject is clauses[0].subject for one in clauses) else None
    return sentences


def _is_one_placed(clause: Clause, place: str) -> bool:
    return bool(place) and clause.parts[1:] == plain_words(place)


def _is_idle(clause: Clause, facts: Clauses) -> bool:
    """Clothes whose wearer is not known, or a second name for the room. Not if another clause refers to its things."""
    if any(mention.first in clause.mentions for other in facts.clauses for mention in other.mentions):
        return False
    has_people = any(thing.noun[-1] in PEOPLE for thing in facts.things)
    rooms = [thing for thing in facts.things if thing.noun[-1] in SETTINGS - {"background"}]
    return (has_people and facts.is_bare_part(clause)) or any(room in clause.mentions for room in rooms[1:])


def _grouped(clauses: list[Clause]) -> Iterator[list[Clause]]:
    group = list[Clause]()
    for clause in clauses:
        if group and (len(group) == MAX_CLAUSES or sum(map(_length, [*group, clause])) > MAX_SENTENCE_WORDS):
            yield group
            group = []
        group.append(clause)
    yield group


def _length(clause: Clause) -> int:
    return sum(1 + len(part.modifiers) + len(part.noun) if isinstance(part, Mention) else 1 for part in clause.parts)


def telling(facts: Clauses, kind: Sequence[Clause]) -> list[SentencePlan]:
    """Alt texts, the fullest first: the opening with the text in the picture, and what else is known of its subject."""
    opening, *rest = facts.clauses
    known = {None, *opening.mentions}
    linked = [c for c in rest if any(m.first for m in c.mentions) and known >= {m.first for m in c.mentions}]
    quoting = [clause for clause in rest if QUOTE in (spoken(word.word) for word in SentencePlan([clause]).others)]
    linked = [*quoting[:1], *(clause for clause in linked if clause not in quoting)][:TELLING_CLAUSES]
    return [SentencePlan([*kind, opening, *linked[:count]], is_opening=True) for count in range(len(linked), -1, -1)]


def _without_stray_another(words: list[Word]) -> list[Word]:
    """The first of two like things may have been left out, or may come later."""
    plain, mended = [spoken(word.word) for word in words], list(words)
    for at in (at for at, word in enumerate(plain) if word == "another"):
        noun = next((plain[after] for after in range(at, len(words)) if words[after].role == "object"), None)
        if noun and noun not in plain[:at]:
            article = agree_articles(["a", plain[at + 1]])[0]
            mended[at] = replace(words[at], word=article if words[at].word.islower() else article.capitalize())
    return mended


class Composer:
    """Without a `writer`, each clause stands as a sentence by itself."""

    def __init__(self, writer: Writer | None, options: Options) -> None:
        self.writer, self.options, self.limits = writer, options, users_limits(options.avoid, options.people)

    def paragraph(self, sentences: Sequence[SentencePlan], opening: Caption) -> Caption:
        """It leaves out what the writer fails at or the limit on words has no room for, and what refers to that."""
        words, clauses, unsaid, is_after_gap = list[Word](), list[Clause](), set[Mention](), False
        for sentence, written in zip(sentences, self._write(sentences), strict=True):
            parts = written or ([] if self.writer and words else sentence.as_given())
            parts = [part for part in parts if is_allowed(self._added(part), self.options)]
            said = [word for part in parts for word in self._sentence(part, sentence, opening)]
            is_too_long = len(with_words(opening, [*words, *said]).text.split()) > (self.options.word_range[1] or 0)
            if (is_too_long or not said) and not words:
                return with_words(opening, as_sentence(opening))
            needed = {mention.first for mention in sentence.mentions if mention.first}
            # After a gap, a pronoun would stand for something else.
            is_after_gap = (
                not said or is_too_long or bool(needed & unsaid) or (is_after_gap and sentence.topic in needed)
            )
            if is_after_gap:
                unsaid.update(sentence.mentions)
            else:
                words, clauses = words + said, [*clauses, *sentence.clauses]
        return caption_from(_without_stray_another(words), clauses, opening)

    def alt_text(self, sentences: Sequence[SentencePlan], opening: Caption) -> Caption:
        """The first that fits. All of one sentence must be true, so its confidence is that of its least sure clause."""
        for sentence, written in zip(sentences, self._write(sentences), strict=True):
            for words in written or (sentence.as_given() if len(sentence.clauses) == 1 else ()):
                caption = caption_from(words, sentence.clauses, opening)
                if fits(caption, self.options):
                    return replace(caption, confidence=min(clause.confidence for clause in sentence.clauses))
        return opening

    def _write(self, sentences: Sequence[SentencePlan]) -> list[list[list[Word]]]:
        """For each, its best faithful wording, if there is one."""
        requests = [sentence.request(self.limits) for sentence in sentences] if self.writer else []
        answers = self.writer.write(requests) if self.writer else [[] for _ in sentences]
        written, used = list[list[list[Word]]](), Counter[str]()
        for sentence, said in zip(sentences, answers, strict=True):
            faithful = (words for words in said if sentence.is_faithful(words, self.limits))
            best = sorted(faithful, key=lambda words: sum(used[word] for word in words if word in TIRING_WORDS))[:1]
            written.append(list(map(sentence.aligned, best)))
            used.update(word for words in best for word in words)
        return written

    def _added(self, words: list[Word]) -> str:
        """A noun passed the limits in its caption, or is the user's own label."""
        return " ".join("-" if word.role == "object" else word.word for word in words)

    def _sentence(self, words: list[Word], sentence: SentencePlan, opening: Caption) -> list[Word]:
        return as_sentence(replace(caption_from(words, sentence.clauses, opening), alignment=tuple(words)))
