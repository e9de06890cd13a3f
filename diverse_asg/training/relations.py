"""`train relations`. Each photo gives two sets of boxes: those that people drew and named, and the detector's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.errors import InputError
from diverse_asg.graph import start_index
from diverse_asg.pipeline.full_graph import save_classifier, to_boxes
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.training.loop import Trainer
from diverse_asg.training.recipe import RelationsRecipe
from diverse_asg.training.run_folder import open_run
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.scene import RegionTable
from relclassifier import (
    MAX_ATTRIBUTES,
    Boxes,
    ClassifierConfig,
    RelationClassifier,
    Targets,
    average_precision,
    classifier_loss,
)

MAX_BOXES = 14
MAX_REPEATS = 3


@dataclass(frozen=True)
class BoxSet:
    rows: list[int]  # in the store
    proposed: bool
    links: Array
    start: Array
    attributes: Array


def box_set(record: Record, proposed: bool) -> BoxSet | None:
    """Between named boxes a link is 1 if any caption has it. Between proposals it is the share of captions that do."""
    named = sorted({entry.rows[0] for caption in record.captions for entry in caption.objects if entry.drawn})
    rows = (list(range(record.proposal_count)) if proposed else named)[:MAX_BOXES]
    if len(rows) < 2:
        return None
    position = {row: index for index, row in enumerate(rows)}
    links, start, attributes = (np.zeros((MAX_BOXES, size), np.float32) for size in (MAX_BOXES, 1, MAX_ATTRIBUTES + 1))
    share = 1 / len(record.captions)
    for caption in record.captions:
        places = [position.get(entry.rows[proposed]) if proposed or entry.drawn else None for entry in caption.objects]
        for a, b in {(places[subject], places[target]) for subject, target in caption.links}:
            if a is not None and b is not None and a != b:
                links[a, b] = links[a, b] + share if proposed else 1
        for place, entry in zip(places, caption.objects, strict=True):
            if place is not None:
                attributes[place, min(len(entry.attributes), MAX_ATTRIBUTES)] += share
        if places and (first := places[start_index(len(places), caption.links)]) is not None:
            start[first] += share
    return BoxSet([record.first_row + row for row in rows], proposed, links.clip(0, 1), start[:, 0], attributes)


def collate(sets: Sequence[BoxSet], regions: RegionTable) -> tuple[Boxes, Targets]:
    rows = np.array([[*entry.rows, *[-1] * MAX_BOXES][:MAX_BOXES] for entry in sets])
    boxes = to_boxes(np.take(regions, rows), rows >= 0, np.array([entry.proposed for entry in sets]))
    return boxes, Targets(*(torch.from_numpy(np.stack([getattr(e, name) for e in sets])) for name in Targets._fields))


def train_relations(store: Store, recipe: RelationsRecipe, folder: Path, runtime: Runtime) -> float:
    """Returns the best validation loss, in nats a set of boxes."""
    run = open_run("relations", store, recipe, folder, runtime)
    task = RelationsTask(store, recipe, folder, runtime)
    return Trainer(task, recipe.train, runtime).fit(run, {"val_ap": task.average_precision})


class RelationsTask:
    def __init__(self, store: Store, recipe: RelationsRecipe, folder: Path, runtime: Runtime) -> None:
        self.store, self.folder, self.device = store, folder, runtime.device
        self.train, self.val = _box_sets(store.records("train")), _box_sets(store.records("val"))
        # After `prepare --detect` few photos have the detector's proposals, which are all that captioning meets.
        detected = [entry for entry in self.train if entry.proposed and store.regions["label_scores"][entry.rows].any()]
        self.train += detected * min(MAX_REPEATS, (len(self.train) - 2 * len(detected)) // max(1, 3 * len(detected)))
        if not self.train or not self.val:
            raise InputError("the store needs photos with two or more boxes in both its train and its val split")
        torch.manual_seed(recipe.train.seed)
        sizes = store.regions["feature"].shape[1], len(store.lexicon.nouns)
        self.model = RelationClassifier(ClassifierConfig(*sizes, **recipe.model.model_dump()))

    def batches(self, steps: range, size: int, random: Generator, world: World) -> Iterator[tuple[Tensor, ...]]:
        for indices in np.resize(random.permutation(len(self.train)), (len(steps), size)):
            boxes, targets = collate([self.train[at] for at in indices[world.rank :: world.size]], self.store.regions)
            yield *boxes, *targets

    def loss(self, model: nn.Module, *batch: Tensor) -> Tensor:
        boxes, targets = Boxes(*batch[: len(Boxes._fields)]), Targets(*batch[len(Boxes._fields) :])
        return classifier_loss(model(boxes), targets, boxes.pairs)

    def validate(self, model: RelationClassifier) -> float:
        total = 0.0
        for first in range(0, len(self.val), 256):
            boxes, targets = collate(self.val[first : first + 256], self.store.regions)
            total += len(boxes.box) * float(self.loss(model, *(t.to(self.device) for t in (*boxes, *targets))))
        return total / len(self.val)

    def average_precision(self, model: RelationClassifier) -> float:
        """Over the validation pairs of both kinds of boxes."""
        scores, truths = [], []
        for first in range(0, len(self.val), 256):
            boxes, targets = collate(self.val[first : first + 256], self.store.regions)
            scores.append(model(Boxes(*(t.to(self.device) for t in boxes))).links.cpu()[boxes.pairs])
            truths.append(targets.links[boxes.pairs] > 0)
        return average_precision(torch.cat(scores), torch.cat(truths))

    def save(self, model: RelationClassifier) -> None:
        save_classifier(model, self.store.lexicon, self.folder)


def _box_sets(records: Iterable[Record]) -> list[BoxSet]:
    return [found for record in records if record.image for kind in (False, True) if (found := box_set(record, kind))]
