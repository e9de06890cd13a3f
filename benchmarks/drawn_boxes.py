"""Graphs that a user might draw, made from the boxes that people drew for COCO and Flickr30k Entities."""

from typing import Any, NamedTuple

from diverse_asg.data.records import Instance, Sample
from diverse_asg.text import COLOURS, tokenize
from diverse_asg.vision.boxes import Box, area, as_boxes, iou

MIN_AREA, MIN_PERSON_AREA = 0.01, 0.05  # shares of the picture
PLAIN_COLOURS = frozenset("red orange yellow green blue purple pink brown black white gray grey".split())


class Case(NamedTuple):
    boxes: list[Box]  # of two, the first is linked to the second
    attributes: int
    expected: list[str]  # the class of each box, or the colours that people gave it

    def graph(self, x_scale: float, y_scale: float) -> dict[str, Any]:
        boxes = (as_boxes(self.boxes) * [x_scale, y_scale, x_scale, y_scale]).tolist()
        objects = [
            {"id": key, "box": box, "attributes": self.attributes} for key, box in zip("ab", boxes, strict=False)
        ]
        return {"objects": objects, "relations": [{"subject": "a", "object": "b"}] * (len(boxes) - 1)}


def pairs(sample: Sample) -> list[Case]:
    """The largest things of the photo's two largest classes, linked either way."""
    largest: dict[str, Box] = {}
    for instance in _by_size(sample, MIN_AREA):
        largest.setdefault(instance.category, instance.box)
    names = list(largest)[:2]
    return [Case([largest[name] for name in order], 0, order) for order in (names, names[::-1]) if len(names) == 2]


def colours(sample: Sample) -> list[Case]:
    """Up to two single boxes whose phrases hold a colour, such as "a red shirt"."""
    given: dict[Box, set[str]] = {}
    for annotation in sample.annotations:
        words = tokenize(annotation.text)
        for mention in annotation.mentions:
            if len(mention.boxes) == 1 and words[mention.end - 1] not in COLOURS:
                given.setdefault(mention.boxes[0], set()).update(PLAIN_COLOURS & {*words[mention.start : mention.end]})
    return [Case([box], 1, sorted(own)) for box, own in given.items() if own][:2]


def people(sample: Sample) -> list[Box]:
    """Of a photo with just two large people who stand apart, their boxes."""
    boxes = [instance.box for instance in _by_size(sample, MIN_PERSON_AREA) if instance.category == "person"]
    return boxes if len(boxes) == 2 and iou(as_boxes(boxes), as_boxes(boxes))[0, 1] < 0.2 else []


def _by_size(sample: Sample, least: float) -> list[Instance]:
    width, height = sample.size or (1, 1)
    sized = [(float(area(as_boxes(one.box))[0]) / (width * height), one) for one in sample.instances]
    return [one for share, one in sorted(sized, key=lambda pair: -pair[0]) if share >= least]
