"""The diversity protocol: the photo alone goes in, and n captions are scored against all its references."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, compress, islice
from pathlib import Path
from typing import Any

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.evaluation.caption_sets import grounded, score_set
from diverse_asg.evaluation.methods import CaptionSet, Experiment, Method, run_experiments
from diverse_asg.evaluation.summary import Scores, compare, summarise
from diverse_asg.io.files import write_json
from diverse_asg.metrics.chair import ClassNames, chair
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.metrics.diversity import Descriptions
from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import detokenize

PEOPLE = Method("people", model="references")
Row = dict[str, Any]
MAX_NAME = 80  # characters of a system's name in its file's


def evaluate_diversity(
    experiments: Sequence[Callable[[], Experiment]],
    store: Store,
    sources: Mapping[str, list[Record]],
    names: ClassNames | None,
    save_to: Path | None,
) -> dict[str, list[Row]]:
    """Rows by source, and apart for its photos that are labelled and hold no person. CHAIR needs `names`."""
    training = {" ".join(caption.words) for record in store.records("train") for caption in record.captions}
    images = [str(record.image) for records in sources.values() for record in records]
    remaining = {method: iter(sets) for method, sets in run_experiments(experiments, images).items()}
    groups = {}
    for source, records in sources.items():
        found = {method: list(islice(sets, len(records))) for method, sets in remaining.items()}
        if save_to:
            captions = {f"{method.model} {method}": [one.captions for one in sets] for method, sets in found.items()}
            save_captions(save_to, source, records, captions)
        references = [[caption.words for caption in record.captions] for record in records]
        frequencies, descriptions = Frequencies.count(references), Descriptions(references)
        labels = {instance.category for record in records for instance in record.instances}
        classes = names.including(labels) if names and labels else None
        scores = {
            method: [
                _score(*pair, frequencies, descriptions, training, classes) for pair in zip(sets, records, strict=True)
            ]
            for method, sets in found.items()
        }
        people = [_score_people(record, frequencies) for record in records]
        groups[source] = _rows(scores, people)
        nobody = [all(instance.category != "person" for instance in record.instances) for record in records]
        if "person" in labels and any(nobody):
            kept = {method: list(compress(photos, nobody)) for method, photos in scores.items()}
            groups[f"{source}, no person"] = _rows(kept, list(compress(people, nobody)))
    return groups


def _score(
    found: CaptionSet,
    record: Record,
    frequencies: Frequencies,
    descriptions: Descriptions,
    training: set[str],
    classes: ClassNames | None,
) -> Scores:
    references = [caption.words for caption in record.captions]
    scores = {**score_set(found.captions, references, frequencies, training), "with_relation": found.with_relation}
    scores |= descriptions.score(found.captions, references)
    if classes:
        scores["grounded"] = grounded(found.aligned, found.size, record.instances, record.size or found.size, classes)
        scores |= chair(found.captions, references, (instance.category for instance in record.instances), classes)
    return scores


def _score_people(record: Record, frequencies: Frequencies) -> Scores:
    """Each of people's captions is scored against the others."""
    captions = [caption.words for caption in record.captions]
    others = [captions[:at] + captions[at + 1 :] for at in range(len(captions))] if len(captions) > 1 else []
    cider = [100 * cider_d([words], rest, frequencies)[0] for words, rest in zip(captions, others, strict=False)]
    return {**score_set(captions, None, frequencies), "cider_mean5": (sum(cider[:5]), len(cider[:5]))}


def _rows(scores: Mapping[Method, list[Scores]], people: list[Scores]) -> list[Row]:
    """People get no difference from the first row: each of their captions has one reference fewer."""
    summaries = zip([*scores, PEOPLE], [*compare(list(scores.values())), summarise(people)], strict=True)
    rows = [{"method": str(method), **vars(method), **summary} for method, summary in summaries]
    with_graphs = [row for row in rows if row["uses_graphs"]]
    for row in with_graphs:
        other_models = {other["model"] for other in with_graphs} - {row["model"]}
        sampled = [r for r in rows if not (r["uses_graphs"] or r["diversity"] is None or r["model"] in other_models)]
        if (rival := best_word_sampling(sampled, row["self_cider"])) and rival["cider_mean5"]:
            row |= {"rival": rival, "lead": row["cider_mean5"] / rival["cider_mean5"]}
    return rows


def best_word_sampling(rows: Sequence[Row], self_cider: float | None) -> Row | None:
    """The best `cider_mean5` that word sampling with selection reaches at this Self-CIDEr or above.

    Between two settings it interpolates, which is what using each on a share of the photos would score.
    """
    if self_cider is None:
        return None
    ordered = sorted((row for row in rows if row["self_cider"] is not None), key=lambda row: row["self_cider"])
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


def save_captions(
    folder: Path, source: str, records: Sequence[Record], systems: Mapping[str, Sequence[Sequence[Words]]]
) -> None:
    """As COCO files, from which `score` gives the same figures. They are numbered, so that a shell keeps this order."""
    for number, (name, photos) in enumerate(systems.items(), 1):
        stem = re.sub(r"[^\w.]+", "-", name)[-MAX_NAME:].strip("-.")
        write_json(folder / source / f"{number:02}-{stem}.json", _annotations(records, photos))
    images = [{"id": record.id, "file_name": record.image} for record in records]
    references = _annotations(records, [[caption.words for caption in record.captions] for record in records])
    write_json(folder / f"{source}-references.json", {"images": images, "annotations": references})
    labels = [(record.id, instance.category) for record in records for instance in record.instances]
    if classes := sorted({name for _, name in labels}):
        categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
        annotations = [{"image_id": key, "category_id": classes.index(name)} for key, name in labels]
        content = {"images": images, "categories": categories, "annotations": annotations}
        write_json(folder / f"{source}-instances.json", content)


def _annotations(records: Sequence[Record], photos: Sequence[Sequence[Words]]) -> list[dict[str, str]]:
    pairs = zip(records, photos, strict=True)
    return [{"image_id": record.id, "caption": detokenize(words)} for record, captions in pairs for words in captions]
