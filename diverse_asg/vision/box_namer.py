"""How well each name suits a box, by the detector and by SigLIP, and whether a person's gender and age are clear."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from diverse_asg.text import plural
from diverse_asg.vision.boxes import WHOLE, Array, Box, area, as_boxes, intersection, iou, nesting, union
from diverse_asg.vision.detector import Detections
from diverse_asg.vision.names import VAGUE, Names

# A name's merit for a box is the log of the detector's score, plus these times: the log of how often captions
# use the name, and SigLIP's logits for the box and for the whole picture.
FREQUENCY_WEIGHT, BOX_LOGIT_WEIGHT, PICTURE_LOGIT_WEIGHT = 0.3, 0.12, 0.05
SUBJECT_BONUS = 0.5  # for a name of the whole picture, however rare it is
MERIT_AT_EVEN_ODDS = -4.1  # where a name is right half of the time
FAIRLY_SURE = 0.6  # a confidence
SIMILAR_BOX, SAME_BOX, SAME_REGION = 0.45, 0.6, 0.97  # intersections over unions
MIN_OVERLAP_SHARE, MIN_CONTAINED_SHARE = 0.7, 0.85  # shares of a box that lie within another
# Weaker or smaller detections, beside the best one, are not counted as further instances.
MIN_INSTANCE_SCORE_RATIO, MIN_INSTANCE_SCORE, MIN_INSTANCE_AREA_RATIO = 0.35, 0.095, 0.05
UNCOUNTED = ("place", "part")  # groups of names that get one region at most
PERSON = "person"
NOUNS = ("man", "woman", "boy", "girl")
# In the log of the detector's scores. Beyond these, val's references seldom disagree.
CLEAR_GENDER, CLEAR_AGE = 0.7, 0.5
MIN_PERSON_SCORE = 0.09  # a score. Below it they often disagree: the person is tiny, hidden, or no person.


@dataclass(frozen=True)
class Region:
    box: Box
    name: int | None  # in `Names`
    text: str | None  # the name as a caption would say it: "woman", "dogs"
    confidence: float
    salience: float = 0.0  # the chance that this is what the picture is of
    person: Person | None = None
    parts: tuple[Box, ...] = ()  # of a plural, the box of each of its things


class BoxNamer:
    """Scores names for the boxes of one photo. `describe` gives SigLIP's feature of any boxes."""

    def __init__(self, detections: Detections, names: Names, describe: Callable[[Array], Array]) -> None:
        self.names, self.describe, self.boxes = names, describe, detections.boxes
        whole = describe(as_boxes(WHOLE))
        self.overview, self.picture_logits = names.overview(whole[0]), names.logits(whole)[0]
        self.scores = names.detect(detections)  # (detections, names)
        self.logits = names.logits(describe(self.boxes)) if len(self.boxes) else self.scores  # likewise
        self._by_box: dict[Box, Array] = {}
        self._instances: dict[tuple[int, Box], list[int]] = {}
        self._logits = {WHOLE: self.picture_logits} | dict(
            zip(map(tuple, self.boxes.tolist()), self.logits, strict=True)
        )

    def confidences(self, box: Box) -> Array:
        if box not in self._by_box:
            scores = self.scores.max(0, initial=0) if box == WHOLE else self.scores_in(box)
            self._by_box[box] = confidence_of(self.merits(self.logits_in(box)[None], scores[None])[0])
        return self._by_box[box]

    def confidence_in(self, detection: int, name: int) -> float:
        return float(
            confidence_of(self.merits(self.logits[[detection]], self.scores[[detection]], False, False)[0])[name]
        )

    def scores_of(self, name: int, kinds: Sequence[int] = ()) -> Array:
        """Each detection's score for a name, or for the best of its `kinds`."""
        if self.names.groups[name] == "person":  # asked for a "surfer", the detector may find the board
            return np.sqrt(self.scores[:, name] * self.scores[:, (self.names.plain_people or [name])[0]])
        return self.scores[:, [name, *kinds]].max(1)

    def scores_in(self, box: Box) -> Array:
        """The detector's score of each name for this box, or for one of several things that fill it."""
        target = as_boxes(box)
        filling = intersection(target, self.boxes)[0] / area(self.boxes).clip(1e-9) > MIN_CONTAINED_SHARE
        weights = iou(target, self.boxes)[0]
        weights = np.maximum(weights**2, filling * np.minimum(weights, 0.25))
        near = weights > 0.02
        return (weights[near, None] * self.scores[near]).max(0, initial=0)

    def logits_in(self, box: Box) -> Array:
        if box not in self._logits:
            self._logits[box] = self.names.logits(self.describe(as_boxes(box)))[0]
        return self._logits[box]

    def merits(self, logits: Array, scores: Array, favours_subject: bool = True, is_first: bool = True) -> Array:
        """`is_first` is for a box's first name, which is no vague word and gives a person no gender."""
        seen = BOX_LOGIT_WEIGHT * logits + PICTURE_LOGIT_WEIGHT * self.picture_logits
        if people := self.names.plain_people:
            seen[:, people[0]] = seen[:, people].max(1)
        for name, chance in self.overview.chances.items():  # or a second look at a wheelbarrow would find "a cart"
            if favours_subject and self.names.words[name] not in VAGUE:
                seen[:, name] += chance * (SUBJECT_BONUS - FREQUENCY_WEIGHT * self.names.commonness[name])
        merits = np.log(scores + 1e-6) + FREQUENCY_WEIGHT * self.names.commonness + seen
        return merits - self.names.reluctance if is_first else merits

    def instances(self, name: int, box: Box = WHOLE) -> list[int]:
        """The detections in a box that are different things of this name."""
        name = self.names.ids.get(PERSON, name) if self.names.groups[name] == "person" else name
        if (name, box) not in self._instances:
            self._instances[name, box] = self._find_instances(name, box)
        return self._instances[name, box]

    def _find_instances(self, name: int, box: Box) -> list[int]:
        within = intersection(as_boxes(box), self.boxes)[0] > MIN_OVERLAP_SHARE * area(self.boxes)
        scores, kept = self.scores[:, name] * within, list[int]()
        for at in np.argsort(-scores, kind="stable")[
            : np.count_nonzero(scores > MIN_INSTANCE_SCORE_RATIO * scores.max(initial=0))
        ]:
            target, others = self.boxes[at][None], self.boxes[kept]
            if kept and (
                scores[at] < MIN_INSTANCE_SCORE or area(target)[0] < MIN_INSTANCE_AREA_RATIO * area(others)[0]
            ):
                continue
            if (nesting(target, others) < MIN_OVERLAP_SHARE).all():
                kept.append(int(at))
        return kept

    def named(
        self, box: Box, name: int, confidence: float, salience: float = 0.0, may_be_several: bool = True
    ) -> Region:
        text, person = self.names.words[name], None
        inside = self.instances(name, box)
        several = (
            self.names.groups[name] != "place"
            and len(inside) > 1
            and iou(as_boxes(box), self.boxes[inside[:1]])[0, 0] < SAME_BOX
        )
        if self.names.groups[name] == "person":
            person = judge_person(self.names, self.scores_in(box), self.logits_in(box))
            text = person.noun if self.names.is_plain_person(name) else text
        parts = tuple(map(union, self.boxes[inside])) if several and may_be_several else ()
        return Region(box, name, plural(text) if parts else text, confidence, salience, person, parts)


def confidence_of(merits: Array | NDArray[np.float64]) -> Array:
    return 1 / (1 + np.exp(MERIT_AT_EVEN_ODDS - merits))


@dataclass(frozen=True)
class Person:
    """A person's gender and age. Either is None where it is not clear."""

    gender: Literal["male", "female"] | None = None
    is_child: bool | None = None

    @property
    def noun(self) -> str:
        if self.gender is None or self.is_child is None:
            return "child" if self.is_child else PERSON
        return NOUNS[2 * self.is_child + (self.gender == "female")]


def judge_person(names: Names, scores: Array, logits: Array) -> Person:
    """From the detector's score and SigLIP's logit of each name, for one box."""
    if not all(noun in names.ids for noun in NOUNS):
        return Person()
    ids = [names.ids[noun] for noun in NOUNS]
    if scores[ids].max() < MIN_PERSON_SCORE:
        return Person()
    (male, young), (second_opinion, _) = _margins(np.log(scores[ids] + 1e-6)), _margins(logits[ids])
    is_clear = abs(male) >= CLEAR_GENDER and male * second_opinion >= 0
    return Person(
        ("male" if male > 0 else "female") if is_clear else None, young > 0 if abs(young) >= CLEAR_AGE else None
    )


def _margins(evidence: Array) -> tuple[float, float]:
    """Of male over female, and of child over adult."""
    man, woman, boy, girl = evidence.tolist()
    return max(man, boy) - max(woman, girl), max(boy, girl) - max(man, woman)
