"""The diversity protocol: the photo alone goes in, and n captions are scored against all its references."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from diverse_asg.captioner import Captioner
from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.evaluation.caption_sets import VARIANTS, score_set
from diverse_asg.evaluation.methods import Comparison, Method, Said
from diverse_asg.evaluation.summary import Scores, summarise
from diverse_asg.io.console import progress
from diverse_asg.metrics.chair import ClassNames, chair
from diverse_asg.metrics.cider import Frequencies, cider_d

PEOPLE = Method("people")


def evaluate_diversity(
    captioner: Captioner,
    store: Store,
    split: str,
    comparison: Comparison,
    names: ClassNames | None,
    limit: int | None,
) -> dict[str, Any]:
    """Rows by source, and apart for its photos that are labelled and hold no person. CHAIR needs `names`."""
    sources = store.photos(split, limit)
    training = {" ".join(caption.words) for record in store.records("train") for caption in record.captions}
    groups: dict[str, dict[Method, list[Scores]]] = defaultdict(lambda: defaultdict(list))
    with progress("evaluating", sum(map(len, sources.values())), "photos") as advance:
        for source, records in sources.items():
            frequencies = Frequencies.count([caption.words for caption in record.captions] for record in records)
            labels = {instance.category for record in records for instance in record.instances}
            classes = names.including(labels) if names and labels else None
            outcomes = comparison.run_all(captioner, (str(record.image) for record in records))
            for record, outcome in zip(records, outcomes, strict=True):
                nobody = "person" in labels and all(instance.category != "person" for instance in record.instances)
                scored = {said.method: _score(said, record, frequencies, training, classes) for said in outcome}
                for group in (source, f"{source}, no person") if nobody else (source,):
                    for method, scores in (scored | {PEOPLE: _score_people(record, frequencies)}).items():
                        groups[group][method].append(scores)
                advance(1)
    settings = {"split": split, "n": comparison.options.n, "seed": comparison.options.seed, "variants": VARIANTS}
    return {"version": 1, **settings, "sources": {name: _rows(methods) for name, methods in groups.items()}}


def _score(
    said: Said, record: Record, frequencies: Frequencies, training: set[str], classes: ClassNames | None
) -> Scores:
    references = [caption.words for caption in record.captions]
    scores = {**score_set(said.captions, references, frequencies, training), "with_relation": said.with_relation}
    if classes:
        scores |= chair(said.captions, references, (instance.category for instance in record.instances), classes)
    return scores


def _score_people(record: Record, frequencies: Frequencies) -> Scores:
    """Each of people's captions is scored against the others."""
    captions = [caption.words for caption in record.captions]
    others = [captions[:at] + captions[at + 1 :] for at in range(len(captions))] if len(captions) > 1 else []
    cider = [100 * cider_d([words], rest, frequencies)[0] for words, rest in zip(captions, others, strict=False)]
    return {**score_set(captions, None, frequencies), "cider_mean5": (sum(cider[:5]), len(cider[:5]))}


def _rows(methods: dict[Method, list[Scores]]) -> list[dict[str, Any]]:
    rows = {method: {"method": str(method), **vars(method), **summarise(scores)} for method, scores in methods.items()}
    rivals = [row for method, row in rows.items() if not method.uses_graphs and method.diversity is not None]
    for method, row in rows.items():
        if method.uses_graphs and (rival := best_rival(rivals, row["self_cider"])) and rival["cider_mean5"]:
            row |= {"rival": rival, "lead": row["cider_mean5"] / rival["cider_mean5"]}
    return list(rows.values())


def best_rival(rivals: Sequence[dict[str, Any]], self_cider: float | None) -> dict[str, Any] | None:
    """The best `cider_mean5` that word sampling with selection reaches at this Self-CIDEr or above.

    Between two settings it interpolates, which is what using each on a share of the photos would score.
    """
    if self_cider is None:
        return None
    ordered = sorted((row for row in rivals if row["self_cider"] is not None), key=lambda row: row["self_cider"])
    mixes = [(row, row, 1.0) for row in ordered if row["self_cider"] >= self_cider]
    for low, high in combinations(ordered, 2):
        if low["self_cider"] < self_cider < high["self_cider"]:
            mixes.append((low, high, (self_cider - low["self_cider"]) / (high["self_cider"] - low["self_cider"])))
    points = [
        {key: low[key] + share * (high[key] - low[key]) for key in ("cider_mean5", "chair_s") if key in low}
        | {"between": [low["method"], high["method"]]}
        for low, high, share in mixes
    ]
    return max(points, key=lambda point: point["cider_mean5"], default=None)
