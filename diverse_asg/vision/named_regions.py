"""Chooses a photo's regions, and names any other box. SigLIP says what the picture is of, and the detector where."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from diverse_asg.vision.box_namer import (
    FAIRLY_SURE,
    MIN_CONTAINED_SHARE,
    MIN_INSTANCE_SCORE_RATIO,
    MIN_OVERLAP_SHARE,
    PERSON,
    SAME_BOX,
    SAME_REGION,
    SIMILAR_BOX,
    UNCOUNTED,
    BoxNamer,
    Region,
    confidence_of,
)
from diverse_asg.vision.boxes import WHOLE, Array, Box, area, as_boxes, iou, nesting, union
from diverse_asg.vision.detector import MAX_GROUPS, MAX_PROPOSALS
from diverse_asg.vision.names import VAGUE

MIN_CONFIDENCE, MIN_VESSEL = 0.35, 0.5  # of a region, and of a food's cup or plate
MAX_FURTHER, MIN_FURTHER = 12, 0.06  # regions of further kinds, and their least confidence
MIN_SUBJECT, MIN_FURTHER_SUBJECT = 0.15, 0.25  # chances of the picture's names
MIN_DETECTION_SCORE = 0.002  # below this score the detector cannot say where a name is
MAX_OF_ONE_NAME = {"person": 3, "animal": 3, "thing": 2, "food": 2, "plant": 1}  # of any other kind, one
BACKGROUND_SHARE = 0.08  # of the largest region's area; a smaller person is in the background
GRAPHICS = frozenset(("map", "chart", "diagram", "logo", "screenshot", "document"))  # each is its own subject
MIN_NAMED = 0.05  # the confidence that it takes to name a box that someone drew
SAME_SUBJECT, SAME_AS_WHOLE = 0.7, 0.995  # overlaps with a sure subject, and with the whole picture
PART_OR_PLACE_PENALTY = 1.5  # in merit: a drawn box is less often meant as a part or a place
PLACE_IN_PICTURE = 0.15  # the weight of SigLIP's logit for a place


class RegionProposer:
    def __init__(self, namer: BoxNamer) -> None:
        self.namer, self.names = namer, namer.names

    def propose(self) -> list[Region]:
        """The whole picture first, then its subjects, then other objects, then groups of them."""
        regions = [self._whole()]
        if not len(self.namer.boxes):
            return regions
        for rank, (name, chance) in enumerate(self.namer.overview.chances.items()):
            wanted = (
                chance >= (MIN_FURTHER_SUBJECT if rank else MIN_SUBJECT) and self.namer.overview.kind not in GRAPHICS
            )
            if wanted and self.names.groups[name] not in UNCOUNTED and self.names.words[name] not in VAGUE:
                scores = self.namer.scores_of(name)
                box = union(self.namer.boxes[(scores * area(self.namer.boxes) ** 0.3).argmax()])
                if scores.max() < MIN_DETECTION_SCORE and regions[0].name is None:
                    regions[0] = Region(WHOLE, name, self.names.words[name], chance, chance)
                elif scores.max() >= MIN_DETECTION_SCORE and not self._is_double(box, name, regions):
                    regions.append(self.namer.named(box, name, chance, chance))
        merits = self.namer.merits(self.namer.logits, self.namer.scores)
        best, confidences = merits.argmax(1).tolist(), confidence_of(merits.max(1))
        for at in np.argsort(-merits.max(1) - 0.2 * np.log(area(self.namer.boxes).clip(1e-9)), kind="stable"):
            box, wanted = (
                union(self.namer.boxes[at]),
                confidences[at] >= MIN_CONFIDENCE and len(regions) <= MAX_PROPOSALS,
            )
            wanted = wanted and not (self._is_weak_repeat(int(at), best[at]) or self._is_behind(box, best[at], regions))
            if wanted and not self._is_double(box, best[at], regions):
                regions.append(self.namer.named(box, best[at], float(confidences[at])))
        if len(regions) <= MAX_PROPOSALS:
            regions += self._vessel(regions, merits)
        return regions + self._groups(regions[1:])

    def further(self, regions: list[Region]) -> list[Region]:
        merits, found = self.namer.merits(self.namer.logits, self.namer.scores, favours_subject=False), list(regions)
        for at in np.argsort(-merits.max(1, initial=-np.inf), kind="stable"):
            box, name = union(self.namer.boxes[at]), int(merits[at].argmax())
            confidence = float(confidence_of(merits[at])[name])
            if confidence < MIN_FURTHER or len(found) == len(regions) + MAX_FURTHER:
                break
            is_known = any(region.name is not None and self.names.could_be_one(region.name, name) for region in found)
            if not (is_known or self.names.groups[name] == "part" or self._is_double(box, name, found)):
                found.append(self.namer.named(box, name, confidence))
        return found[len(regions) :]

    def _vessel(self, regions: list[Region], merits: Array) -> list[Region]:
        """The cup or plate of a subject that is food. They have much the same box, and the food wins it."""
        vessels = self.names.vessels
        foods = [
            r.box for r in regions[1:] if r.salience and r.name is not None and self.names.groups[r.name] == "food"
        ]
        if not (foods and vessels) or any(region.name in vessels for region in regions):
            return []
        fits = iou(as_boxes(foods[0]), self.namer.boxes)[0]
        confidences = confidence_of(merits[:, vessels]) * ((fits > SIMILAR_BOX) & (fits < SAME_REGION))[:, None]
        at, name = np.unravel_index(confidences.argmax(), confidences.shape)
        best = float(confidences[at, name])
        return [self.namer.named(union(self.namer.boxes[at]), vessels[name], best)] if best >= MIN_VESSEL else []

    def _whole(self) -> Region:
        overview = self.namer.overview
        if overview.kind in GRAPHICS:
            return Region(WHOLE, None, overview.kind, overview.kind_chance, overview.kind_chance)
        for name, chance in overview.chances.items():
            if self.names.groups[name] == "place" and chance >= MIN_FURTHER_SUBJECT:
                return Region(WHOLE, name, self.names.words[name], chance, chance / 2)
        return Region(WHOLE, None, None, 1.0)

    def _is_weak_repeat(self, at: int, name: int) -> bool:
        """The picture's own names suit every box a little, so the tree beside a mosque would be a second mosque."""
        return name in self.namer.overview.chances and bool(
            self.namer.scores[at, name] < MIN_INSTANCE_SCORE_RATIO * self.namer.scores[:, name].max()
        )

    def _is_behind(self, box: Box, name: int, regions: list[Region]) -> bool:
        """People in the background share one group, and leave the regions to the things in front."""
        largest = area(as_boxes([region.box for region in regions[1:]])).max(initial=0)
        return self.names.groups[name] == "person" and bool(area(as_boxes(box))[0] < BACKGROUND_SHARE * largest)

    def _is_double(self, box: Box, name: int, regions: list[Region]) -> bool:
        """A second box of one object would give "a plane with a plane"."""
        target, namesakes = as_boxes(box), 0
        for region in regions:
            other = as_boxes(region.box)
            akin = region.name is not None and self.names.could_be_one(name, region.name)
            nested = nesting(target, other)[0, 0] > (MIN_OVERLAP_SHARE if region.salience else MIN_CONTAINED_SHARE)
            # A person and their coat share a box, and are no duplicates.
            wears = self.names.groups[name] == "person" and region.name is not None and self.names.is_worn(region.name)
            if (akin and nested) or (region is not regions[0] and iou(target, other)[0, 0] > SAME_BOX and not wears):
                return True
            namesakes += akin
        return namesakes >= MAX_OF_ONE_NAME.get(self.names.groups[name], 1)

    def _groups(self, regions: list[Region]) -> list[Region]:
        groups: list[Region] = []
        alive = [r for r in regions if r.name is not None and self.names.groups[r.name] in ("person", "animal")]
        for region in [*alive, *(r for r in regions if r.confidence >= FAIRLY_SURE)]:
            if region.name is None or self.names.groups[region.name] in UNCOUNTED or len(groups) == MAX_GROUPS:
                continue
            if len(members := self.namer.instances(region.name)) > 1:
                box = union(self.namer.boxes[members])
                if iou(as_boxes(box), as_boxes([other.box for other in (*regions, *groups)])).max() < SAME_BOX:
                    groups.append(self.namer.named(box, region.name, region.confidence, region.salience / 2))
        return groups


class NamedRegions:
    def __init__(self, namer: BoxNamer) -> None:
        self.namer, self.names, self.regions = namer, namer.names, RegionProposer(namer).propose()
        self._named_boxes: dict[Box, Region] = {}

    @property
    def graphic(self) -> str | None:
        """The kind of picture, if that is its own subject, as a chart or a map is."""
        return self.namer.overview.kind if self.namer.overview.kind in GRAPHICS else None

    @cached_property
    def doubtful(self) -> list[Region]:
        """Things of further kinds, for a judge that can strike out the wrong ones."""
        return RegionProposer(self.namer).further(self.regions)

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
        if overlaps[closest] > (SAME_SUBJECT if is_subject else SAME_REGION if closest else SAME_AS_WHOLE):
            return self.regions[closest]
        merits = self.merits(box)
        name = int((merits - PART_OR_PLACE_PENALTY * np.isin(self.names.groups, UNCOUNTED)).argmax())
        if (confidence := float(confidence_of(merits)[name])) < MIN_NAMED:
            return Region(box, None, None, confidence)
        # A much smaller second find is more likely a piece of the first, such as a spoon's handle.
        sizes = np.sort(area(self.namer.boxes[self.namer.instances(name, box)]))
        return self.namer.named(
            box, name, confidence, may_be_several=len(sizes) > 1 and sizes[-2] > MIN_INSTANCE_SCORE_RATIO * sizes[-1]
        )

    def merits(self, box: Box) -> Array:
        """Of each name for a box that someone drew, who means something other than the picture's subject.

        If a detection matches the box, those inside it are ignored, so that a table is not named for its pizza.
        """
        fits = iou(as_boxes(box), self.namer.boxes)[0]
        scores = self.namer.scores[fits.argmax()] if fits.max(initial=0) > SIMILAR_BOX else self.namer.scores_in(box)
        return self.namer.merits(self.namer.logits_in(box)[None], scores[None], favours_subject=False)[0]

    def support(self, name: int, box: Box) -> float:
        """From 0 to 1: how sure it is that this box shows something of this name."""
        names, region = self.names, self.region(box)
        name = names.ids[PERSON] if names.is_plain_person(name) else name
        known = [self.subject_chance(name), float(self.namer.confidences(region.box)[name])]
        if region.name is not None and names.implies(region.name, name):
            known.append(region.confidence)
        if names.groups[name] == "place":  # which the detector cannot find
            known.append(float(np.exp(PLACE_IN_PICTURE * self.namer.picture_logits[name])))
        return min(1.0, max(known))

    def subject_chance(self, name: int) -> float:
        """The chance that the picture is of this, or of a kind of this."""
        return max(
            (chance for at, chance in self.namer.overview.chances.items() if self.names.implies(at, name)), default=0.0
        )
