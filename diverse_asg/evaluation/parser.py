"""The caption parser against FACTUAL's scene graphs, which people wrote."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from statistics import fmean

from diverse_asg.data.parser import CaptionParser
from diverse_asg.data.records import ParsedCaption
from diverse_asg.errors import InputError
from diverse_asg.io.files import read_text
from diverse_asg.metrics.semantic import Tuples, tuple_f_score

NUMERALS = {word: str(n) for n, word in enumerate("one two three four five six seven eight nine ten".split(), 1)}


def tuples_of(caption: ParsedCaption) -> Tuples:
    """With nouns as they are written and verbs as lemmas, which is FACTUAL's convention."""
    names = [" ".join(caption.words[at] for at in entry.noun) for entry in caption.objects]
    tuples: Tuples = {(name,) for name in names}
    for name, entry in zip(names, caption.objects, strict=True):
        tuples |= {(name, NUMERALS.get(caption.words[at], caption.words[at])) for at in entry.attributes}
    return tuples | {(names[link.subject], link.name, names[link.object]) for link in caption.relations}


def evaluate_parser(path: Path) -> dict[str, float]:
    reader = csv.DictReader(io.StringIO(read_text(path)), skipinitialspace=True, restval="")
    if not {"caption", "scene_graph"} <= set(reader.fieldnames or ()):
        raise InputError(
            f"{path}: needs FACTUAL's comma-separated columns `caption` and `scene_graph` in its first line"
        )
    rows = [row for row in reader if row["caption"].strip()]
    if not rows:
        raise InputError(f"{path}: holds no caption")
    found = [tuples_of(caption) for caption in CaptionParser().parse(row["caption"] for row in rows)]
    pairs = list(zip(found, (_read_graph(row["scene_graph"]) for row in rows), strict=True))
    return {
        "captions": len(pairs),
        "tuple_f": 100 * fmean(tuple_f_score(*pair) for pair in pairs),
        "exact_match": 100 * fmean(ours == theirs for ours, theirs in pairs),
    }


def _read_graph(text: str) -> Tuples:
    tuples: Tuples = set()
    for fact in re.findall(r"\(([^()]*)\)", text.lower()):
        subject, *rest = (" ".join(re.sub(r":\d+$", "", part.strip()).split()) for part in fact.split(","))
        tuples.add((subject,))
        if len(rest) == 1 or rest[:1] == ["is"]:
            tuples.add((subject, rest[-1]))
        elif rest:
            tuples |= {(rest[-1],), (subject, " ".join(rest[:-1]), rest[-1])}
    return tuples
