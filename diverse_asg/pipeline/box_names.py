"""Names a box that someone drew, from that box alone: by the detector, by SigLIP on its crop, and by the base model."""

from __future__ import annotations

import numpy as np

from diverse_asg.graph import Graph, GraphObject
from diverse_asg.models.verifier import Verifier
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.pipeline.judge_files import Linear
from diverse_asg.pipeline.limits import UNKNOWN_THING
from diverse_asg.pipeline.regions import MIN_FOUND
from diverse_asg.vision.box_namer import SAME_REGION, UNCOUNTED, Region
from diverse_asg.vision.boxes import Box, as_boxes, iou
from diverse_asg.vision.close_looks import look_around
from diverse_asg.vision.scene import Scene

WHAT_IS_IT = "What is the main object in the second image? Answer briefly."
NAMES_TRIED = 6  # of the detector's, and of SigLIP's
MIN_NAME_CHANCE = 0.3  # of a name and those akin to it


class BoxNames:
    """For one scene. Without `weights`, the detector's name stands."""

    def __init__(self, scene: Scene, verifier: Verifier | None, weights: Linear | None) -> None:
        self.scene, self.verifier, self.weights = scene, verifier, weights

    def region(self, box: Box, name: str | None = None) -> Region:
        """`name` is what a graph calls it. That holds if the detector finds it in just this box."""
        named, namer, names = self.scene.named, self.scene.namer, self.scene.names
        region, given = named.region(box), names.find(name.split()) if name else None
        is_detected = iou(as_boxes(box), namer.boxes).max(initial=0) > SAME_REGION or region in named.regions
        if given is not None and is_detected and namer.scores_in(box)[given] >= MIN_FOUND:
            return Region(box, given, name, 1.0)
        if region in named.regions or self.weights is None:
            return region
        tried, evidence = naming_evidence(self.scene, self.verifier, box)
        chances = np.exp((merits := self.weights(evidence)) - merits.max())
        best = tried[int(chances.argmax())]
        sure = float(
            sum(chance for at, chance in zip(tried, chances, strict=True) if names.are_akin(at, best)) / chances.sum()
        )
        if sure < MIN_NAME_CHANCE:
            return Region(box, None, None, sure)
        return region if best == region.name else namer.named(box, best, sure, may_be_several=False)

    def graph(self, graph: Graph) -> Graph:
        return graph.model_copy(update={"objects": tuple(map(self._named, graph.objects))})

    def _named(self, entry: GraphObject) -> GraphObject:
        region = self.region(self.scene.fractions(entry.box), entry.name)
        is_whole = region is self.scene.named.regions[0]
        return entry.model_copy(update={"name": region.text or (None if is_whole else UNKNOWN_THING)})


def naming_evidence(scene: Scene, verifier: Verifier | None, box: Box) -> tuple[list[int], Evidence]:
    """The names worth trying, and a row for each."""
    namer, names, look = scene.namer, scene.names, look_around([box])
    detected, in_crop = scene.named.merits(box), scene.crop_logits(look).copy()
    is_allowed = np.isfinite(detected)
    if people := names.plain_people:
        in_crop[people[0]] = in_crop[people].max()
    ranked = (np.argsort(-np.where(is_allowed, column, -np.inf), kind="stable") for column in (detected, in_crop))
    tried = list(dict.fromkeys(at for order in ranked for at in order[:NAMES_TRIED].tolist() if is_allowed[at]))
    evidence = {
        "detector": detected[tried],
        "crop": in_crop[tried].clip(-15),
        "picture": namer.picture_logits[tried].clip(-15),
        "commonness": names.commonness[tried],
        "person": np.array([names.is_plain_person(at) for at in tried]),
        "part": np.array([names.groups[at] in UNCOUNTED for at in tried]),
    }
    if verifier:
        words = [namer.named(box, at, 0, may_be_several=False).text or "" for at in tried]
        evidence["answer"] = np.array(
            verifier.rate_answers(WHAT_IS_IT, [word.capitalize() for word in words], look)
        ).clip(-15)
    return tried, {kind: column.astype(float) for kind, column in evidence.items()}
