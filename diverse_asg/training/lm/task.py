"""`train captioner` for the language model. A photo and all its captions make one tree of tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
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
from diverse_asg.decoders.lm.box_tokens import BoxEmbedder
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.published import text_config
from diverse_asg.decoders.lm.tree import TokenTree, run_together
from diverse_asg.decoders.lm.weights import find_base, save_adapter
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.training.lm.examples import ExampleBuilder, TrainingExample, quoted_text, with_placeholder
from diverse_asg.training.lm.pictures import Pictures
from diverse_asg.training.loop import Trainer
from diverse_asg.training.recipe import AdapterRecipe
from diverse_asg.training.run_folder import open_run
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Names

TYPICAL_TOKENS = 70  # of a photo's captions; dividing by this and not by the step's own count weighs all tokens alike
VALIDATION_BATCH = 3


def train_adapter(
    store: Store, recipe: AdapterRecipe, folder: Path, runtime: Runtime, cache: Path | None = None
) -> float:
    """Returns the best validation loss, in nats a token."""
    task = AdapterTask(store, recipe, folder, runtime, cache, Names.load(folder, store.lexicon))
    run = open_run(ADAPTER, store, recipe, folder, runtime)
    return Trainer(task, recipe.train, runtime).fit(run)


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
        start: Adapter | None = None,
    ) -> None:
        self.store, self.recipe, self.folder, self.base = store, recipe, folder, find_base(recipe.base)
        config = text_config(self.base)
        if recipe.model.first_layer >= config["num_hidden_layers"]:
            raise InputError(f"model.first_layer must be below the base model's {config['num_hidden_layers']} layers")
        torch.manual_seed(recipe.train.seed)
        self.model, self.prompter, self.names = start or Adapter(recipe.model, config), Prompter(self.base), names
        self.builder = ExampleBuilder(self.prompter, self.names, recipe.data)
        if self.model.bridge is None:
            grid = min(recipe.data.grid or recipe.model.grid, recipe.model.grid)
            self.pictures, lowest = Pictures(store, self.base, runtime, grid, cache), recipe.model.first_layer
        else:
            self.pictures, lowest = Pictures(store, None, runtime, recipe.model.grid, cache), 0
        self.train, self.val = self._records("train"), self._records(val)[: recipe.data.validation_photos]
        self.language_model = LanguageModel(self.base, runtime, self.prompter.opening, self.prompter.spoken, lowest)
        self.box_embedder = BoxEmbedder(self.language_model, self.prompter)

    def _records(self, split: str) -> list[Record]:
        """The sources take turns, so that the first few stand for all."""
        records = []
        for record in (record for turn in zip_longest(*self.store.photos(split).values()) for record in turn if record):
            self.pictures.check(record)
            reads = self.model.bridge is None  # through a bridge, captioning finds no text to quote
            captions = list(map(with_placeholder, record.captions)) if reads else record.captions
            if captions := list(filter(self.builder.can_use, captions)):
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

    def examples(self, record: Record, seed: int) -> tuple[tuple[int, ...], list[TrainingExample]]:
        """The request that follows the picture, and what follows that."""
        regions, random, sees = self.store.regions_of(record), Random(seed), self.model.bridge is None
        overview, boxes = self.names.overview(regions["feature"][0]), list(map(tuple, regions["box"].tolist())) * sees
        captions = random.sample(record.captions, min(len(record.captions), self.recipe.data.captions_per_photo))
        examples = [self.builder.build(caption, record, boxes, overview, random) for caption in captions]
        return self.prompter.request(overview, quoted_text(record) if sees else None), examples

    def inputs(self, record: Record, adapter: Adapter) -> tuple[Tensor, Callable[[Box], Tensor]]:
        """The embeddings of a photo, and of any box of its rows."""
        seen, boxes = self.pictures(record), list(map(tuple, self.store.regions_of(record)["box"].tolist()))
        picture = seen["tokens"] if adapter.bridge is None else adapter.bridge(seen["tokens"])
        return picture, lambda box: self.box_embedder(seen["boxes"][boxes.index(box)], box, picture)

    def _losses(self, photos: list[tuple[Record, int]], adapter: Adapter) -> Tensor:
        """The sums of the words' and of the pointer's losses, and the number of tokens."""
        model, trees, waiting = self.language_model.adapted(adapter.changes()), list[TokenTree](), []
        for record, seed in photos:
            (request, examples), (picture, embed_box) = self.examples(record, seed), self.inputs(record, adapter)
            tree = TokenTree(model, embed_box)
            shown = tree.add(tree.add_picture(tree.root, picture), request)[-1]
            waiting += [(tree, shown, example) for example in examples]
            trees.append(tree)
        run_together(trees, adapted=False)
        placed = []
        for tree, shown, example in waiting:
            prompt = tree.add(shown, example.prompt.tokens)
            placed.append((tree, example, prompt, tree.add(prompt[-1], example.tokens)))
        run_together(trees, adapted=True)

        before = torch.cat([tree.final[[prompt[-1], *caption]] for tree, _, prompt, caption in placed])
        ids = self.prompter.spoken_ids
        after = [at for _, example, _, _ in placed for at in (*map(ids.__getitem__, example.tokens), 0)]
        words = F.cross_entropy(model.head(before), torch.tensor(after, device=model.device), reduction="sum")
        pointer = words.new_zeros(())
        for tree, example, prompt, caption in placed:
            anchors = [prompt[at] for at in example.prompt.anchors]
            logits = adapter.point(tree.middle[caption], tree.middle[anchors], list(example.prompt.kinds)).float()
            pointer = pointer + F.cross_entropy(
                logits, torch.tensor(example.nodes, device=model.device), reduction="sum"
            )
        return torch.stack([words, pointer, words.new_tensor(len(after))])
