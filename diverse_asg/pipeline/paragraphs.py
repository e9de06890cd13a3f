"""`--long` and `--alt-text`: which of a photo's facts are said, in which order, and which share a sentence."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean

from diverse_asg.decoders.people import PEOPLE
from diverse_asg.decoders.protocol import Writer
from diverse_asg.options import Options
from diverse_asg.pipeline.aggregation import Clauses
from diverse_asg.pipeline.candidates import with_words
from diverse_asg.pipeline.clauses import Clause, Mention, plain_words, segments, spoken
from diverse_asg.pipeline.fact_evidence import SIDES
from diverse_asg.pipeline.facts import GROUNDS, UNKNOWN
from diverse_asg.pipeline.limits import fits, is_allowed, users_limits
from diverse_asg.pipeline.results import as_sentence
from diverse_asg.pipeline.sentences import SentencePlan, caption_from
from diverse_asg.result import Caption, Word
from diverse_asg.text import QUOTE, agree_articles

MAX_CLAUSES, MAX_SENTENCE_WORDS = 2, 17  # that one sentence is written from
MAX_LISTED = 5  # things in one list
TELLING_CLAUSES = 2  # that alt text may have beside its opening
TIRING_WORDS = ("visible", "seen", "there", "also")  # of two wordings, the one that repeats these less is taken
SUBJECT, LINKED, PLACED, UNPLACED, SETTING = range(5)  # a paragraph's sections
Position = tuple[int, str]  # of a clause in a paragraph: its section, and its thing's place


def plan(facts: Clauses, kind: Sequence[Clause], setting: Sequence[Clause], options: Options) -> list[SentencePlan]:
    """The kind of picture and its subject, more of the subject, the other things with their places, the setting."""
    opening, *rest = facts.clauses
    sections, named_in = defaultdict[Position, list[Clause]](list), dict[Mention, Position]()
    for clause in _with_outfits([clause for clause in rest if not _is_idle(clause, facts, kind)], facts):
        subject, position = clause.subject, (LINKED, "")
        if subject is opening.subject:
            position = SUBJECT, ""
        elif subject and _has_place(subject, options) and not any(mention.first for mention in clause.mentions):
            position = PLACED, subject.place
        elif not subject or subject.is_setting(facts.names):
            position = SETTING, ""
        elif clause.mentions == [subject]:
            position = UNPLACED, ""
        # A clause cannot come before the one that first names any of its things.
        position = max([position, *(named_in[m.first] for m in clause.mentions if m.first in named_in)])
        named_in |= dict.fromkeys(clause.mentions, position)
        sections[position].append(_placed(clause, facts, options) if len(clause.parts) > 1 else clause)
    # In "a pile of items on a floor", the first thing that we know is not what "it" would stand for.
    lead = [word.word for word in segments(opening.parts)[0][0]]
    topic = opening.subject if lead[-1:] in ([], ["of"]) else None
    if topic and _has_place(topic, options) and not topic.is_setting(facts.names):
        placed = Clause([replace(topic, first=topic), *plain_words(topic.place)], opening.confidence)
        sections[SUBJECT, ""].insert(0, placed)
        topic = topic if topic.name != UNKNOWN and facts.names.is_alive(topic.name) else None  # "it" could be any
    ordered = [(position[0], one) for position in sorted(sections) for one in _listed(sections[position], position[1])]
    sentences = [SentencePlan([*kind, opening], is_opening=True)]
    for _, group in groupby([*ordered, *((SETTING, clause) for clause in setting)], key=lambda pair: pair[0]):
        for clauses in _grouped([clause for _, clause in group]):
            sentences.append(SentencePlan(clauses, topic=topic))
            is_of_one = all(one.subject is clauses[0].subject for one in clauses) and not _is_list(clauses[0])
            topic = clauses[0].subject if is_of_one and isinstance(clauses[0].parts[0], Mention) else None
    return sentences


def _with_outfits(clauses: list[Clause], facts: Clauses) -> list[Clause]:
    """All that a known person wears stands in one list, where the first of it stood."""
    joined, outfits = list[Clause](), dict[Mention | None, int]()
    for clause in clauses:
        if not _is_of_clothes(clause, facts) or (at := outfits.setdefault(clause.subject, len(joined))) == len(joined):
            joined.append(clause)
        else:
            more = [replace(clause.links[0], word="and"), *clause.parts[2:]]
            joined[at] = Clause([*joined[at].parts, *more], min(joined[at].confidence, clause.confidence))
    return joined


def _is_of_clothes(clause: Clause, facts: Clauses) -> bool:
    (lead, wearer), *rest = segments(clause.parts)
    links = [" ".join(word.word for word in link) for link, _ in rest]
    are_worn = all(thing and not thing.first and thing.belongs_to_a_body(facts.names) for _, thing in rest)
    is_list = links[:1] in (["in"], ["wearing"]) and {*links[1:]} <= {"and"}
    return bool(wearer and wearer.first and not lead and is_list and are_worn)


def _has_place(thing: Mention, options: Options) -> bool:
    return bool(thing.place) and is_allowed(thing.place, options)


def _placed(clause: Clause, facts: Clauses, options: Options) -> Clause:
    """With the place of a new thing that begins or ends it. Beside a known thing, "at the top" would be that one's."""
    known = {mention.first.place for mention in clause.mentions if mention.first}
    for at, thing in enumerate(clause.parts):
        if isinstance(thing, Mention) and not (thing.first or thing.belongs_to_a_body(facts.names)):
            is_first, is_last = thing is clause.mentions[0], at == len(clause.parts) - 1
            is_clear = (is_first or is_last) if thing.place in SIDES else (is_first and not known)
            if is_clear and thing.place not in known and _has_place(thing, options):
                end = at + 1 if known else len(clause.parts)
                return Clause([*clause.parts[:end], *plain_words(thing.place), *clause.parts[end:]], clause.confidence)
    return clause


def _listed(clauses: list[Clause], place: str) -> Iterator[Clause]:
    """Things that stand alone share a clause: "a tree and a wall on the left"."""
    alone = [clause for clause in clauses if clause.parts == clause.mentions]
    if listed := alone[:MAX_LISTED]:
        parts = [part for clause in listed for part in (*plain_words("and"), *clause.parts)][1:]
        yield Clause([*parts, *plain_words(place)], fmean(clause.confidence for clause in listed))
    named = {mention for clause in alone[MAX_LISTED:] for mention in clause.mentions}
    yield from (one for one in clauses if one not in alone and named.isdisjoint(m.first for m in one.mentions))


def _is_list(clause: Clause) -> bool:
    return clause.parts[1:2] == plain_words("and")


def _is_idle(clause: Clause, facts: Clauses, kind: Sequence[Clause]) -> bool:
    """The kind again, a background that tells nothing, or clothes without a wearer. Not if others refer to it."""
    if any(mention.first in clause.mentions for other in facts.clauses for mention in other.mentions):
        return False
    if clause.subject and any(clause.subject.noun[-1] in one.words for one in kind):
        return True
    new = [mention for mention in clause.mentions if not mention.first]
    if len(new) == 1 and (thing := new[0]).noun[-1] in GROUNDS and (len(clause.parts) == 1 or not thing.modifiers):
        others = [one for one in facts.things if one is not thing]
        is_told = not thing.colours.isdisjoint(facts.clauses[0].words)  # "a white page", "a white background"
        return not thing.modifiers or is_told or any(one.is_setting(facts.names) for one in others)
    return facts.is_bare_part(clause) and any(thing.noun[-1] in PEOPLE for thing in facts.things)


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
    linked = [c for c in linked if not any(m.group(facts.names) == "part" for m in c.mentions if not m.first)]
    quoting = [clause for clause in rest if QUOTE in (spoken(word.word) for word in clause.links)]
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
            parts = written or (sentence.as_given()[-1:] * (not words) if self.writer else sentence.as_given())
            parts = [part for part in parts if is_allowed(self._added(part), self.options)]
            entries = [(mention.first or mention).entry for mention in sentence.mentions]
            said = [word for part in parts for word in as_sentence(part, entries)]
            is_too_long = len(with_words(opening, [*words, *said]).text.split()) > (self.options.word_range[1] or 0)
            if (is_too_long or not said) and not words:
                return with_words(opening, as_sentence(opening.alignment, opening.graph.objects))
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
        for sentence in sentences:
            for words in sentence.as_given() if len(sentence.clauses) == 1 else self._write([sentence])[0]:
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
