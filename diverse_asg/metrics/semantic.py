"""Scores of meaning: tuple F, G, NW, METEOR and SPICE, and the AUC of a confidence in what is true."""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from diverse_asg.errors import InputError, require
from diverse_asg.metrics.ngrams import Words

Tuples = set[tuple[str, ...]]  # (object,), (object, attribute) and (subject, relation, object)
GAP = -1.0
LAST_JAVA_FOR_SPICE = 15


def tuple_f_score(found: Tuples, wanted: Tuples) -> float:
    """SPICE's formula with exact matching and no synonyms, so not SPICE."""
    return 2 * len(found & wanted) / (len(found) + len(wanted)) if found or wanted else 1.0


def graph_structure(found: Tuples, wanted: Tuples) -> dict[str, int]:
    """G, Go, Ga and Gr of one caption: the absolute difference in the count of all tuples, and of each kind."""
    sizes = Counter(map(len, found))
    sizes.subtract(map(len, wanted))
    return {"g": abs(sizes.total()), "g_o": abs(sizes[1]), "g_a": abs(sizes[2]), "g_r": abs(sizes[3])}


def needleman_wunsch(first: Sequence[str], second: Sequence[str], likeness: Callable[[str, str], float]) -> float:
    """NW, of two captions' nouns. A match scores their `likeness`, a gap -1; over the longer length."""
    row = [GAP * at for at in range(len(second) + 1)]
    for noun in first:
        above, row = row, [row[0] + GAP]
        for at, other in enumerate(second):
            row.append(max(above[at] + likeness(noun, other), above[at + 1] + GAP, row[at] + GAP))
    return row[-1] / max(len(first), len(second)) if first or second else 1.0


def meteor(captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    _java_version()
    return _run_java("meteor", captions, references)


def spice(captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    """pycocoevalcap downloads Stanford CoreNLP the first time."""
    if (version := _java_version()) > LAST_JAVA_FOR_SPICE:
        raise InputError(f"it needs Java {LAST_JAVA_FOR_SPICE} or older, and this is Java {version}")
    return _run_java("spice", captions, references)


def _run_java(name: str, captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    """Words never hold the newline or `|||` that would hang METEOR."""
    scorer = getattr(require(f"pycocoevalcap.{name}.{name}", extra="java-metrics"), name.title())
    wanted = {index: [" ".join(words) for words in others] for index, others in enumerate(references)}
    said = {index: [" ".join(words)] for index, words in enumerate(captions)}
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return float(scorer().compute_score(wanted, said)[0])
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"pycocoevalcap failed: {error}") from None


def _java_version() -> int:
    if shutil.which("java") is None:
        raise InputError("it needs Java, which is not on PATH")
    output = subprocess.run(["java", "-version"], capture_output=True, text=True, check=False).stderr
    if match := re.search(r'version "(?:1\.)?(\d+)', output):
        return int(match[1])
    raise InputError("it needs Java, which does not start")


def auc(scores: ArrayLike, truths: ArrayLike) -> float:
    """The chance that a true case scores above a false one; a tie counts half."""
    values, is_true = np.asarray(scores), np.asarray(truths, bool)
    false = np.sort(values[~is_true])
    below = sum(np.searchsorted(false, values[is_true], side).sum() for side in ("left", "right"))
    return float(below / (2 * is_true.sum() * len(false)))
