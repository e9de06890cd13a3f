"""A photo's believed captions as a list of clauses in which each fact stands once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from diverse_asg.decoders.people import FEMALE, MALE
from diverse_asg.decoders.protocol import COMMA
from diverse_asg.graph import MAX_NODES, GraphObject
from diverse_asg.metrics.diversity import content_words
from diverse_asg.pipeline.facts import SETTINGS, UNKNOWN, all_noun_phrases, thing_of
from diverse_asg.pipeline.grammar import SAME_AS
from diverse_asg.pipeline.limits import UNKNOWN_THING
from diverse_asg.pipeline.regions import SCENE
from diverse_asg.result import Caption, Word
from diverse_asg.text import COLOURS, DETERMINERS, NUMBERS, QUOTATION, QUOTE, singular, tokenize
from diverse_asg.vision.box_namer import SAME_BOX
from diverse_asg.vision.boxes import as_boxes, iou, nesting
from diverse_asg.vision.names import VAGUE, Names

MAX_MODIFIERS = 3  # words before a noun, once other captions have added theirs
APART, INSIDE = 0.1, 0.85  # shares of the smaller of two boxes that lie in the other
MIN_BARE_CONFIDENCE = 0.9  # the judge learnt from few bare nouns, and believes them too readily
QUANTITIES = NUMBERS | {"few", "many"}
FRAMES = frozenset("photo photograph picture image view collage painting drawing cartoon illustration sketch".split())
WEAK_LINKS = frozenset("and with in near next to by beside of".split())  # of two things that were both named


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
            thing, modifiers = thing_of(words, phrase, names), words[start:at]
            parts += [*said[end:first], Mention(thing, phrase.name, entry, words[first:start], modifiers, noun)]
            end = phrase.end
        return cls([*parts, *said[end:]], caption.confidence or 0)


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


class Clauses:
    """What a caption repeats is cut from it, and what it adds to a thing joins that thing's first mention."""

    def __init__(self, names: Names) -> None:
        self.names, self.clauses, self.things = names, list[Clause](), list[Mention]()
        self._stems, self._pairs = set[str](), set[frozenset[Mention]]()

    @classmethod
    def of(cls, captions: Sequence[Caption], names: Names) -> Clauses:
        """The first caption may be of a drawn graph, whose ids the others use for other boxes."""
        facts, boxes = cls(names), {entry.id: entry.box for entry in captions[0].graph.objects}
        first, *rest = (Clause.of(caption, names) for caption in captions)
        for clause in (first, *sorted(rest, key=facts.is_bare_part)):  # which needs its owner to be known
            for mention in clause.mentions:
                if (entry := mention.entry) and boxes.get(entry.id, entry.box) != entry.box:
                    mention.entry = entry.model_copy(update={"id": f"{entry.id}'"})
                    clause.parts = [_unlinked(part, entry.id) for part in clause.parts]
            facts.add(clause)
        return facts

    def add(self, clause: Clause) -> None:
        """Not if it contradicts an earlier one, or if the graph of all would grow too large."""
        for mention in clause.mentions:
            if (self.clauses and mention.noun == [UNKNOWN_THING]) or not self._resolve(mention, clause):
                return
        for mention in clause.mentions:
            if mention.first:
                self._merge(mention, mention.first)
        clause = Clause(self._with_owner(self._new_parts(clause)), clause.confidence) if self.clauses else clause
        new = [mention for mention in clause.mentions if not mention.first]
        # Each thing may have a relation, and gain attributes.
        if (
            not (clause.parts and self._is_worth_saying(clause, new))
            or (len(self.things) + len(new)) * (2 + MAX_MODIFIERS) > 1.5 * MAX_NODES
        ):
            return
        self.clauses.append(clause)
        self.things += new
        self._stems |= _stems([part for part in clause.parts if isinstance(part, Word)])
        self._stems |= content_words([word for mention in new for word in mention.noun])
        self._pairs |= {_pair(*pair) for pair in combinations(clause.mentions, 2)}

    def _is_worth_saying(self, clause: Clause, new: list[Mention]) -> bool:
        """A further link between known things mostly repeats or contradicts one, and so does a bare "a person"."""
        if not (self.clauses and clause.mentions):
            return True
        if not new:
            return clause.subject is self.clauses[0].subject
        if clause.parts != new[:1] or new[0].modifiers:
            return True
        is_person_again = self._is_person(new[0]) and any(map(self._is_person, self.things))
        return clause.confidence >= MIN_BARE_CONFIDENCE and not (is_person_again or new[0].noun[-1] in VAGUE)

    def is_setting(self, mention: Mention) -> bool:
        return mention.noun[-1] in SETTINGS or (mention.name != UNKNOWN and self.names.groups[mention.name] == "place")

    def is_bare_part(self, clause: Clause) -> bool:
        """Whether it names clothes or a limb, and nothing else."""
        return len(clause.mentions) == 1 and self._belongs_to_a_body(clause.mentions[0])

    def _resolve(self, mention: Mention, clause: Clause) -> bool:
        """Finds its first mention, if there is one. False if the two disagree, or if it is unclear which is meant."""
        akin = [known for known in self.things if self._are_akin(mention, known)]
        same = [known for known in self.things if _is_same_box(mention, known) and (known.label or known in akin)]
        near = same or [known for known in akin if not self._is_other(mention, known)]
        if not near:
            like = [known for known in akin if known.noun == mention.noun]
            if like and mention.determiner in (["a"], ["an"], ["the"]):
                mention.determiner = ["another"]
            # Two boxes are no proof of two things. People are told apart by what the rest of the clause says.
            is_twin = any({*mention.modifiers} <= {*known.modifiers} for known in like) and not self._is_person(mention)
            is_twin |= mention.name != UNKNOWN and any(
                known not in akin and known.name != UNKNOWN and self.names.are_alike(mention.name, known.name)
                for known in self.things
                if not self._is_other(mention, known)
            )
            return not (is_twin or (clause.mentions == [mention] and self._is_renamed(mention)))
        mention.first = known = near[0]
        is_unclear = len(near) > 1 or (mention.has_box and known.has_box) or mention.noun != known.noun
        is_other_colour = bool(known.colours) and not mention.colours <= known.colours
        return not (is_other_colour or (self._is_person(known) and is_unclear and not same))

    def _is_renamed(self, mention: Mention) -> bool:
        """Like "a pouch" in the box of a bag, "sand" after "a sandy beach", or "a dark room" after "a dark stage"."""
        noun, modifiers = singular(mention.noun[-1]), {word for known in self.things for word in known.modifiers}
        has_twin = not self._belongs_to_a_body(mention) and any(_is_same_box(mention, known) for known in self.things)
        is_idle = self.is_setting(mention) and bool(mention.modifiers) and modifiers >= {*mention.modifiers}
        return has_twin or is_idle or not modifiers.isdisjoint((noun, f"{noun}y"))

    def _is_other(self, mention: Mention, known: Mention) -> bool:
        nouns = {mention.noun[-1], known.noun[-1]}
        if nouns & MALE and nouns & FEMALE:
            return True
        is_apart = mention.has_box and known.has_box and _overlap(mention, known) < APART
        return is_apart and not (mention.is_plural or known.is_plural)

    def _are_akin(self, first: Mention, second: Mention) -> bool:
        joined = "".join([*first.modifiers[-1:], *first.noun]), "".join([*second.modifiers[-1:], *second.noun])
        if second.noun[-1] == joined[0] or first.noun[-1] == joined[1]:  # "space suit" and "spacesuit"
            return True
        if first.thing == second.thing or (self._is_person(first) and self._is_person(second)):
            return True
        return UNKNOWN not in (first.name, second.name) and self.names.are_akin(first.name, second.name)

    def _is_person(self, mention: Mention) -> bool:
        return mention.name != UNKNOWN and self.names.groups[mention.name] == "person"

    def _merge(self, mention: Mention, first: Mention) -> None:
        if first.label:
            return
        if mention.is_plural == first.is_plural and QUANTITIES.isdisjoint(mention.modifiers):
            said = content_words([SAME_AS.get(word, word) for word in (*first.modifiers, *first.noun)])
            new = [word for word in mention.modifiers if content_words([SAME_AS.get(word, word)]) - said]
            new = [word for word in new if not first.noun[0].startswith(word)]
            if set(first.modifiers) <= set(mention.modifiers) and len(mention.modifiers) <= MAX_MODIFIERS:
                first.modifiers = [word for word in mention.modifiers if not first.noun[0].startswith(word)]
            elif len(new) == len(first.modifiers) == 1 and not (mention.colours and first.colours):
                # A material follows a colour, and a number leads: "gray stone", "two tall".
                is_last = (new[0] in self.names.ids and new[0] not in COLOURS) or first.modifiers[0] in QUANTITIES
                first.modifiers = [*first.modifiers, *new] if is_last else [*new, *first.modifiers]
        elif mention.is_plural > first.is_plural and all(clause.subject is not first for clause in self.clauses):
            # "A room with a bed" has two beds. A subject stays, since what it does may be true of only one.
            first.determiner, first.modifiers, first.noun = [], mention.modifiers, mention.noun
            first.entry = mention.entry or first.entry

    def _new_parts(self, clause: Clause) -> list[Mention | Word]:
        """Cutting the end off a caption keeps it true, and so does leaving out what its subject wears."""
        if not clause.mentions:
            is_framed = any(isinstance(part, Word) and part.word in FRAMES for part in clause.parts)
            return clause.parts if self._is_new(clause.parts, None) and not is_framed else []
        (lead, head), *rest = _segments(clause.parts)
        assert head
        if head.noun[-1] in FRAMES and rest and rest[0][1] and [word.word for word in rest[0][0]] == ["of"]:
            return self._new_parts(Clause(clause.parts[len(lead) + 2 :], clause.confidence))
        if head.first and head.is_plural != head.first.is_plural:
            return []
        is_framed = not FRAMES.isdisjoint(word.word for word in lead)
        kept: list[Mention | Word] = [
            *(lead if not (head.first or is_framed) and self._is_new(lead, None) else ()),
            head,
        ]
        dropped, said = list[Word](), [head]
        for between, mention in rest:
            words = [spoken(word.word) for word in between]
            between = dropped if dropped and words == ["and"] else between
            if dropped and between is not dropped and not "".join(words[:1]).endswith("ing"):
                break
            is_said = mention and mention.first and any(_pair(other, mention) in self._pairs for other in said)
            is_weak = mention and mention.first and (WEAK_LINKS if said[-1].first else {"with", "and"}) >= {*words}
            if is_said and self._belongs_to_a_body(mention):
                dropped = between
                continue
            if is_said or is_weak or not (self._is_new(between, head) or (mention and not _stems(between))):
                break
            kept += [*between, *filter(None, [mention])]
            dropped, said = [], [*said, *filter(None, [mention])]
        if head.first and (len(kept) == 1 or (isinstance(kept[1], Word) and kept[1].word == "and")):
            return kept[2:]
        return kept

    def _is_new(self, parts: Sequence[Mention | Word], subject: Mention | None) -> bool:
        """Two things can do the same, and one can wear many."""
        words = [part for part in parts if isinstance(part, Word)]
        may_return = [
            w for w in words if w.word == "wearing" or (subject and not subject.first and w.word.endswith("ing"))
        ]
        return bool(stems := _stems(words)) and self._stems.isdisjoint(stems - _stems(may_return))

    def _belongs_to_a_body(self, mention: Mention | None) -> bool:
        return mention is not None and mention.name != UNKNOWN and self.names.belongs_to_a_body(mention.name)

    def _with_owner(self, parts: list[Mention | Word]) -> list[Mention | Word]:
        """A bare "a black tail" is told of the one animal or person whose box holds it, or not at all."""
        if len(parts) != 1 or not isinstance(part := parts[0], Mention) or not self._belongs_to_a_body(part):
            return parts
        alive = [one for one in self.things if one.has_box and one.name != UNKNOWN and self.names.is_alive(one.name)]
        owners = [one for one in alive if part.has_box and _overlap(part, one) > APART]
        is_worn = self.names.groups[part.name] != "part"
        if len(owners) != 1 or _overlap(part, owners[0]) < INSIDE or owners[0].is_plural:
            return parts if is_worn else []
        assert owners[0].entry and part.entry
        link = Word("wearing" if is_worn else "with", "relation", (owners[0].entry.id, part.entry.id))
        return [replace(owners[0], first=owners[0]), link, part]


def _unlinked(part: Mention | Word, key: str) -> Mention | Word:
    return Word(part.word, "picture", ()) if isinstance(part, Word) and key in part.objects else part


def _segments(parts: Sequence[Mention | Word]) -> list[tuple[list[Word], Mention | None]]:
    """Each mention with the words before it, and then any words that end the clause."""
    segments, between = list[tuple[list[Word], Mention | None]](), list[Word]()
    for part in parts:
        if isinstance(part, Word):
            between.append(part)
        else:
            segments, between = [*segments, (between, part)], []
    return [*segments, (between, None)] if between else segments


def _stems(words: Sequence[Word]) -> set[str]:
    said = [spoken(word.word) for word in words]
    return content_words([SAME_AS.get(word, word) for word in said if word != QUOTE]) | ({QUOTE} & set(said))


def _pair(first: Mention, second: Mention) -> frozenset[Mention]:
    return frozenset(mention.first or mention for mention in (first, second))


def _overlap(first: Mention, second: Mention) -> float:
    assert first.entry and second.entry
    return float(nesting(as_boxes(first.entry.box), as_boxes(second.entry.box))[0, 0])


def _is_same_box(first: Mention, second: Mention) -> bool:
    boxes = [as_boxes(one.entry.box) for one in (first, second) if one.entry and one.has_box]
    return len(boxes) == 2 and bool(iou(*boxes)[0, 0] > SAME_BOX)
