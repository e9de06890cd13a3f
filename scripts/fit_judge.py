"""Fits the judge of a model folder: python scripts/fit_judge.py DATA WORK [--model DIR] [--output judge.json]

DATA holds the pictures and `truth.jsonl`, as the model card describes. `labels/judged.jsonl` lists the pictures to
use, with model-judged captions and region names for each. Truth is fitted on its train pictures and reported on its
val pictures. Appeal is a choice of taste, and is fitted on the COCO photos among the latter.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import draw_text
import numpy as np
import torch
from judge_evidence import EvidenceCache
from numpy.typing import NDArray
from torch.nn import functional as F

from diverse_asg import Captioner
from diverse_asg.data.readers import coco
from diverse_asg.io.console import progress
from diverse_asg.io.files import read_lines, write_text
from diverse_asg.metrics.auc import auc
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.options import FAST, SHIPPED_MODEL
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.pipeline.judge_weights import FILE, Fit, JudgeWeights, Linear
from diverse_asg.runtime.device import tune_process
from diverse_asg.text import tokenize

JUDGED = Path(__file__).parents[1] / "labels" / "judged.jsonl"
WORD_CARDS = ("Tiger", "BANANA", "Guitar", "Happy Rabbit", "Castle")
PLAIN = ["likelihood", "weakest_word", "length", "numbers", "colours", "weakest_noun"]
VERIFIED = ["likelihood", "weakest_word", "length", "numbers", "answer", "presence", "echo", "state"]
REGIONS = ["presence", "detection", "echo"]
APPEAL = ["consensus", "agreement", "shared_words", "likelihood", "fluency", "odd_length", "subject", "weakest_noun"]
# On squared weights, for columns with a deviation of 1. The state is wide, and the columns of appeal are much alike.
PENALTY, STATE_PENALTY, APPEAL_PENALTY = 1.0, 2000.0, 200.0
Tables = dict[str, dict[str, Evidence]]  # by photo, and then as `EvidenceCache.gather` gives them


@dataclass
class Labels:
    split: str
    sentences: dict[str, bool]
    regions: dict[str, bool]


def read_labels(data: Path, judged: Path) -> dict[str, Labels]:
    """By photo. The public sentences about these photos are added, but for e-SNLI-VE's, which are too noisy."""

    def truths(row: dict[str, Any], suffix: str = "") -> dict[str, bool]:
        return dict.fromkeys(row.get(f"true{suffix}", ()), True) | dict.fromkeys(row.get(f"false{suffix}", ()), False)

    rows = map(json.loads, read_lines(judged))
    labels = {row["photo"]: Labels(row["split"], truths(row), truths(row, "_regions")) for row in rows}
    for row in map(json.loads, read_lines(data / "truth.jsonl")):
        if row["photo"] in labels and row["source"] != "e-snli-ve":
            labels[row["photo"]].sentences |= truths(row)
    return labels


def draw_word_cards(data: Path, photos: Iterable[str]) -> None:
    """The pictures under `words/` are ours, and are drawn into `data` if it lacks them."""
    for seed, text in enumerate(WORD_CARDS):
        if (photo := f"words/{text}.png") in photos and not (data / photo).exists():
            (data / "words").mkdir(exist_ok=True)
            draw_text.word_card(text, Random(seed))[0].save(data / photo)


def gather(captioner: Captioner, data: Path, work: Path, labels: dict[str, Labels]) -> Tables:
    cache, tables = EvidenceCache(captioner, data, work), Tables()
    with progress("gathering evidence", len(labels), "photos") as advance:
        found = captioner.lanes.map(lambda photo: cache.gather(photo, list(labels[photo].sentences), True), labels)
        for photo, own in zip(labels, found, strict=True):
            tables[photo] = own
            advance(1)
    return tables


def labelled(tables: Tables, labels: dict[str, Labels], split: str, kinds: Sequence[str]) -> Evidence:
    """The evidence of all that has a label, which is under `truth`. `kinds` says whether regions or sentences."""
    rows, of_regions = defaultdict(list), kinds == REGIONS
    for photo in (photo for photo in tables if labels[photo].split == split):
        truths = labels[photo].regions if of_regions else labels[photo].sentences
        for table in (table for name, table in tables[photo].items() if (name == "regions") == of_regions):
            for at, text in enumerate(table["texts"].tolist()):
                for kind in (*kinds, "truth") if text in truths else ():
                    rows[kind].append(truths[text] if kind == "truth" else table[kind][at])
    return {kind: np.array(values, float) for kind, values in rows.items()}


def regression(evidence: Evidence, kinds: Sequence[str], wanted: NDArray[np.float64], logistic: bool) -> Linear:
    columns = [evidence[kind].reshape(len(wanted), -1) for kind in kinds]
    widths, x, y = [own.shape[1] for own in columns], torch.from_numpy(np.hstack(columns)), torch.from_numpy(wanted)
    mean, deviation = x.mean(0), x.std(0).clamp_min(1e-6)
    penalty = PENALTY if logistic else APPEAL_PENALTY
    penalties = torch.tensor(
        [STATE_PENALTY if width > 1 else penalty for width in widths for _ in range(width)]
    ).double()
    x, weights = (x - mean) / deviation, torch.zeros(x.shape[1] + 1, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        error = F.binary_cross_entropy_with_logits if logistic else F.mse_loss
        total = error(x @ weights[1:] + weights[0], y, reduction="sum") + penalties @ weights[1:] ** 2 / 2
        total.backward()
        return total

    optimizer.step(loss)
    bias, plain = weights.detach()[0], weights.detach()[1:] / deviation
    parts = ([float(f"{value:.4g}") for value in part.tolist()] for part in plain.split(widths))
    named = {kind: part if len(part) > 1 else part[0] for kind, part in zip(kinds, parts, strict=True)}
    return Linear(bias=round(float(bias - plain @ mean), 4), weights=named)


def fit_truth(title: str, tables: Tables, labels: dict[str, Labels], kinds: Sequence[str]) -> Linear:
    train, val = (labelled(tables, labels, split, kinds) for split in ("train", "val"))
    weights = regression(train, kinds, train["truth"], logistic=True)
    score = auc(weights(val), val["truth"] > 0)
    print(f"{title}: fitted on {len(train['truth'])}; AUC {score:.3f} on {len(val['truth'])} of val")
    return weights


def fit_appeal(tables: Tables, references: dict[str, list[list[str]]]) -> Linear:
    """Only differences within a photo matter, so each photo's means are taken off."""
    frequencies, rows = Frequencies.count(references.values()), defaultdict(list)
    for photo in references.keys() & tables.keys():
        pool = tables[photo]["pool"]
        scores = cider_d(list(map(tokenize, pool["texts"].tolist())), references[photo], frequencies)
        for kind, values in ({kind: pool[kind] for kind in APPEAL} | {"cider": scores}).items():
            rows[kind].append(values - values.mean())
    evidence = {kind: np.concatenate(values) for kind, values in rows.items()}
    return regression(evidence, APPEAL, evidence["cider"], logistic=False).model_copy(update={"bias": 0.0})


def coco_references(data: Path, splits: Iterable[str]) -> dict[str, list[list[str]]]:
    return {
        Path(str(sample.image)).relative_to(data).as_posix(): [tokenize(one.text) for one in sample.annotations]
        for sample in coco.read(data / "coco")
        if sample.split in splits
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", type=Path, help="a folder with an adapter; by default the shipped one")
    parser.add_argument("--fast-model", default=FAST)
    parser.add_argument("--judged", type=Path, default=JUDGED)
    parser.add_argument("--output", type=Path, help=f"by default {FILE} in the model's folder")
    arguments = parser.parse_args()
    tune_process()
    data, work = arguments.data, arguments.work
    labels, references = read_labels(data, arguments.judged), coco_references(data, ["val"])
    draw_word_cards(data, labels)
    fast = gather(Captioner.load(arguments.fast_model, cache=work / "towers"), data, work, labels)
    captioner = Captioner.load(arguments.model, cache=work / "towers")
    tables, decoder = gather(captioner, data, work, labels), vars(captioner.decoder)
    appeal, regions = fit_appeal(tables, references), fit_truth("regions", tables, labels, REGIONS)
    verified = Fit(truth=fit_truth("with answers", tables, labels, VERIFIED), appeal=appeal, regions=regions)
    weights = JudgeWeights(
        verified={decoder["revision"]: verified},
        lm=Fit(truth=fit_truth("without answers", tables, labels, PLAIN), appeal=appeal),
        lstm=Fit(truth=fit_truth("the LSTM", fast, labels, PLAIN), appeal=fit_appeal(fast, references)),
    )
    output = arguments.output or (arguments.model or SHIPPED_MODEL) / FILE
    write_text(output, weights.model_dump_json(exclude_none=True) + "\n")


if __name__ == "__main__":
    main()
