"""ROUGE-L as pycocoevalcap computes it: the best precision and the best recall over the references."""

from __future__ import annotations

from collections.abc import Sequence

from diverse_asg.metrics.ngrams import Words

BETA = 1.2


def rouge_l(words: Words, references: Sequence[Words]) -> float:
    common = [_longest_common_subsequence(words, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(words)
    recall = max(length / len(reference) for length, reference in zip(common, references, strict=True) if reference)
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)


def _longest_common_subsequence(first: Words, second: Words) -> int:
    row = [0] * (len(second) + 1)
    for word in filter(second.__contains__, first):
        above, row = row, [0]
        for at, other in enumerate(second):
            row.append(above[at] + 1 if word == other else max(above[at + 1], row[at]))
    return row[-1]
