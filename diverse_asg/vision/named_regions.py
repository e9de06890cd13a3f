"""A photo's regions with their names, and the name of any other box of it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from diverse_asg.vision.box_namer import (
    FAIRLY_SURE,
    MIN_INSTANCE_SCORE_RATIO,
    SAME_REGION,
    SIMILAR_BOX,
    UNCOUNTED,
    BoxNamer,
    Region,
    confidence_of,
)
from diverse_asg.vision.boxes import Array, Box, area, as_boxes, iou
from diverse_asg.vision.persons import PERSON
from diverse_asg.vision.proposals import GRAPHICS, RegionProposer

MIN_NAMED = 0.05  # the confidence that it takes to name a box that someone drew
SAME_SUBJECT, SAME_AS_WHOLE = 0.7, 0.995  # overlaps with a sure subject, and with the whole picture
PART_OR_PLACE_PENALTY = 1.5  # in merit: a drawn box is less often meant as a part or a place
PLACE_IN_PICTURE = 0.15  # the weight of SigLIP's logit for a place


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
