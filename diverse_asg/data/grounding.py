"""Gives every object and relation of a photo's captions two boxes: people's, and the one the detector would offer."""

from __future__ import annotations

import numpy as np

from diverse_asg.data.records import Annotation, ParsedCaption, ParsedObject, Record
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import WHOLE, Array, Box, area, as_boxes, iou, union
from diverse_asg.vision.detector import MAX_PROPOSALS
from diverse_asg.vision.scene import RegionTable, Scene, fractions_of

MIN_SCORE = 0.01  # below this the detector has not found the noun
SAME_OBJECT = 0.5  # IoU


class Grounder:
    """For one photo. Boxes that several captions name share a row; the proposals are the first rows."""

    def __init__(self, scene: Scene, record: Record, lexicon: Lexicon, classes: ClassNames) -> None:
        self.scene, self.record, self.lexicon = scene, record, lexicon
        self.classes = classes.including(found.category for found in record.instances)
        self.size = record.size or (scene.width, scene.height)
        self.boxes: list[Box] = [union(box) for box in scene.proposals]

    def ground(self, annotations: list[Annotation]) -> RegionTable:
        """Fills in the `rows` of the record's captions, and returns the regions that they point to."""
        for caption, annotation in zip(self.record.captions, annotations, strict=True):
            self._ground_caption(caption, annotation)
        self.record.size, self.record.row_count = self.size, len(self.boxes)
        self.record.proposal_count = len(self.scene.proposals)
        return self.scene.describe(as_boxes(self.boxes))

    def _ground_caption(self, caption: ParsedCaption, annotation: Annotation) -> None:
        taken: dict[str, list[Box]] = {}  # so that "a dog and another dog" are two boxes
        for entry in caption.objects:
            others = taken.setdefault(self.classes.of(entry.name) or entry.name, [])
            drawn = self._mentioned(entry, annotation) or self._labelled(entry, others)
            box = drawn or self._detected(entry, others)
            others.append(box)
            offered = self._row(self._nearest_offer(box))
            entry.rows, entry.drawn = (self._row(drawn) if drawn else offered, offered), drawn is not None
        for relation in caption.relations:
            ends = zip(caption.objects[relation.subject].rows, caption.objects[relation.object].rows, strict=True)
            first, second = (self._row(union([self.boxes[a], self.boxes[b]]), 0.9) for a, b in ends)
            relation.rows = (first, second)

    def _mentioned(self, entry: ParsedObject, annotation: Annotation) -> Box | None:
        for mention in annotation.mentions:
            if mention.start <= entry.noun[-1] < mention.end:
                box = union(fractions_of(self.scene.photo, mention.boxes, self.size)) if mention.boxes else WHOLE
                return box if box[2] > box[0] and box[3] > box[1] else None
        return None

    def _labelled(self, entry: ParsedObject, others: list[Box]) -> Box | None:
        category = self.classes.of(entry.name)
        drawn = [found.box for found in self.record.instances if found.category == category]
        boxes = fractions_of(self.scene.photo, drawn, self.size)
        boxes = boxes[area(boxes) > 0]
        if not len(boxes):
            return None
        support = (iou(boxes, self.scene.detections.boxes) ** 2 * self._scores(entry)).max(1, initial=0)
        return _choose(boxes, (support + 0.02) * area(boxes) ** 0.5, entry.plural, others)

    def _detected(self, entry: ParsedObject, others: list[Box]) -> Box:
        boxes, scores = self.scene.detections.boxes, self._scores(entry)
        if scores.max(initial=0) < MIN_SCORE:
            return WHOLE
        return _choose(boxes, scores * area(boxes) ** 0.2, entry.plural, others)

    def _scores(self, entry: ParsedObject) -> Array:
        noun, scores = self.lexicon.find_noun(entry.name), self.scene.detections.scores
        name = self.scene.names.find(entry.name.split())
        if self.scene.given is None and name is not None and (noun is None or " " in self.scene.names.words[name]):
            return self.scene.namer.scores[:, name]
        return np.zeros(len(scores), np.float32) if noun is None else scores[:, noun]

    def _nearest_offer(self, box: Box) -> Box:
        overlaps = iou(as_boxes(box), self.scene.proposals)[0]
        return self.boxes[overlaps.argmax()] if overlaps.max() >= SAME_OBJECT else box

    def _row(self, box: Box, same: float = 0.98) -> int:
        overlaps = iou(as_boxes(box), as_boxes(self.boxes))[0]
        if overlaps.max() >= same:
            return int(overlaps.argmax())
        self.boxes.append(box)
        return len(self.boxes) - 1


def drawn_boxes(record: Record, annotations: list[Annotation], photo: Photo) -> Array:
    """The largest different boxes that people drew, to stand in for the detector's proposals."""
    drawn = [union(mention.boxes) for entry in annotations for mention in entry.mentions if mention.boxes]
    boxes = fractions_of(photo, [*drawn, *(found.box for found in record.instances)], record.size)
    kept = boxes[:0]
    for box in boxes[np.argsort(-area(boxes), kind="stable")]:
        if area(box) > 0 and iou(as_boxes(box), kept).max(initial=0) < 0.9:
            kept = np.vstack([kept, box])
    return kept[:MAX_PROPOSALS]


def _choose(boxes: Array, merit: Array, plural: bool, others: list[Box]) -> Box:
    """The best box that the caption has not used yet; for a plural, the union of the good ones."""
    merit = np.where(iou(boxes, as_boxes(others)).max(1, initial=0) > SAME_OBJECT, 0.05 * merit, merit)
    return union(boxes[merit >= 0.35 * merit.max()] if plural else boxes[merit.argmax()])
