"""Finds and names one photo's regions. SigLIP says what the picture is of, and the detector says where it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from diverse_asg.text import plural
from diverse_asg.vision.boxes import WHOLE, Array, Box, area, as_boxes, intersection, iou, nesting, union
from diverse_asg.vision.detector import MAX_GROUPS, MAX_PROPOSALS, Detections
from diverse_asg.vision.names import VAGUE, Names
from diverse_asg.vision.persons import PERSON, Person, judge_person

# A name's merit for a box is the log of the detector's score, plus these times: the log of how often captions
# use the name, and SigLIP's logits for the box and for the whole picture.
COMMONNESS, IN_BOX, IN_PICTURE = 0.3, 0.12, 0.05
SUBJECT_BONUS = 0.5  # for a name of the whole picture, however rare it is
EVEN_ODDS = -4.1  # the merit at which a name is right half of the time
MIN_CONFIDENCE, MIN_NAMED = 0.35, 0.05  # to be a region, and to name a box that someone drew
MIN_SUBJECT, MIN_FURTHER_SUBJECT = 0.15, 0.25  # chances of the picture's names
MIN_VESSEL = 0.5  # a confidence
MIN_FOUND = 0.002  # below this score the detector cannot say where a name is
SAME_BOX, MOSTLY, INSIDE = 0.6, 0.7, 0.85
MUCH_THE_SAME, SAME_SUBJECT, SAME_REGION, ALL_OF_IT = 0.45, 0.7, 0.97, 0.995  # overlaps
RATHER_A_THING = 1.5  # in merit: a drawn box is less often meant as a part or a place
MAX_OF_ONE_NAME = 3
FAIRLY_SURE = 0.6  # a confidence
FELLOW = 0.35  # of the best score makes a detection another of its kind
# A score, and a share of the first one's area. Below either, most plurals were false on val.
MIN_FELLOW, SPECK = 0.095, 0.05
PLACE_IN_PICTURE = 0.15
UNCOUNTED = ("place", "part")  # groups of names that get one region at most
GRAPHICS = frozenset(("map", "chart", "diagram", "logo", "screenshot", "document"))  # each is its own subject


@dataclass(frozen=True)
class Region:
    box: Box
    name: int | None  # in `Names`
    text: str | None  # the name as a caption would say it: "woman", "dogs"
    confidence: float
    salience: float = 0.0  # the chance that this is what the picture is of
    person: Person | None = None


class Survey:
    """`describe` gives SigLIP's feature of any boxes."""

    def __init__(self, detections: Detections, names: Names, describe: Callable[[Array], Array]) -> None:
        self.names, self.describe, self.boxes = names, describe, detections.boxes
        whole = describe(as_boxes(WHOLE))
        self.reading, self.picture_logits = names.read(whole[0]), names.logits(whole)[0]
        self.scores = names.detect(detections)  # (detections, names)
        self._by_box: dict[Box, Array] = {}
        self._named_boxes: dict[Box, Region] = {}
        self._instances: dict[tuple[int, Box], list[int]] = {}
        self._logits = {WHOLE: self.picture_logits}
        self.regions = self._find_regions()

    @property
    def plainness(self) -> float:
        """From 0, for five or more different things that are fairly sure, to 1 for two or fewer."""
        things = {region.name for region in self.regions[1:] if region.confidence >= FAIRLY_SURE or region.salience}
        return min(1.0, max(0.0, (5 - len(things)) / 3))

    def region(self, box: Box) -> Region:
        """For any box. One that is much the same as a region found here has that one's name."""
        if box not in self._named_boxes:
            self._named_boxes[box] = self._region(box)
        return self._named_boxes[box]

    def _region(self, box: Box) -> Region:
        overlaps = iou(as_boxes(box), as_boxes([region.box for region in self.regions]))[0]
        closest = int(overlaps.argmax())
        # A box that only overlaps a region is better named by itself, unless that region is a sure subject.
        is_subject = closest and self.regions[closest].salience >= FAIRLY_SURE and not self.regions[closest].person
        if overlaps[closest] > (SAME_SUBJECT if is_subject else SAME_REGION if closest else ALL_OF_IT):
            return self.regions[closest]
        # Whoever draws a box that was not found means something other than the picture's subject.
        # Where the detector has much the same box, what lies inside it has no say: a laid table is not its pizza.
        fits = iou(as_boxes(box), self.boxes)[0]
        scores = self.scores[fits.argmax()] if fits.max(initial=0) > MUCH_THE_SAME else self.scores_in(box)
        merits = self._merits(self._logits_in(box)[None], scores[None], favours_subject=False)[0]
        name = int((merits - RATHER_A_THING * np.isin(self.names.groups, UNCOUNTED)).argmax())
        if (confidence := float(_confidence(merits)[name])) < MIN_NAMED:
            return Region(box, None, None, confidence)
        # A much smaller second find is more likely a piece of the first, such as a spoon's handle.
        sizes = np.sort(area(self.boxes[self.instances(name, box)]))
        return self._named(box, name, confidence, may_be_several=len(sizes) > 1 and sizes[-2] > FELLOW * sizes[-1])

    def _confidences(self, box: Box) -> Array:
        if box not in self._by_box:
            scores = self.scores.max(0, initial=0) if box == WHOLE else self.scores_in(box)
            self._by_box[box] = _confidence(self._merits(self._logits_in(box)[None], scores[None])[0])
        return self._by_box[box]

    def nouns_for(self, region: Region) -> list[str]:
        """Its name, and then ever more general ones."""
        if region.text is None or region.name is None:
            return [region.text] if region.text else []
        general = [self.names.words[at] for at in self.names.lineage(region.name)]
        is_plural = region.text == plural(region.text) != self.names.words[region.name]
        return [region.text, *(map(plural, general) if is_plural else general)]

    def scores_in(self, box: Box) -> Array:
        """The detector's score of each name for this box, or for one of several things that fill it."""
        own = as_boxes(box)
        filling = intersection(own, self.boxes)[0] / area(self.boxes).clip(1e-9) > INSIDE
        weights = iou(own, self.boxes)[0]
        weights = np.maximum(weights**2, filling * np.minimum(weights, 0.25))
        near = weights > 0.02
        return (weights[near, None] * self.scores[near]).max(0, initial=0)

    def support(self, name: int, box: Box) -> float:
        """From 0 to 1: how sure it is that this box shows something of this name."""
        names, region = self.names, self.region(box)
        name = names.ids[PERSON] if names.is_plain_person(name) else name
        known = [self.subject_chance(name), float(self._confidences(region.box)[name])]
        if region.name is not None and names.implies(region.name, name):
            known.append(region.confidence)
        if names.groups[name] == "place":  # which the detector cannot find
            known.append(float(np.exp(PLACE_IN_PICTURE * self.picture_logits[name])))
        return min(1.0, max(known))

    def doubtful_things(self, least: float) -> list[str]:
        """The names, other than of places and parts, of which it is less sure than that."""
        doubtful = (self._confidences(WHOLE) < least) & ~np.isin(self.names.groups, UNCOUNTED)
        return [self.names.words[at] for at in np.flatnonzero(doubtful)]

    def subject_chance(self, name: int) -> float:
        """The chance that the picture is of this, or of a kind of this."""
        return max((chance for at, chance in self.reading.chances.items() if self.names.implies(at, name)), default=0.0)

    def instances(self, name: int, box: Box = WHOLE) -> list[int]:
        """The detections in a box that are different things of this name."""
        name = self.names.ids.get(PERSON, name) if self.names.groups[name] == "person" else name
        if (name, box) not in self._instances:
            self._instances[name, box] = self._find_instances(name, box)
        return self._instances[name, box]

    def _find_instances(self, name: int, box: Box) -> list[int]:
        within = intersection(as_boxes(box), self.boxes)[0] > MOSTLY * area(self.boxes)
        scores, kept = self.scores[:, name] * within, list[int]()
        for at in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > FELLOW * scores.max(initial=0))]:
            own, others = self.boxes[at][None], self.boxes[kept]
            if kept and (scores[at] < MIN_FELLOW or area(own)[0] < SPECK * area(others)[0]):
                continue
            if (nesting(own, others) < MOSTLY).all():
                kept.append(int(at))
        return kept

    def _logits_in(self, box: Box) -> Array:
        if box not in self._logits:
            self._logits[box] = self.names.logits(self.describe(as_boxes(box)))[0]
        return self._logits[box]

    def _merits(self, logits: Array, scores: Array, favours_subject: bool = True) -> Array:
        seen = IN_BOX * logits + IN_PICTURE * self.picture_logits
        if people := self.names.plain_people:
            seen[:, people[0]] = seen[:, people].max(1)
        for name, chance in self.reading.chances.items():  # or a second look at a wheelbarrow would find "a cart"
            if favours_subject and self.names.words[name] not in VAGUE:
                seen[:, name] += chance * (SUBJECT_BONUS - COMMONNESS * self.names.commonness[name])
        return np.log(scores + 1e-6) + COMMONNESS * self.names.commonness + seen - self.names.reluctance

    def _named(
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
            person = judge_person(self.names, self.scores_in(box), self._logits_in(box))
            text = person.noun if self.names.is_plain_person(name) else text
        return Region(box, name, plural(text) if several and may_be_several else text, confidence, salience, person)

    def _find_regions(self) -> list[Region]:
        """The whole picture first, then its subjects, then other objects, then groups of them."""
        regions = [self._whole()]
        if not len(self.boxes):
            return regions
        logits = self.names.logits(self.describe(self.boxes))
        self._logits |= zip(map(tuple, self.boxes.tolist()), logits, strict=True)
        for rank, (name, chance) in enumerate(self.reading.chances.items()):
            wanted = chance >= (MIN_FURTHER_SUBJECT if rank else MIN_SUBJECT) and self.reading.kind not in GRAPHICS
            if wanted and self.names.groups[name] not in UNCOUNTED and self.names.words[name] not in VAGUE:
                scores = self.scores[:, name]
                if self.names.groups[name] == "person":  # asked for a "surfer", the detector may find the board
                    scores = np.sqrt(scores * self.scores[:, self.names.ids[PERSON]])
                box = union(self.boxes[(scores * area(self.boxes) ** 0.3).argmax()])
                if scores.max() < MIN_FOUND and regions[0].name is None:
                    regions[0] = Region(WHOLE, name, self.names.words[name], chance, chance)
                elif scores.max() >= MIN_FOUND and not self._is_double(box, name, regions):
                    regions.append(self._named(box, name, chance, chance))
        merits = self._merits(logits, self.scores)
        best, confidences = merits.argmax(1).tolist(), _confidence(merits.max(1))
        for at in np.argsort(-merits.max(1) - 0.2 * np.log(area(self.boxes).clip(1e-9)), kind="stable"):
            box, wanted = union(self.boxes[at]), confidences[at] >= MIN_CONFIDENCE and len(regions) <= MAX_PROPOSALS
            if wanted and not self._is_echo(int(at), best[at]) and not self._is_double(box, best[at], regions):
                regions.append(self._named(box, best[at], float(confidences[at])))
        if len(regions) <= MAX_PROPOSALS:
            regions += self._vessel(regions, merits)
        return regions + self._groups(regions[1:])

    def _vessel(self, regions: list[Region], merits: Array) -> list[Region]:
        """The cup or plate of a subject that is food. They have much the same box, and the food wins it."""
        vessels = self.names.vessels
        foods = [
            r.box for r in regions[1:] if r.salience and r.name is not None and self.names.groups[r.name] == "food"
        ]
        if not (foods and vessels) or any(region.name in vessels for region in regions):
            return []
        fits = iou(as_boxes(foods[0]), self.boxes)[0]
        confidences = _confidence(merits[:, vessels]) * ((fits > MUCH_THE_SAME) & (fits < SAME_REGION))[:, None]
        at, name = np.unravel_index(confidences.argmax(), confidences.shape)
        best = float(confidences[at, name])
        return [self._named(union(self.boxes[at]), vessels[name], best)] if best >= MIN_VESSEL else []

    def _whole(self) -> Region:
        reading = self.reading
        if reading.kind in GRAPHICS:
            return Region(WHOLE, None, reading.kind, reading.kind_chance, reading.kind_chance)
        for name, chance in reading.chances.items():
            if self.names.groups[name] == "place" and chance >= MIN_FURTHER_SUBJECT:
                return Region(WHOLE, name, self.names.words[name], chance, chance / 2)
        return Region(WHOLE, None, None, 1.0)

    def _is_echo(self, at: int, name: int) -> bool:
        """The picture's own names suit every box a little, so the tree beside a mosque would be a second mosque."""
        return name in self.reading.chances and bool(self.scores[at, name] < FELLOW * self.scores[:, name].max())

    def _is_double(self, box: Box, name: int, regions: list[Region]) -> bool:
        """A second box of one object would give "a plane with a plane"."""
        own, namesakes = as_boxes(box), 0
        for region in regions:
            other = as_boxes(region.box)
            akin = region.name is not None and self.names.could_be_one(name, region.name)
            nested = nesting(own, other)[0, 0] > (MOSTLY if region.salience else INSIDE)
            # Someone's box is also that of their coat.
            wears = self.names.groups[name] == "person" and region.name is not None and self.names.is_worn(region.name)
            if (akin and nested) or (region is not regions[0] and iou(own, other)[0, 0] > SAME_BOX and not wears):
                return True
            namesakes += akin
        return namesakes >= (1 if self.names.groups[name] in UNCOUNTED else MAX_OF_ONE_NAME)

    def _groups(self, regions: list[Region]) -> list[Region]:
        groups: list[Region] = []
        alive = [r for r in regions if r.name is not None and self.names.groups[r.name] in ("person", "animal")]
        for region in [*alive, *(r for r in regions if r.confidence >= FAIRLY_SURE)]:
            if region.name is None or self.names.groups[region.name] in UNCOUNTED or len(groups) == MAX_GROUPS:
                continue
            if len(members := self.instances(region.name)) > 1:
                box = union(self.boxes[members])
                if iou(as_boxes(box), as_boxes([other.box for other in (*regions, *groups)])).max() < SAME_BOX:
                    groups.append(self._named(box, region.name, region.confidence, region.salience / 2))
        return groups


def _confidence(merits: Array | NDArray[np.float64]) -> Array:
    return 1 / (1 + np.exp(EVEN_ODDS - merits))
