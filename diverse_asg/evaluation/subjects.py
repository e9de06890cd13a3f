"""Do captions name what a picture is of? It needs no references: a table gives the words that count for each."""

from __future__ import annotations

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from diverse_asg.captioner import Captioner
from diverse_asg.data.records import SPLITS
from diverse_asg.errors import InputError
from diverse_asg.evaluation.caption_sets import score_set
from diverse_asg.evaluation.methods import Comparison, Method
from diverse_asg.evaluation.summary import summarise
from diverse_asg.io.console import progress
from diverse_asg.io.files import read_text
from diverse_asg.metrics.diversity import BEST
from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import singular, tokenize

COLUMNS = ("file", "split", "words")
Subjects = list[tuple[Path, frozenset[str]]]


def read_subjects(table: Path, split: str) -> Subjects:
    """Files are relative to the table, and words are separated by spaces."""
    text = read_text(table).lstrip()
    delimiter = next(iter(re.findall(r"[,;\t]", text.partition("\n")[0])), ",")
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    header = [name.strip().lower() for name in next(rows, [])]
    if not set(COLUMNS) <= set(header):
        raise InputError(f"{table}: its first line must name the columns {', '.join(COLUMNS)}")
    subjects = []
    for row in filter(lambda row: "".join(row).strip(), rows):
        file, own_split, words = (dict(zip(header, row, strict=False)).get(name, "").strip() for name in COLUMNS)
        if own_split.lower() not in SPLITS or not tokenize(words) or any(row[len(header) :]):
            raise InputError(f"{table}: line {rows.line_num} must hold a file, one of {', '.join(SPLITS)}, and words")
        if own_split.lower() == split:
            if not (table.parent / file).is_file():
                raise InputError(f"{table}: line {rows.line_num}: no such file as {table.parent / file}")
            subjects.append((table.parent / file, frozenset(map(singular, tokenize(words)))))
    if not subjects:
        raise InputError(f"{table}: no picture is in the {split} split")
    return subjects


def evaluate_subjects(captioner: Captioner, subjects: Subjects, comparison: Comparison) -> list[dict[str, Any]]:
    """Percentages. `misses_doubted` is the share of wrong first captions that are in the least confident third."""
    scores, firsts = defaultdict[Method, list[Any]](list), defaultdict[Method, list[tuple[float, bool]]](list)
    with progress("evaluating", len(subjects), "pictures") as advance:
        outcomes = comparison.run_all(captioner, (str(path) for path, _ in subjects))
        for (_, words), outcome in zip(subjects, outcomes, strict=True):
            for said in outcome:
                named = [names_subject(caption, words) for caption in said.captions[:BEST]]
                naming = {"named_first": 100 * named[0], "named_five": 100 * fmean(named)}
                scores[said.method].append({**score_set(said.captions, None, captioner.frequencies), **naming})
                firsts[said.method].append((said.confidence or 0.0, named[0]))
            advance(1)
    return [
        {"method": str(method), **summarise(photos), "misses_doubted": misses_doubted(firsts[method])}
        for method, photos in scores.items()
    ]


def names_subject(caption: Words, words: frozenset[str]) -> bool:
    return any(singular(part) in words for word in caption for part in (word, *word.split("-")))


def misses_doubted(firsts: Sequence[tuple[float, bool]]) -> float | None:
    """Of each first caption's confidence, and whether it names the subject."""
    missed = [not named for _, named in sorted(firsts, key=lambda first: first[0])]
    return 100 * sum(missed[: round(len(missed) / 3)]) / sum(missed) if any(missed) else None
