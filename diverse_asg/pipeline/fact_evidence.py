"""What speaks for each single fact of a photo's candidates: all the captions that hold it, and the backbones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from diverse_asg.pipeline.clauses import QUANTITIES, Clause, Mention, segments
from diverse_asg.pipeline.evidence import MIN_SHARE, Evidence
from diverse_asg.pipeline.facts import GROUNDS
from diverse_asg.pipeline.judge import LIKELY_TRUE
from diverse_asg.result import Word
from diverse_asg.vision.boxes import WHOLE, Box, area, as_boxes, union
from diverse_asg.vision.scene import Scene

Kind = Literal["thing", "attribute", "place", "relation"]
KINDS: tuple[Kind, ...] = ("thing", "attribute", "place", "relation")
SIDE, MIDDLE = 0.3, 0.5  # a box has a place if its centre is so near an edge, and it does not cross the middle
SIDES = LEFT, RIGHT = "on the left", "on the right"
MAX_CONFIDENCE = 0.999
Row = dict[str, float]
Presence = Callable[[list[Mention]], Evidence]  # the base model's hidden state when asked whether each is there


class Statement(NamedTuple):
    """A fact in a caption's own words. That of a relation has the nouns and links before it too."""

    kind: Kind
    text: str


class Occurrence(NamedTuple):
    statement: Statement
    mentions: list[Mention]  # of the clause so far; but for a relation, only its own
    link: list[Word]  # of a relation


def place_of(box: Box) -> str:
    """Of a box in fractions."""
    x1, y1, x2, y2 = box
    spans = {LEFT: (x1, x2), RIGHT: (1 - x2, 1 - x1), "at the top": (y1, y2)}
    spans["at the bottom"] = 1 - y2, 1 - y1
    is_central = max(abs(x1 + x2 - 1), abs(y1 + y2 - 1)) < SIDE and max(x2 - x1, y2 - y1) < MIDDLE
    places = (place for place, (near, far) in spans.items() if near + far < 2 * SIDE and far < MIDDLE)
    return next(places, "in the center" * is_central)


def occurrences(clause: Clause, scene: Scene) -> Iterator[Occurrence]:
    said, mentions = list[str](), list[Mention]()
    for link, mention in segments(clause.parts):
        said += [*(word.word for word in link), *(mention.noun if mention else ())]
        mentions = [*mentions, *filter(None, [mention])]
        if link:
            yield Occurrence(Statement("relation", " ".join(said)), mentions, link)
        if mention:
            noun = " ".join(mention.noun)
            yield Occurrence(Statement("thing", noun), [mention], [])
            if mention.modifiers:
                yield Occurrence(Statement("attribute", " ".join([*mention.modifiers, noun])), [mention], [])
            if mention.entry and mention.has_box and (place := place_of(scene.fractions(mention.entry.box))):
                yield Occurrence(Statement("place", f"{noun} {place}"), [mention], [])


class FactEvidence:
    """`evidence` has a row for each of the `clauses`. Only a likely and sound one makes a fact worth rating."""

    def __init__(self, clauses: Sequence[Clause], evidence: Evidence, scene: Scene) -> None:
        self.clauses, self.evidence, self.scene, self.names = clauses, evidence, scene, scene.names
        self.holders = defaultdict[Statement, list[tuple[int, Occurrence]]](list)  # the surest caption first
        self.mentions = defaultdict[str, list[tuple[int, Mention]]](list)  # by thing
        for at in np.argsort(-evidence["confidence"], kind="stable").tolist():
            for one in occurrences(clauses[at], scene):
                self.holders[one.statement].append((at, one))
            for mention in clauses[at].mentions:
                self.mentions[mention.thing].append((at, mention))
        self.is_likely = (evidence["confidence"] >= LIKELY_TRUE) & (evidence["grammar_errors"] == 0)

    def statements(self, kind: Kind) -> list[Statement]:
        """No model is asked about a user's label."""
        return [
            statement
            for statement, holders in self.holders.items()
            if statement.kind == kind and any(self.is_likely[at] for at, _ in holders)
            if kind == "relation" or not holders[0][1].mentions[0].label
        ]

    def table(self, kind: Kind, presence: Presence) -> Evidence:
        """A row for each of `statements`. Asking about a place or a relation would cost more than it tells."""
        describe = {"thing": self._thing, "attribute": self._attribute, "place": self._place}.get(kind, self._relation)
        statements, rows = self.statements(kind), list[Row]()
        for statement in statements:
            captions, best = [at for at, _ in self.holders[statement]], self.holders[statement][0][1]
            rows.append(self._shared(captions) | describe(best, captions))
        table = {column: np.array([row[column] for row in rows], float) for column in rows[0]}
        mentions = [mention for one in statements for mention in self.holders[one][0][1].mentions]
        asked = {"thing": [replace(mention, modifiers=[]) for mention in mentions], "attribute": mentions}
        return table | presence(asked[kind]) if kind in asked else table

    def _shared(self, captions: list[int]) -> Row:
        steered, close = self.evidence["steered"][captions], self.evidence["close"][captions]
        return {
            "adapter": self.evidence["adapter"][captions].max(),
            "captions": np.log(len(captions)),
            "unsteered": np.log1p((1 - steered).sum()),
            "of_whole": np.log1p(((1 - steered) * (1 - close)).sum()),
        }

    def _thing(self, one: Occurrence, _: list[int]) -> Row:
        mention = one.mentions[0]
        name, group = mention.name, mention.group(self.names)
        return {
            "size": np.log(area(as_boxes(self._box(mention)))[0] + MIN_SHARE),
            "support": self.scene.named.support(name, WHOLE) if group else 0.5,
            **{kind: group == kind for kind in ("person", "plant", "place", "part", "animal")},
        }

    def _attribute(self, one: Occurrence, captions: list[int]) -> Row:
        mention, masks = one.mentions[0], self.scene.colours.masks
        others, words = self.mentions[mention.thing], {*mention.modifiers} - {"and"} or {*mention.modifiers}
        by_word = [[at for at, other in others if word in other.modifiers] for word in words]
        weakest = min(MAX_CONFIDENCE, *(self.evidence["confidence"][own].max() for own in by_word))
        shares = [self.scene.colours.share(word, self._box(mention)) for word in words if word in masks]
        return {
            "weakest_word": np.log(weakest / (1 - weakest)),
            "likelihood": self.evidence["modifier_likelihood"][captions].max(),
            "colour_share": np.log(min(shares, default=1) + MIN_SHARE),
            "colours": len(mention.colours),
            "number": not QUANTITIES.isdisjoint(words),
            "words": len(words),
            "word_share": min(map(len, by_word)) / len(others),
            "nouns": len(self.clauses[captions[0]].mentions),
        }

    def _place(self, one: Occurrence, _: list[int]) -> Row:
        """`share` is how much of what the detector finds for the name lies there."""
        mention, namer = one.mentions[0], self.scene.namer
        place, weights = place_of(box := self._box(mention)), namer.scores[:, mention.name] ** 2
        weights = weights * np.sqrt(area(namer.boxes))
        is_there = [place_of(union(own)) == place for own in namer.boxes]
        return {
            "share": (weights * is_there).sum() / (weights.sum() + 1e-9),
            "sideways": place in SIDES,
            "size": np.log(area(as_boxes(box))[0] + MIN_SHARE),
        }

    def _relation(self, one: Occurrence, captions: list[int]) -> Row:
        return {
            "words": len(one.link),
            "nouns": len(one.mentions),
            "likelihood": self.evidence["relation_likelihood"][captions].max(),
            "worn": any(mention.belongs_to_a_body(self.names) for mention in one.mentions[-1:]),
            "ground": any(mention.noun[-1] in GROUNDS for mention in one.mentions),
            "close": self.evidence["close"][captions[0]],
        }

    def _box(self, mention: Mention) -> Box:
        return self.scene.fractions(mention.entry.box) if mention.entry else WHOLE
