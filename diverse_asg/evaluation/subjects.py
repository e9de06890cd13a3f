"""Do captions name what a picture is of? It needs no references: a table gives the words that count for each."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from diverse_asg.data.records import SPLITS
from diverse_asg.errors import InputError
from diverse_asg.evaluation.caption_sets import score_set
from diverse_asg.evaluation.methods import Experiment, run_experiments
from diverse_asg.evaluation.summary import Scores, compare
from diverse_asg.io.files import read_text
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import BEST
from diverse_asg.metrics.ngrams import Words
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.text import singular, tokenize

VARIANTS = "Self-CIDEr (Luo's) has the shipped document frequencies; it and Div-n are of the first five captions"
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
        file, row_split, words = (dict(zip(header, row, strict=False)).get(name, "").strip() for name in COLUMNS)
        if row_split.lower() not in SPLITS or not tokenize(words) or any(row[len(header) :]):
            raise InputError(f"{table}: line {rows.line_num} must hold a file, one of {', '.join(SPLITS)}, and words")
        if row_split.lower() == split:
            if not (table.parent / file).is_file():
                raise InputError(f"{table}: line {rows.line_num}: no such file as {table.parent / file}")
            subjects.append((table.parent / file, frozenset(map(singular, tokenize(words)))))
    if not subjects:
        raise InputError(f"{table}: no picture is in the {split} split")
    return subjects


def evaluate_subjects(experiments: Sequence[Callable[[], Experiment]], subjects: Subjects) -> list[dict[str, Any]]:
    """Percentages. `misses_doubted` is the share of wrong first captions that are in the least confident third."""
    frequencies, rows, systems = Frequencies.load(SHIPPED_MODEL), [], []
    for method, sets in run_experiments(experiments, [str(path) for path, _ in subjects]).items():
        scores, firsts = list[Scores](), []
        for (_, words), found in zip(subjects, sets, strict=True):
            named = [names_subject(caption, words) for caption in found.captions[:BEST]]
            naming = {"named_first": 100 * named[0], "named_five": 100 * fmean(named)}
            scores.append({**score_set(found.captions, None, frequencies), **naming})
            firsts.append((found.confidence or 0.0, named[0]))
        rows.append({"model": method.model, "method": str(method), "misses_doubted": misses_doubted(firsts)})
        systems.append(scores)
    return [row | summary for row, summary in zip(rows, compare(systems), strict=True)]


def names_subject(caption: Words, words: frozenset[str]) -> bool:
    return any(singular(part) in words for word in caption for part in (word, *word.split("-")))


def misses_doubted(firsts: Sequence[tuple[float, bool]]) -> float | None:
    """`firsts` holds each first caption's confidence, and whether it names the subject."""
    missed = [not named for _, named in sorted(firsts, key=lambda first: first[0])]
    return 100 * sum(missed[: round(len(missed) / 3)]) / sum(missed) if any(missed) else None
