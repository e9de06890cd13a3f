"""Whether two nouns of a photo's captions are two names for one thing, as "jersey" and "uniform" often are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from diverse_asg.pipeline.clauses import Clause, Mention
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.pipeline.facts import UNKNOWN
from diverse_asg.pipeline.judge_files import Linear
from diverse_asg.vision.boxes import Array, Box, as_boxes, iou
from diverse_asg.vision.scene import Scene

MIN_CHANCE = 0.2  # low, since a repeat spoils a paragraph and a lost noun does not
USUAL_LIKENESS = 0.3  # of two names in one picture, for those without an embedding


class Coreference:
    def __init__(self, clauses: Sequence[Clause], scene: Scene, weights: Linear) -> None:
        self.scene, self.names, self.weights = scene, scene.names, weights
        self._boxes, self._known = defaultdict[str, list[Box]](list), dict[frozenset[str], bool]()
        for mention in (mention for clause in clauses for mention in clause.mentions):
            if mention.entry and mention.has_box:
                self._boxes[mention.thing].append(mention.entry.box)

    def __call__(self, first: Mention, second: Mention) -> bool:
        if first.label or second.label:
            return False
        if (key := frozenset(" ".join(one.noun) for one in (first, second))) not in self._known:
            self._known[key] = self.weights(self.evidence(first, second))[0] > np.log(MIN_CHANCE / (1 - MIN_CHANCE))
        return self._known[key]

    def evidence(self, first: Mention, second: Mention) -> Evidence:
        """One row: how alike the names are, and whether the detector finds both in the same places."""
        names, pair = self.names, (first, second)
        one, other = (names.ids.get(m.noun[-1], UNKNOWN) if m.name == UNKNOWN else m.name for m in pair)
        is_known, boxes = UNKNOWN not in (one, other), [as_boxes(self._boxes[mention.thing]) for mention in pair]
        likeness, settings = names.likeness(one, other) if is_known else None, sum(m.is_setting(names) for m in pair)
        row = {
            "likeness": USUAL_LIKENESS if likeness is None else likeness,
            "known": is_known,
            "akin": is_known and names.are_akin(one, other),
            "same_group": is_known and names.groups[one] == names.groups[other],
            "detections": _cosine(*self.scene.namer.scores[:, [one, other]].T) if is_known else 0,
            "iou": iou(*boxes).max(initial=0),
            "one_setting": settings == 1,
            "two_settings": settings == 2,
            "parts": sum(m.belongs_to_a_body(names) for m in pair) == 1,
        }
        return {kind: np.array([value], float) for kind, value in row.items()}


def _cosine(first: Array, second: Array) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))
