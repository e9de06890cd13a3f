"""`grounded`: whether the nouns of a photo's captions are aligned with the right boxes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from diverse_asg.data.records import Instance
from diverse_asg.io.files import read_json
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.result import Caption
from diverse_asg.text import tokenize
from diverse_asg.vision.boxes import Box, as_boxes, iou, to_fractions, union
from diverse_asg.vision.names import LIST

MIN_IOU = 0.5
Size = tuple[float, float]


def grounded(
    captions: Sequence[Caption], size: Size, instances: Sequence[Instance], labelled_size: Size, classes: ClassNames
) -> tuple[float, float]:
    """100 times the nouns of a present class that have a right box, and the number of such nouns."""
    right = total = 0
    for name, box in (mention for caption in captions for mention in _mentions(caption, classes)):
        if own := [one.box for one in instances if classes.words.get(one.category, one.category) == name]:
            boxes = to_fractions([*own, union(own)], *labelled_size)
            right += box is not None and bool(iou(as_boxes(to_fractions(box, *size)), boxes).max() >= MIN_IOU)
            total += 1
    return 100 * right, total


def _mentions(caption: Caption, classes: ClassNames) -> Iterator[tuple[str, Box | None]]:
    """Only the head of a phrase counts: "a dog bed" names no dog."""
    boxes: dict[tuple[str, ...], Box] = {(entry.id,): entry.box for entry in caption.graph.objects}
    said = [(token, word.objects) for word in caption.alignment for token in tokenize(word.word)]
    words = [token for token, _ in said]
    for name, end in classes.mentions_with_ends(words):
        if _nouns().isdisjoint(words[end : end + 1]):
            yield name, boxes.get(said[end - 1][1])


@cache
def _nouns() -> frozenset[str]:
    return frozenset(name for name, *_ in read_json(SHIPPED_MODEL / LIST)["names"])
