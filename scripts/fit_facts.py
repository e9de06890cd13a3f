"""Fits the judge of single facts, which paragraphs and tags use: python scripts/fit_facts.py DATA WORK

DATA holds the pictures, as the model card describes, and WORK keeps each one's evidence, so that a stopped run goes on.
`labels/judged-facts.jsonl` says which facts of a picture's candidates are `true` and `false`, and which nouns name the
`same` thing there (model-labelled). The weights are fitted on its train pictures and reported on its val pictures.
"""

import argparse
import io
import json
from collections import defaultdict
from collections.abc import Iterable
from functools import partial, reduce
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from fit_judge import LABELS, regression

from diverse_asg import Captioner
from diverse_asg.io.files import read_lines, write_bytes, write_text
from diverse_asg.metrics.semantic import auc
from diverse_asg.options import SHIPPED_MODEL, Options
from diverse_asg.pipeline.clauses import Clause
from diverse_asg.pipeline.content_selection import presence
from diverse_asg.pipeline.coreference import Coreference
from diverse_asg.pipeline.evidence import Evidence, extended
from diverse_asg.pipeline.fact_evidence import KINDS, FactEvidence, Presence
from diverse_asg.pipeline.judge_files import FACTS_FILE, FactWeights, Linear
from diverse_asg.runtime.device import tune_process

Row = dict[str, Any]


def labelled(facts: FactEvidence, ask: Presence, row: Row) -> Evidence:
    """Columns named `kind/evidence`, for what has a label. Only things that are there count for the other kinds."""
    truths, tables = dict.fromkeys(row["true"], True) | dict.fromkeys(row["false"], False), dict[str, Evidence]()
    first = {statement: holders[0][1] for statement, holders in facts.holders.items()}
    things = {one.text: first[one].mentions[0] for one in facts.statements("thing")}
    for kind in filter(facts.statements, KINDS):
        statements = facts.statements(kind)
        are_there = (
            kind == "thing" or all(truths.get(" ".join(m.noun)) for m in first[s].mentions) for s in statements
        )
        kept = [one.text in truths and is_there for one, is_there in zip(statements, are_there, strict=True)]
        table = facts.table(kind, ask) | {"truth": np.array([truths.get(one.text, 0) for one in statements], float)}
        tables[kind] = {name: column[kept] for name, column in table.items()}
    coreference = Coreference(facts.clauses, facts.scene, Linear())
    pairs = (
        coreference.evidence(things[one], things[other])
        | {"truth": np.array([any({one, other} <= {*group} for group in row["same"])], float)}
        for one, other in combinations(filter(truths.get, things), 2)
        if things[one].thing != things[other].thing
    )
    tables["coreference"] = reduce(extended, pairs, Evidence())
    return {f"{kind}/{name}": column for kind, table in tables.items() for name, column in table.items()}


def gather(captioner: Captioner, data: Path, work: Path, row: Row) -> Evidence:
    if not (path := work / "facts" / f"{row['photo']}.npz").exists():
        scene = captioner.see(data / row["photo"])
        candidates, pool = captioner.candidates(scene, Options(), for_facts=True)
        facts = FactEvidence([Clause.of(one, scene.names) for one in candidates], pool.evidence, scene)
        verifier = captioner.encode_image(scene).verifier
        assert verifier
        columns = labelled(facts, partial(presence, verifier, captioner.judge.taught), row)
        np.savez(file := io.BytesIO(), allow_pickle=False, **columns)
        write_bytes(path, file.getvalue())
    return dict(np.load(path))


def by_kind(photos: Iterable[Evidence]) -> dict[str, Evidence]:
    columns = defaultdict(list)
    for key, column in (item for photo in photos for item in photo.items()):
        columns[tuple(key.split("/"))].append(column)
    return {kind: {n: np.concatenate(own) for (k, n), own in columns.items() if k == kind} for kind, _ in columns}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--output", type=Path, default=SHIPPED_MODEL / FACTS_FILE)
    arguments = parser.parse_args()
    tune_process()
    captioner, weights = Captioner.load(cache=arguments.work / "towers"), dict[str, Linear]()
    rows = list(map(json.loads, read_lines(LABELS / "judged-facts.jsonl")))
    compute = partial(gather, captioner, arguments.data, arguments.work)
    train, val = (
        by_kind(captioner.scheduler.map(compute, [row for row in rows if row["split"] == split]))
        for split in ("train", "val")
    )
    for kind, table in train.items():
        weights[kind] = regression(table, [name for name in table if name != "truth"], table["truth"], logistic=True)
        truths = val[kind]["truth"] > 0
        score, before = auc(weights[kind](val[kind]), truths), auc(next(iter(val[kind].values())), truths)
        print(f"{kind}: fitted on {len(table['truth'])}; AUC {score:.3f} on {len(truths)} of val", end="")
        print(f", and {before:.3f} by `{next(iter(table))}` alone")
    write_text(arguments.output, FactWeights(**weights).model_dump_json() + "\n")


if __name__ == "__main__":
    main()
