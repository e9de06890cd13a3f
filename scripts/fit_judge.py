"""Fits the judge of a model folder: python scripts/fit_judge.py DATA WORK [--model DIR] [--output judge.json]

DATA holds the pictures and `truth.jsonl`, as the model card describes. `labels/judged.jsonl` lists the pictures to
use, with model-judged captions for each, and `labels/judged-regions.jsonl` does the same for the names of regions.
Truth is fitted on their train pictures and reported on their val pictures. Appeal is a choice of taste, and is fitted
on the COCO photos among the latter.

`labels/guessed.jsonl` has sentences in other styles, without which the judge doubts every long caption. Their pictures
are among the adapter's, so they serve only the fit that never asks the adapter.

`labels/judged-own.jsonl` judges the shipped decoder's own candidates, for the fit that also knows how each was said.
The judge's adapter learnt its train pictures, so that fit is made on its val pictures.
Another decoder says other sentences: `--unjudged FILE` lists those that lack a label.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import draw_text
import numpy as np
import torch
from judge_evidence import EvidenceCache, Tables
from numpy.typing import NDArray
from torch.nn import functional as F

from diverse_asg import Captioner
from diverse_asg.data.readers import read_coco
from diverse_asg.io.files import read_lines, write_text
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.metrics.semantic import auc
from diverse_asg.options import FAST, SHIPPED_MODEL
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.pipeline.judge_files import WEIGHTS_FILE, Fit, JudgeWeights, Linear
from diverse_asg.runtime.device import tune_process
from diverse_asg.text import tokenize
from diverse_asg.vision.boxes import Box, area, as_boxes, to_fractions, union

LABELS = Path(__file__).parents[1] / "labels"
GUESSED_PHOTOS, GUESSED_GRID = 200, 6  # nearly all of them are smaller than the 384 pixels that this grid gives
WORD_CARDS = ("Tiger", "BANANA", "Guitar", "Happy Rabbit", "Castle")
PLAIN = ["likelihood", "weakest_word", "length", "numbers", "colours", "weakest_noun"]
VERIFIED = ["length", "numbers", "answer", "echo", "state"]
REGIONS = ["state", "detection", "echo"]
OWN = "steered modifier_likelihood noun_likelihood relation_likelihood weakest_colour not_black_and_white".split()
NAMING = ["detector", "crop", "picture", "commonness", "person", "part"]
SHARED_APPEAL = ["agreement", "consensus", "shared_words", "fluency", "odd_length", "subject", "weakest_noun"]
CIDER_EVIDENCE, LSTM_CIDER_EVIDENCE = [*SHARED_APPEAL, "close"], [*SHARED_APPEAL, "likelihood"]
NAMED_PHOTOS, NAMED_BOXES, MIN_NAMED_AREA = {"train": 30, "val": 16}, 4, 0.004  # of COCO; boxes of each; their share
# On squared weights, for columns with a deviation of 1. The state is wide, and the columns for CIDEr are much alike.
PENALTY, STATE_PENALTY, APPEAL_PENALTY = 1.0, 1500.0, 200.0
PLAIN_STRIDE = 3  # a fit of six weights needs only every third sentence


@dataclass
class Labels:
    split: str
    sentences: dict[str, bool]  # or the names of regions


def read_labels(data: Path, judged: Path) -> dict[str, Labels]:
    """By photo. The public sentences about these photos are added, but for e-SNLI-VE's, which are too noisy."""

    def truths(row: dict[str, Any]) -> dict[str, bool]:
        return dict.fromkeys(row.get("true", ()), True) | dict.fromkeys(row.get("false", ()), False)

    rows = map(json.loads, read_lines(judged))
    labels = {row["photo"]: Labels(row["split"], truths(row)) for row in rows}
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


def labelled(tables: Tables, labels: dict[str, Labels], split: str, kinds: Sequence[str]) -> Evidence:
    """The evidence of all that has a label, which is under `truth`."""
    rows = defaultdict(list)
    for photo, table in ((photo, table) for photo, table in tables.items() if labels[photo].split == split):
        truths = labels[photo].sentences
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


def fit_cider(pools: Tables, references: dict[str, list[list[str]]], kinds: Sequence[str]) -> Linear:
    """Only differences within a photo matter, so each photo's means are taken off."""
    frequencies, rows = Frequencies.count(references.values()), defaultdict(list)
    for photo, pool in pools.items():
        scores = cider_d(list(map(tokenize, pool["texts"].tolist())), references[photo], frequencies)
        for kind, values in ({kind: pool[kind] for kind in kinds} | {"cider": scores}).items():
            rows[kind].append(values - values.mean())
    evidence = {kind: np.concatenate(values) for kind, values in rows.items()}
    return regression(evidence, kinds, evidence["cider"], logistic=False).model_copy(update={"bias": 0.0})


def labelled_boxes(data: Path) -> dict[str, dict[str, dict[Box, str]]]:
    """By split and photo, the class of a few boxes in fractions: the largest of each class."""
    found = {split: dict[str, dict[Box, str]]() for split in NAMED_PHOTOS}
    for sample in read_coco(data / "coco"):
        boxes = [(union(to_fractions(one.box, *sample.size)), one.category) for one in sample.instances if sample.size]
        sized = sorted((float(area(as_boxes(box))[0]), box, name) for box, name in boxes)
        largest = {name: box for size, box, name in sized if size >= MIN_NAMED_AREA}
        if len(largest) > 1 and len(found.get(sample.split, ())) < NAMED_PHOTOS.get(sample.split, 0):
            own = {box: name for name, box in islice(largest.items(), NAMED_BOXES)}
            found[sample.split][Path(str(sample.image)).relative_to(data).as_posix()] = own
    return found


def fit_naming(cache: EvidenceCache, classes: ClassNames, kinds: Sequence[str]) -> Linear:
    """A softmax over the names that are tried for a box. Any synonym of its class is right."""
    cases = defaultdict[str, list[tuple[torch.Tensor, torch.Tensor]]](list)
    for split, photos in labelled_boxes(cache.data).items():
        for photo, table in cache.naming({photo: list(own) for photo, own in photos.items()}).items():
            for at, name in enumerate(photos[photo].values()):
                rows, known = table["box"] == at, classes.including([name])
                right = [known.of(text) == known.words[name] for text in table["texts"][rows].tolist()]
                cases[split].append(
                    (torch.tensor(np.stack([table[kind][rows] for kind in kinds], 1)), torch.tensor(right))
                )
    weights = torch.zeros(len(kinds), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        chances = ((x @ weights).log_softmax(0)[right].logsumexp(0) for x, right in cases["train"] if right.any())
        (total := PENALTY * weights @ weights - sum(chances)).backward()
        return total

    optimizer.step(loss)
    share, before = (
        fmean(bool(right[(x @ own).argmax()]) for x, right in cases["val"])
        for own in (weights, torch.eye(len(kinds))[0].double())
    )
    print(f"naming: {share:.0%} of {len(cases['val'])} boxes of val are right, and {before:.0%} by the detector alone")
    return Linear(weights={kind: float(f"{value:.4g}") for kind, value in zip(kinds, weights.tolist(), strict=True)})


def fit_own(cache: EvidenceCache, labels: dict[str, Labels], unjudged: Path | None) -> Linear:
    pools = cache.pools(photo for photo in labels if labels[photo].split == "val")
    if unjudged:
        new = {
            photo: sorted(set(pool["texts"].tolist()) - labels[photo].sentences.keys()) for photo, pool in pools.items()
        }
        write_text(
            unjudged, "".join(json.dumps({"photo": p, "sentences": own}) + "\n" for p, own in new.items() if own)
        )
    kinds = [*OWN, "adapter" if "adapter" in next(iter(pools.values())) else "verified"]
    evidence = labelled(pools, labels, "val", kinds)
    weights = regression(evidence, kinds, evidence["truth"], logistic=True)
    score = auc(weights(evidence), evidence["truth"] > 0)
    print(f"our own captions: AUC {score:.3f} on the {len(evidence['truth'])} of val that it was fitted on")
    return weights


def fit_others(fast: EvidenceCache, cache: EvidenceCache, arguments: argparse.Namespace) -> JudgeWeights:
    """All that judges anyone's captions, and the fast model's."""
    data = cache.data
    labels, references = read_labels(data, arguments.labels / "judged.jsonl"), coco_references(data, ["val"])
    guessed = dict(islice(read_labels(data, arguments.labels / "guessed.jsonl").items(), arguments.guessed_photos))
    draw_word_cards(data, labels)
    sentences = {photo: sorted(own.sentences) for photo, own in labels.items()}
    some = {photo: own[::PLAIN_STRIDE] for photo, own in sentences.items()}
    predicted_cider = fit_cider(
        fast.pools(photo for photo in labels if photo in references), references, LSTM_CIDER_EVIDENCE
    )
    lstm = Fit(truth=fit_truth("the LSTM", fast.plain(sentences), labels, PLAIN), predicted_cider=predicted_cider)
    others = cache.verified({photo: sorted(own.sentences) for photo, own in guessed.items()}, GUESSED_GRID)
    truth = fit_truth("with answers", others | cache.verified(sentences), guessed | labels, VERIFIED)
    named = read_labels(data, arguments.labels / "judged-regions.jsonl")
    regions = fit_truth("regions", cache.regions(named), named, REGIONS)
    lm = Fit(truth=fit_truth("without answers", cache.plain(some), labels, PLAIN), predicted_cider=Linear())
    return JudgeWeights(
        verified={cache.of_base: Fit(truth=truth, predicted_cider=Linear(), regions=regions)}, lm=lm, lstm=lstm
    )


def coco_references(data: Path, splits: Iterable[str]) -> dict[str, list[list[str]]]:
    return {
        Path(str(sample.image)).relative_to(data).as_posix(): [tokenize(one.text) for one in sample.annotations]
        for sample in read_coco(data / "coco")
        if sample.split in splits
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", type=Path, help="a folder with an adapter; by default the shipped one")
    parser.add_argument("--fast-model", default=FAST)
    parser.add_argument("--labels", type=Path, default=LABELS)
    parser.add_argument("--guessed-photos", type=int, default=GUESSED_PHOTOS, help="more fit better, and take longer")
    parser.add_argument("--output", type=Path, help=f"by default {WEIGHTS_FILE} in the model's folder")
    parser.add_argument("--synonyms", type=Path, help="of COCO's classes, for the naming of drawn boxes")
    parser.add_argument("--unjudged", type=Path)
    parser.add_argument("--only-own", action="store_true", help="keep the fits that judge anyone's captions")
    arguments = parser.parse_args()
    tune_process()
    data, work, classes = arguments.data, arguments.work, ClassNames.load(arguments.synonyms)
    cache = EvidenceCache(Captioner.load(arguments.model, cache=work / "towers"), data, work)
    weights = cache.captioner.judge.weights
    if not arguments.only_own:
        weights = fit_others(
            EvidenceCache(Captioner.load(arguments.fast_model, cache=work / "towers"), data, work), cache, arguments
        )
        cache.captioner.judge.weights = weights

    labels, references = read_labels(data, arguments.labels / "judged-own.jsonl"), coco_references(data, ["val"])
    predicted_cider = fit_cider(
        cache.pools(photo for photo in labels if photo in references), references, CIDER_EVIDENCE
    )
    naming, plain_naming = (fit_naming(cache, classes, kinds) for kinds in ([*NAMING, "answer"], NAMING))
    own = {
        "predicted_cider": predicted_cider,
        "own_truth": fit_own(cache, labels, arguments.unjudged),
        "naming": naming,
    }
    weights = JudgeWeights(
        verified={cache.of_base: weights.verified[cache.of_base].model_copy(update=own)},
        lm=weights.lm.model_copy(update={"predicted_cider": predicted_cider, "naming": plain_naming}),
        lstm=weights.lstm.model_copy(update={"naming": plain_naming}),
    )
    output = arguments.output or (arguments.model or SHIPPED_MODEL) / WEIGHTS_FILE
    write_text(output, weights.model_dump_json(exclude_none=True, by_alias=True) + "\n")


if __name__ == "__main__":
    main()
