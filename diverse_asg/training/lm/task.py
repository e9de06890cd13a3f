"""`train captioner` for the language model. A photo and all its captions make one tree of tokens."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from random import Random

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.choice import ADAPTER
from diverse_asg.decoders.lm.adapter import Adapter
from diverse_asg.decoders.lm.base import LanguageModel
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.published import text_config
from diverse_asg.decoders.lm.tree import TokenTree, run_together
from diverse_asg.decoders.lm.weights import find_base, save_adapter
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.training.lm.lessons import Lesson, Teacher
from diverse_asg.training.lm.pictures import Pictures
from diverse_asg.training.loop import Trainer
from diverse_asg.training.recipe import AdapterRecipe
from diverse_asg.training.run_folder import open_run
from diverse_asg.vision.names import Names, Reading

TYPICAL_TOKENS = 70  # of a photo's captions; dividing by this and not by the step's own count weighs all tokens alike
VALIDATION_BATCH = 3


def train_adapter(
    store: Store, recipe: AdapterRecipe, folder: Path, runtime: Runtime, cache: Path | None = None
) -> float:
    """Returns the best validation loss, in nats a token."""
    task = AdapterTask(store, recipe, folder, runtime, cache, Names.load(folder, store.lexicon))
    run = open_run(ADAPTER, store, recipe, folder, runtime)
    task.model.bridge.load_state_dict(task.pictures.first_bridge(task.base, task.train[: recipe.data.bridge_photos]))
    return Trainer(task, recipe.train, runtime, capture=False).fit(run)


class AdapterTask:
    def __init__(
        self,
        store: Store,
        recipe: AdapterRecipe,
        folder: Path,
        runtime: Runtime,
        cache: Path | None,
        names: Names,
        val: str = "val",
    ) -> None:
        self.store, self.recipe, self.folder, self.base = store, recipe, folder, find_base(recipe.base)
        self.prompter, self.names = Prompter(self.base), names
        self.teacher = Teacher(self.prompter, self.names, recipe.data)
        self.pictures = Pictures(store, runtime, recipe.model.grid, cache)
        self.train, self.val = self._records("train"), self._records(val)[: recipe.data.validation_photos]
        config = text_config(self.base)
        if recipe.model.first_layer >= config["num_hidden_layers"]:
            raise InputError(f"model.first_layer must be below the base model's {config['num_hidden_layers']} layers")
        torch.manual_seed(recipe.train.seed)
        self.model = Adapter(recipe.model, config, store.regions["feature"].shape[1])
        self.language_model = LanguageModel(self.base, runtime, self.prompter.opening, self.prompter.spoken, 0)

    def _records(self, split: str) -> list[Record]:
        """The sources take turns, so that the first few stand for all."""
        records = []
        for record in (record for turn in zip_longest(*self.store.photos(split).values()) for record in turn if record):
            self.pictures.check(record)
            if captions := list(filter(self.teacher.can_teach, record.captions)):
                records.append(replace(record, captions=captions))
        if not records:
            raise InputError(f"the store's {split} split has no photo with a caption that the language model can say")
        return records

    def batches(self, steps: range, size: int, random: Generator, world: World) -> Iterator[tuple[Tensor, ...]]:
        """A batch is the photos' positions, and a seed for each. Epochs go on through one series of shuffles."""
        passes = -(-self.recipe.train.steps * size // len(self.train))
        shuffles = np.random.default_rng(self.recipe.train.seed)
        order = np.concatenate([shuffles.permutation(len(self.train)) for _ in range(passes)])
        for step in steps:
            photos = order[step * size : (step + 1) * size]
            batch = photos, random.integers(2**31, size=size)
            yield tuple(torch.from_numpy(column[world.rank :: world.size]) for column in batch)

    def loss(self, model: nn.Module, *batch: Tensor) -> Tensor:
        photos = [(self.train[at], seed) for at, seed in zip(*(column.tolist() for column in batch), strict=True)]
        words, pointer, _ = model(partial(self._losses, photos))
        return (words + self.recipe.loss.alignment * pointer) / (len(photos) * TYPICAL_TOKENS)

    def validate(self, model: Adapter) -> float:
        photos, total = ((record, seed) for seed, record in enumerate(self.val)), torch.zeros(3)
        while batch := list(islice(photos, VALIDATION_BATCH)):
            total += self._losses(batch, model).cpu()
        return float(total[0] / total[2])

    def save(self, model: Adapter) -> None:
        save_adapter(model, self.base, self.folder)

    def lessons(self, record: Record, seed: int) -> tuple[Reading, list[Lesson]]:
        reading, random = self.names.read(self.store.regions_of(record)["feature"][0]), Random(seed)
        captions = random.sample(record.captions, min(len(record.captions), self.recipe.data.captions_per_photo))
        return reading, [self.teacher.lesson(caption, reading, random) for caption in captions]

    def _losses(self, photos: list[tuple[Record, int]], adapter: Adapter) -> Tensor:
        """The sums of the words' and of the pointer's losses, and the number of tokens."""
        model, trees, waiting = self.language_model.adapted(adapter.changes()), list[TokenTree](), []
        for record, seed in photos:
            (reading, lessons), tree = self.lessons(record, seed), TokenTree(model)
            shown = self.prompter.show(tree, adapter.bridge(self.pictures(record)), reading)
            waiting += [(tree, shown, lesson) for lesson in lessons]
            trees.append(tree)
        run_together(trees, adapted=False)
        placed = []
        for tree, shown, lesson in waiting:
            prompt = tree.add(shown, lesson.prompt.tokens)
            placed.append((tree, lesson, prompt, tree.add(prompt[-1], lesson.tokens)))
        run_together(trees, adapted=True)

        before = torch.cat([tree.final[[prompt[-1], *caption]] for tree, _, prompt, caption in placed])
        ids = self.prompter.spoken_ids
        after = [at for _, lesson, _, _ in placed for at in (*map(ids.__getitem__, lesson.tokens), 0)]
        words = F.cross_entropy(model.head(before), torch.tensor(after, device=model.device), reduction="sum")
        pointer = words.new_zeros(())
        for tree, lesson, prompt, caption in placed:
            anchors = [prompt[at] for at in lesson.prompt.anchors]
            logits = adapter.point(tree.middle[caption], tree.middle[anchors], list(lesson.prompt.kinds)).float()
            pointer = pointer + F.cross_entropy(
                logits, torch.tensor(lesson.nodes, device=model.device), reduction="sum"
            )
        return torch.stack([words, pointer, words.new_tensor(len(after))])
