"""The diversity protocol's scores of one photo's ranked captions."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from diverse_asg.evaluation.summary import BleuCounts, Scores
from diverse_asg.metrics.bleu import bleu_counts
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.metrics.coverage import covered, idle
from diverse_asg.metrics.diversity import BEST, measure_diversity
from diverse_asg.metrics.ngrams import Words
from diverse_asg.metrics.rouge import rouge_l

VARIANTS = (
    "Div-n (over words), Self-CIDEr (Luo's), mBLEU-4 (sentence-level), covered and idle are of each photo's first "
    "five captions; CIDEr-D x 100 is against all its references; matched, supported and grounded are of all"
)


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
