"""The diversity protocol's scores of one photo's ranked captions."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache

from diverse_asg.data.records import Instance
from diverse_asg.evaluation.summary import BleuCounts, Scores
from diverse_asg.io.files import read_json
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.metrics.diversity import BEST, covered, idle, measure_diversity
from diverse_asg.metrics.ngrams import Words, bleu_counts, rouge_l
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.result import Caption
from diverse_asg.text import tokenize
from diverse_asg.vision.boxes import Box, as_boxes, iou, to_fractions, union
from diverse_asg.vision.names import LIST

VARIANTS = (
    "Div-n (over words), Self-CIDEr (Luo's), mBLEU-4 (sentence-level), covered and idle are of each photo's first "
    "five captions; CIDEr-D x 100 is against all its references; matched, supported and grounded are of all"
)
MIN_IOU = 0.5
Size = tuple[float, float]


def score_set(
    captions: Sequence[Words],
    references: Sequence[Words] | None,
    frequencies: Frequencies,
    training_captions: Collection[str] | None = None,
) -> Scores:
    texts = [" ".join(words) for words in captions]
    scores: dict[str, float | tuple[float, float] | BleuCounts | None] = {
        "captions": len(texts),
        "length": (sum(map(len, captions)), len(captions)),
        "distinct": len(set(texts)) / len(texts),
        **vars(measure_diversity(captions, frequencies)),
        "idle": idle(captions[:BEST]),
    }
    if training_captions is not None:
        scores["novel"] = sum(text not in training_captions for text in texts) / len(texts)
    if references:
        cider = 100 * cider_d(captions, references, frequencies)
        scores |= {"cider_first": cider[0], "cider_mean5": cider[:BEST].mean(), "cider_oracle": cider.max()}
        scores["covered"] = covered(captions[:BEST], references)
        scores["bleu4_first"] = BleuCounts(bleu_counts(captions[0], references))
        scores["rouge_l_first"] = 100 * rouge_l(captions[0], references)
    return scores


def grounded(
    captions: Sequence[Caption], size: Size, instances: Sequence[Instance], labelled_size: Size, classes: ClassNames
) -> tuple[float, float]:
    """100 times the nouns of a present class that have a right box, and the number of such nouns."""
    right = total = 0
    for name, box in (mention for caption in captions for mention in _mentions(caption, classes)):
        if labelled := [one.box for one in instances if classes.words.get(one.category, one.category) == name]:
            boxes = to_fractions([*labelled, union(labelled)], *labelled_size)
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
