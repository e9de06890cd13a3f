"""`train captioner` for the language model. A photo and all its captions make one tree of tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.checkpoint import ADAPTER
from diverse_asg.decoders.lm.adapter import CAPTIONS, Adapter, find_base, save_adapter
from diverse_asg.decoders.lm.prompt import BoxEmbedder, Prompter
from diverse_asg.decoders.lm.search import END
from diverse_asg.errors import InputError
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.language_model import LanguageModel, text_config
from diverse_asg.models.llama_transformers import TransformersLlama
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.tree import TokenTree, run_together
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.tensor_files import load_checked, save_checked
from diverse_asg.runtime.world import World
from diverse_asg.training.lm.examples import ExampleBuilder, TrainingExample, quoted_text, with_placeholder
from diverse_asg.training.loop import Trainer
from diverse_asg.training.recipe import AdapterRecipe
from diverse_asg.training.run_folder import open_run
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Names, Overview

TYPICAL_TOKENS = 70  # of a photo's captions; dividing by this and not by the step's own count weighs all tokens alike
VALIDATION_BATCH = 3


class Picture(NamedTuple):
    tokens: Tensor
    box_token: Callable[[Box], Tensor]
    look_tokens: Callable[[Box], Tensor] | None


class Pictures:
    """Each training photo is read once, and then kept beside the store's regions.

    Older stores hold tokens in place of patches. If such a photo is gone, it is learnt without close looks.
    """

    def __init__(self, store: Store, base: Backbone, runtime: Runtime, grid: int, cache: Path | None) -> None:
        self.store, self.tower, self.device = store, PictureTower(base, runtime, grid, cache), runtime.device
        self.folder = store.folder / f"pictures-{base.revision}-{grid}"

    def check(self, record: Record) -> None:
        if not (self._path(record).exists() or Path(str(record.image)).exists()):
            raise InputError(f"{record.image}: is gone, and the language model has yet to see it")

    def __call__(self, record: Record) -> Picture:
        found, tower = load_checked(self._path(record)), self.tower
        if found is None or ("patches" not in found and Path(str(record.image)).exists()):
            found = {"patches": tower.patches(load_photo(str(record.image))).half().cpu()}
            save_checked(found, self._path(record))
        if "patches" in found:
            patches = found["patches"].to(self.device).float()
            return Picture(
                tower.picture_tokens(patches), partial(tower.box_token, patches), partial(tower.look_tokens, patches)
            )
        boxes = map(tuple, self.store.regions_of(record)["box"].tolist())
        tokens = dict(zip(boxes, found["boxes"].to(self.device).float(), strict=True))
        return Picture(found["tokens"].to(self.device).float(), tokens.__getitem__, None)

    def _path(self, record: Record) -> Path:
        return self.folder / f"{record.first_row}.safetensors"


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
        self.builder = ExampleBuilder(self.prompter, recipe.data)
        grid = min(recipe.data.grid or recipe.model.grid, recipe.model.grid)
        self.pictures = Pictures(store, self.base, runtime, grid, cache)
        self.train, self.val = self._records("train"), self._records(val)[: recipe.data.validation_photos]
        self.language_model = TransformersLlama(self.base, runtime, self.prompter.opening, self.prompter.caption_vocab)
        self.box_embedder = BoxEmbedder(self.language_model, self.prompter)

    def _records(self, split: str) -> list[Record]:
        """The sources take turns, so that the first few stand for all."""
        records = []
        for record in (record for turn in zip_longest(*self.store.photos(split).values()) for record in turn if record):
            self.pictures.check(record)
            if captions := list(filter(self.builder.can_use, map(with_placeholder, record.captions))):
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
        return model(partial(self._losses, photos))[0] / (len(photos) * TYPICAL_TOKENS)

    def validate(self, model: Adapter) -> float:
        photos, total = ((record, seed) for seed, record in enumerate(self.val)), torch.zeros(2)
        while batch := list(islice(photos, VALIDATION_BATCH)):
            total += self._losses(batch, model).cpu()
        return float(total[0] / total[1])

    def save(self, model: Adapter) -> None:
        save_adapter(model, self.base, self.folder)

    def examples(self, record: Record, seed: int) -> tuple[Picture, Overview, list[TrainingExample]]:
        regions, picture = self.store.regions_of(record), self.pictures(record)
        overview, boxes = self.names.overview(regions["feature"][0]), list(map(tuple, regions["box"].tolist()))
        close_looks = self.recipe.model.close_looks and picture.look_tokens is not None
        return picture, overview, self.builder.build(record, boxes, overview.is_photo, close_looks, Random(seed))

    def _shown(
        self, record: Record, seed: int, model: LanguageModel
    ) -> tuple[TokenTree, list[tuple[int, TrainingExample]]]:
        """A tree of the photo and its close looks, and the token that each of its examples follows."""
        (picture, overview, examples), prompter = self.examples(record, seed), self.prompter
        tree = TokenTree(model, lambda box: self.box_embedder(picture.box_token(box), box, picture.tokens))
        whole, indices = tree.add_picture(tree.last, picture.tokens), dict[Box | None, int]()
        for look in dict.fromkeys(example.look for example in examples):
            if look and picture.look_tokens:
                end = tree.add_picture(tree.add(whole, prompter.between_pictures)[-1], picture.look_tokens(look))
                indices[look] = tree.add(end, prompter.close_request())[-1]
            else:
                indices[look] = tree.add(whole, prompter.request(overview, quoted_text(record)))[-1]
        return tree, [(indices[example.look], example) for example in examples]

    def _losses(self, photos: list[tuple[Record, int]], adapter: Adapter) -> Tensor:
        """The sum of the tokens' losses, and their number."""
        model, ids = self.language_model.adapted({CAPTIONS: adapter.changes()}), self.prompter.caption_ids
        shown = [self._shown(record, seed, model) for record, seed in photos]
        trees, indices, after = [tree for tree, _ in shown], list[list[int]](), list[int]()
        run_together(trees)
        for tree, examples in shown:
            indices.append([])
            for token_index, example in examples:
                indices[-1] += tree.add(token_index, [*example.prompt, *example.tokens])[len(example.prompt) - 1 :]
                after += [*(ids[token] for token in example.tokens), END]
        run_together(trees, CAPTIONS)
        before = torch.cat([tree.final[rows] for tree, rows in zip(trees, indices, strict=True)])
        loss = F.cross_entropy(model.head(before), torch.tensor(after, device=model.device), reduction="sum")
        return torch.stack([loss, loss.new_tensor(len(after))])
