"""`train captioner`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from diverse_asg.data.store import Store
from diverse_asg.decoders.lexicon import PAD, SPECIALS, Lexicon
from diverse_asg.decoders.lstm.network import Asg2Caption, SampledVocabulary, Scored, save_lstm
from diverse_asg.decoders.lstm.nodes import GraphBatch
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.training.loop import Trainer
from diverse_asg.training.lstm.batches import Batches, sample_vocabulary
from diverse_asg.training.lstm.examples import Examples, Origin, build_examples
from diverse_asg.training.lstm.feature_regressor import FeatureRegressor
from diverse_asg.training.recipe import CaptionerRecipe
from diverse_asg.training.run_folder import open_run
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.scene import RegionTable

TYPICAL_WORDS = 12  # the loss is divided by this and not by the batch's own count, so that all words weigh the same
IMAGINATION_CAPTIONS = 30_000


def train_captioner(store: Store, recipe: CaptionerRecipe, folder: Path, runtime: Runtime) -> float:
    """Returns the best validation loss, in nats a word."""
    run = open_run("captioner", store, recipe, folder, runtime)
    train, val = (build_examples(store.records(split), store.lexicon, split == "train") for split in ("train", "val"))
    task = CaptionTask(recipe, train, val, store.regions, store.lexicon, store.word_vectors, folder, runtime)
    return Trainer(task, recipe.train, runtime).fit(run)


class CaptionTask:
    def __init__(
        self,
        recipe: CaptionerRecipe,
        train: Examples,
        val: Examples,
        regions: RegionTable,
        lexicon: Lexicon,
        word_vectors: Array,
        folder: Path,
        runtime: Runtime,
    ) -> None:
        for name, examples in (("train", train), ("val", val)):
            if not (examples["proposals"] > 0).any():
                raise InputError(f"the store's {name} split has no captioned photo; training needs both train and val")
        self.recipe, self.lexicon, self.folder, self.runtime = recipe, lexicon, folder, runtime
        graph, nouns = recipe.model.graph, len(lexicon.nouns)
        self.train, self.val = (Batches(split, regions, recipe.data, graph, nouns) for split in (train, val))
        self.word_counts = np.bincount(train["words"].ravel(), minlength=len(lexicon.words)) + 1
        self.word_counts[PAD] = 1
        torch.manual_seed(recipe.train.seed)
        self.model = Asg2Caption(recipe.model, lexicon, regions["feature"].shape[1])
        self._initialise(train, regions, torch.from_numpy(word_vectors))
        self.regressor = None
        if recipe.data.without_photos == "imagined" and (train["proposals"] == 0).any():
            self.regressor = FeatureRegressor(torch.from_numpy(word_vectors).to(runtime.device), self._pictured(train))

    @torch.no_grad()
    def _initialise(self, train: Examples, regions: RegionTable, word_vectors: Tensor) -> None:
        rows = (train["rows"][:, 1, :4] + train["first_row"][:, None])[train["proposals"] > 0].ravel()
        features = torch.from_numpy(regions[rows[:: 1 + len(rows) // 20_000]]["feature"].astype(np.float32))
        self.model.regions.feature_mean.copy_(features.mean(0))
        self.model.regions.feature_scale.copy_(1 / features.std(0).clamp_min(1e-3))
        counts = torch.from_numpy(self.word_counts)
        self.model.head.words.bias.copy_(counts.log() - counts.log().mean())
        if self.recipe.data.word_vectors and word_vectors.shape[1]:
            table, known = self.model.head.words.weight, slice(len(SPECIALS), None)
            width = min(table.shape[1], word_vectors.shape[1])
            table[known, :width] = nn.functional.normalize(word_vectors[known, :width], dim=-1)

    def _pictured(self, train: Examples) -> Iterator[tuple[Tensor, Tensor, GraphBatch]]:
        examples = train[(train["proposals"] > 0) & (train["origin"] == Origin.WHOLE)]
        examples = examples[:: 1 + len(examples) // IMAGINATION_CAPTIONS]
        batches = Batches(examples, self.train.regions, self.recipe.data, True, len(self.lexicon.nouns))
        random = np.random.default_rng(self.recipe.train.seed)
        for indices in batches.in_order(1024):
            words, alignment, _, _, *graphs = (t.to(self.runtime.device) for t in batches.make(indices, random, False))
            yield words, alignment, GraphBatch(*graphs)

    def batches(self, steps: range, size: int, random: Generator, world: World) -> Iterator[tuple[Tensor, ...]]:
        epoch, rank_random = self.train.epoch(len(steps), size, random), random.spawn(world.size)[world.rank]
        sampled = self.recipe.loss.sampled_words
        for indices in epoch:
            batch = self.train.make(indices[world.rank :: world.size], rank_random)
            yield *batch, *(sample_vocabulary(batch[0], self.word_counts, sampled, rank_random) if sampled else ())

    def loss(self, model: nn.Module, *batch: Tensor) -> Tensor:
        weights = self.recipe.loss
        words, alignment, scored = self._score(model, *batch)
        loss = -torch.lerp(scored.log_probabilities, scored.mean_log_probabilities, weights.label_smoothing)
        if weights.alignment and self.recipe.model.graph:
            attended = scored.attention.gather(-1, alignment[..., None])[..., 0]
            loss = loss - weights.alignment * (attended + 1e-4).log() * (alignment > 0)
        if scored.similarity_loss is not None:
            loss = loss + weights.similarity * scored.similarity_loss * (words != PAD)
        return loss.sum() / (len(words) * TYPICAL_WORDS)

    def _score(self, model: Callable[..., Scored], *batch: Tensor) -> tuple[Tensor, Tensor, Scored]:
        words, alignment, unseen, forgotten, *tensors = batch
        graphs, sampled = GraphBatch(*tensors[: len(GraphBatch._fields)]), tensors[len(GraphBatch._fields) :]
        stand_in = self.model.regions.feature_mean
        if self.regressor:
            stand_in = self.regressor(words, alignment, graphs, unseen)
        graphs = graphs._replace(feature=torch.where(unseen[:, None, None], stand_in.float(), graphs.feature.float()))
        kept = ~forgotten[:, None]
        role = torch.cat([graphs.role[:, :1], graphs.role[:, 1:] * kept], dim=1)
        graphs = graphs._replace(role=role, source=graphs.source * kept)
        return (
            words,
            alignment * kept,
            model(graphs, words, self.runtime.dtype, SampledVocabulary(*sampled) if sampled else None),
        )

    def validate(self, model: Asg2Caption) -> float:
        total, count, random = 0.0, 0, np.random.default_rng(0)
        for indices in self.val.in_order(512):
            batch = self.val.make(indices, random, training=False)
            words, _, scored = self._score(model, *(tensor.to(self.runtime.device) for tensor in batch))
            total, count = total - float(scored.log_probabilities.sum()), count + int((words != PAD).sum())
        return total / count

    def save(self, model: Asg2Caption) -> None:
        save_lstm(model, self.lexicon, self.folder)
