"""Joins a photo's believed clauses, so that each thing is introduced once and each fact stands once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from diverse_asg.decoders.people import FEMALE, MALE
from diverse_asg.graph import MAX_NODES
from diverse_asg.metrics.diversity import content_words
from diverse_asg.pipeline.clauses import QUANTITIES, Clause, Mention, plain_words, segments, spoken
from diverse_asg.pipeline.facts import UNKNOWN
from diverse_asg.pipeline.grammar import SAME_AS
from diverse_asg.pipeline.limits import UNKNOWN_THING
from diverse_asg.result import Word
from diverse_asg.text import COLOURS, FUNCTION_WORDS, MASS_NOUNS, MATERIALS, QUOTE, singular
from diverse_asg.vision.box_namer import SAME_BOX
from diverse_asg.vision.boxes import as_boxes, iou, nesting
from diverse_asg.vision.names import VAGUE, Names

MAX_MODIFIERS = 3  # words before a noun, once other captions have added theirs
MAX_USES = 2  # of an adjective that is no colour; a third "tall" tells nothing
APART, INSIDE = 0.1, 0.85  # shares of the smaller of two boxes that lie in the other
FRAMES = frozenset("photo photograph picture image view collage painting drawing cartoon illustration sketch".split())
WEAK_LINKS = frozenset("and with in near next to by beside of".split())  # of two things that were both named
SHADES = frozenset("dark light bright pale".split())
Corefers = Callable[[Mention, Mention], bool]


class Clauses:
    """What a clause repeats is cut from it, and what it adds to a thing joins that thing's first mention."""

    def __init__(self, clauses: Sequence[Clause], names: Names, corefers: Corefers = lambda *_: False) -> None:
        """The first stays whole. It may be of a drawn graph, whose ids the others use for other boxes."""
        self.names, self.corefers, self.clauses, self.things = names, corefers, list[Clause](), list[Mention]()
        self._stems, self._pairs, self._posed = set[str](), set[frozenset[Mention]](), set[Mention | None]()
        first, *rest = clauses
        boxes = {mention.entry.id: mention.entry.box for mention in first.mentions if mention.entry}
        for clause in (first, *sorted(rest, key=self.is_bare_part)):  # which needs its owner to be known
            for mention in clause.mentions:
                if (entry := mention.entry) and boxes.get(entry.id, entry.box) != entry.box:
                    mention.entry = entry.model_copy(update={"id": f"{entry.id}'"})
                    clause.parts = [_unlinked(part, entry.id) for part in clause.parts]
            self._add(clause)
        self._thin_modifiers()

    def is_bare_part(self, clause: Clause) -> bool:
        """Whether it names clothes or a limb, and nothing else."""
        return len(clause.mentions) == 1 and clause.mentions[0].belongs_to_a_body(self.names)

    def _add(self, clause: Clause) -> None:
        """As far as it neither contradicts nor renames an earlier thing, and the graph of all has room."""
        if is_one_of_them := self._is_one_of_a_group(clause):
            clause = clause.before(rest[0]) if (rest := clause.mentions[2:]) else clause
        for mention in clause.mentions[is_one_of_them:] if self.clauses else ():
            if mention.noun == [UNKNOWN_THING] or not (self._resolve(mention, clause) and self._fits(mention, clause)):
                clause = clause.before(mention)
                break
        for mention in clause.mentions:
            if mention.first:
                self._merge(mention, mention.first)
        if self.clauses and clause.parts:
            clause = Clause(self._with_owner(self._new_parts(clause)), clause.confidence)
        new = [mention for mention in clause.mentions if not mention.first]
        for link, thing in segments(clause.parts) if self.clauses else ():
            if thing and thing.determiner != ["another"] and [word.word for word in link] in ([], ["with"]):
                is_countable = not thing.is_plural and thing.noun[-1] not in MASS_NOUNS  # "its eyes" are now "eyes"
                thing.determiner = ["a"] * (is_countable or "few" in thing.modifiers) * bool(thing.determiner)
        # Each thing may have a relation, and gain attributes.
        has_room = (len(self.things) + len(new)) * (2 + MAX_MODIFIERS) <= 1.5 * MAX_NODES or not self.clauses
        if clause.parts and has_room and self._is_worth_saying(clause, new):
            self.clauses.append(clause)
            self.things += new
            self._stems |= _stems(plain_words(" ".join(word for word in clause.words if QUOTE not in word)))
            self._stems |= _stems(clause.links)
            self._pairs |= {_pair(*pair) for pair in combinations(clause.mentions, 2)}
            self._posed |= {clause.subject for segment in segments(clause.parts) if _is_pose(*segment)}

    def _is_one_of_a_group(self, clause: Clause) -> bool:
        """As in "a person in a red coat" after "a group of people". Nothing else tells that one from the others."""
        people = list(filter(self._is_person, self.things))
        if not (people and all(one.is_plural for one in people) and len(clause.mentions) > 1):
            return False
        wearer, worn = clause.mentions[:2]
        is_new = worn.colours and not any(self._are_akin(worn, known) for known in self.things)
        is_worn = clause.parts[0:3:2] == [wearer, worn] and worn.belongs_to_a_body(self.names)
        return bool(is_new and is_worn and self._is_person(wearer) and not wearer.is_plural)

    def _is_worth_saying(self, clause: Clause, new: list[Mention]) -> bool:
        """A further link between known things mostly repeats or contradicts one, and so does a bare "a person"."""
        if not (self.clauses and clause.mentions):
            return True
        if not new:
            return clause.subject is self.clauses[0].subject
        if len(new) > 1 or new[0].modifiers or _stems(clause.links):
            return True
        is_person_again = self._is_person(new[0]) and any(map(self._is_person, self.things))
        return not (is_person_again or (clause.parts == new and new[0].noun[-1] in VAGUE))

    def _resolve(self, mention: Mention, clause: Clause) -> bool:
        """Finds its first mention, if there is one. False if the two disagree, or if it is unclear which is meant."""
        akin = [known for known in self.things if self._are_akin(mention, known)]
        same = [known for known in self.things if _is_same_box(mention, known) and (known.label or known in akin)]
        if near := same or [known for known in akin if not self._is_other(mention, known)]:
            mention.first = known = near[0]
            is_unclear = len(near) > 1 or (mention.has_box and known.has_box) or mention.noun != known.noun
            is_other_colour = bool(known.colours) and not mention.colours <= known.colours
            return not (is_other_colour or (self._is_person(known) and is_unclear and not same))
        if any(known.noun == mention.noun for known in akin) and mention.determiner in (["a"], ["an"], ["the"]):
            mention.determiner = ["another"]
        # Two boxes are no proof of two things. People are told apart by what the rest of the clause says.
        if self._is_person(mention):
            return True
        is_told_apart = len(akin) < 2 and all(
            known.colours and mention.colours and known.colours.isdisjoint(mention.colours) for known in akin
        )
        earlier = [one for one in clause.mentions[: clause.mentions.index(mention)] if not one.first]
        others = (known for known in (*self.things, *earlier) if known not in akin)
        return is_told_apart and not any(self._renames(mention, known) for known in others)

    def _fits(self, mention: Mention, clause: Clause) -> bool:
        """Not as in "a row of the tree", "a house under the sky" or "a city with a tree", where the link is idle."""
        at = clause.parts.index(mention)
        before, after = (
            [part.word for part in parts if isinstance(part, Word)]
            for parts in (clause.parts[:at][-1:], clause.parts[at + 1 :][:1])
        )
        if not mention.first or len(clause.parts) == 1:
            head = clause.mentions[0]
            if mention.group(self.names) == "part" and not mention.modifiers:  # "he has hair"
                return False
            return not (before == ["with"] and not head.first and head.is_setting(self.names))
        if any(one.first is mention.first for one in clause.mentions[: clause.mentions.index(mention)]):
            return False  # two names for one thing
        is_whole = before != ["of"] and (clause.can_end_at(at) or after[0].endswith("s"))
        if at and mention.belongs_to_a_body(self.names):  # two people do not share a shirt
            return is_whole and any(
                mention.first in one.mentions and one.subject is clause.subject for one in self.clauses
            )
        return is_whole and (not mention.is_setting(self.names) or (at == 0 and after == ["with"]))

    def _renames(self, mention: Mention, known: Mention) -> bool:
        """Like "a pouch" in the box of a bag, "a uniform" after "a jersey", or "sand" after "a sandy beach"."""
        noun = singular(mention.noun[-1])
        is_in_its_box = _is_same_box(mention, known) and not mention.belongs_to_a_body(self.names)
        is_said = not {noun, f"{noun}y"}.isdisjoint([*known.modifiers, *known.noun[:-1]])
        return is_in_its_box or is_said or self.corefers(mention, known)

    def _thin_modifiers(self) -> None:
        """Takes off those that were used too often, or that name an earlier thing again: "snow", "a snowy hill"."""
        uses, said = Counter[str](), set[str]()
        for thing in self.things:
            words = {*thing.modifiers} - COLOURS - QUANTITIES - {"and"}
            if thing not in self.clauses[0].mentions and any(uses[word] >= MAX_USES or word in said for word in words):
                thing.drop_modifiers()
            uses.update(thing.modifiers)
            said |= {noun := singular(thing.noun[-1]), f"{noun}y"}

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
        return mention.group(self.names) == "person"

    def _merge(self, mention: Mention, first: Mention) -> None:
        if first.label:
            return
        if mention.is_plural == first.is_plural and (_is_same_box(mention, first) or not first.has_box):
            first.place = first.place or mention.place
        if mention.is_plural == first.is_plural and QUANTITIES.isdisjoint(mention.modifiers):
            if "".join([*mention.modifiers[-1:], *mention.noun]) == "".join(first.noun) != "".join(mention.noun):
                return  # "space" is no attribute of a spacesuit
            around = {part.word for one in self.clauses if first in one.mentions for part in one.links}
            own = [word for word in mention.modifiers if word not in {*first.noun, *around} - {"and"}]
            said = content_words([SAME_AS.get(word, word) for word in first.modifiers])
            new = [word for word in own if content_words([SAME_AS.get(word, word)]) - said]
            is_one_more = len(new) == len(first.modifiers) == 1 and not first.is_plural
            if set(first.modifiers) <= set(own) and len(own) <= MAX_MODIFIERS:
                first.modifiers = own
            elif is_one_more and bool(first.colours) != (new[0] in COLOURS):
                colour, other = (first.modifiers[0], new[0]) if first.colours else (new[0], first.modifiers[0])
                if other not in SHADES:  # which would name another colour
                    is_material = other in self.names.ids or other.removesuffix("en") in MATERIALS
                    first.modifiers = [colour, other] if is_material else [other, colour]  # "gray stone", "tall gray"
        elif mention.is_plural > first.is_plural and not self._is_singled_out(first):
            # "A room with a bed" has two beds.
            first.determiner, first.modifiers, first.noun = [], mention.modifiers, mention.noun
            first.entry, first.place = mention.entry or first.entry, mention.place

    def _is_singled_out(self, thing: Mention) -> bool:
        """What a subject does may be true of only one, and "a man in a hat" has one however many are worn."""
        return thing.belongs_to_a_body(self.names) or any(clause.subject is thing for clause in self.clauses)

    def _new_parts(self, clause: Clause) -> list[Mention | Word]:
        """Cutting the end off a caption keeps it true, and so does leaving out what its subject wears."""
        if not clause.mentions:  # nothing tells whether a noun that we lack repeats another
            return clause.parts if QUOTE in map(spoken, clause.words) and self._is_new(clause.parts, None) else []
        (lead, head), *rest = segments(clause.parts)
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
            if mention and is_said and mention.belongs_to_a_body(self.names):
                dropped = between
                continue
            is_second_pose = _is_pose(between, mention) and (head.first or head) in self._posed
            is_new = self._is_new(between, None if mention and mention.first else head) or (
                mention and not _stems(between)
            )
            if is_said or is_weak or is_second_pose or not is_new:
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

    def _with_owner(self, parts: list[Mention | Word]) -> list[Mention | Word]:
        """A bare "a black tail" is told of the one animal or person whose box holds it, or not at all."""
        if len(parts) != 1 or not isinstance(part := parts[0], Mention) or not part.belongs_to_a_body(self.names):
            return parts
        alive = [one for one in self.things if one.has_box and one.name != UNKNOWN and self.names.is_alive(one.name)]
        owners = [one for one in alive if part.has_box and _overlap(part, one) > APART]
        is_worn = part.group(self.names) != "part"
        if len(owners) != 1 or _overlap(part, owners[0]) < INSIDE or owners[0].is_plural:
            return parts if is_worn else []
        assert owners[0].entry and part.entry
        link = Word("wearing" if is_worn else "with", "relation", (owners[0].entry.id, part.entry.id))
        return [replace(owners[0], first=owners[0]), link, part]


def _unlinked(part: Mention | Word, key: str) -> Mention | Word:
    return Word(part.word, "picture", ()) if isinstance(part, Word) and key in part.objects else part


def _is_pose(link: Sequence[Word], mention: Mention | None) -> bool:
    """As in "standing on a path". A second one of a thing mostly contradicts the first."""
    return mention is not None and len(link) > 1 and link[0].word.endswith("ing") and link[-1].word in FUNCTION_WORDS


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
