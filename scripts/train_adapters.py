"""Trains the two small adapters that serve every decoder on the shipped base model. Both resume from WORK.

    python scripts/train_adapters.py writer DATA WORK     learns `labels/sentences.jsonl`, from text alone
    python scripts/train_adapters.py judge DATA WORK      learns which captions of `labels/judged-own.jsonl` are true

Each is written to WORK, from where it is copied to `diverse_asg/weights`. `fit_judge.py` follows the judge.
"""

import argparse
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.decoders.lm import writer
from diverse_asg.decoders.lm.adapter import WRITER, Adapter, AdapterConfig, JudgeAdapter, find_base, save_adapter
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.io.files import read_lines
from diverse_asg.metrics.semantic import auc
from diverse_asg.models.hub import LANGUAGE_MODEL
from diverse_asg.models.language_model import text_config
from diverse_asg.models.llama_transformers import TransformersLlama
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.tree import TokenTree, run_together
from diverse_asg.models.verifier import JUDGE, is_correct, unanswered
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import load_photo
from diverse_asg.pipeline.judge_files import JudgeWeights
from diverse_asg.runtime.device import Runtime, tune_process
from diverse_asg.runtime.world import World
from diverse_asg.training.loop import Trainer
from diverse_asg.training.recipe import Schedule
from diverse_asg.training.run_folder import Run
from diverse_asg.vision.boxes import Box

LABELS = Path(__file__).parents[1] / "labels"
CONFIG = AdapterConfig(rank=8, first_layer=12)
Row = dict[str, Any]


class SmallTask(ABC):
    name: str
    schedule: Schedule
    passes: int
    model: Adapter

    def __init__(self, labels: str, work: Path, runtime: Runtime) -> None:
        rows = list(map(json.loads, read_lines(LABELS / labels)))
        self.train, self.val = ([row for row in rows if row["split"] == split] for split in ("train", "val"))
        self.work, self.base = work, find_base(LANGUAGE_MODEL)
        self.prompter, self.config = Prompter(self.base), text_config(self.base)
        tokens = self.prompter.opening, writer.vocabulary(self.prompter)
        self.language_model = TransformersLlama(self.base, runtime, *tokens)
        torch.manual_seed(0)

    def batches(self, steps: range, size: int, random: Generator, world: World) -> Iterator[tuple[Tensor, ...]]:
        shuffles = np.random.default_rng(0)
        order = np.concatenate([shuffles.permutation(len(self.train)) for _ in range(self.passes)])
        return ((torch.from_numpy(order[step * size : (step + 1) * size][world.rank :: world.size]),) for step in steps)

    def loss(self, model: nn.Module, *batch: Tensor) -> Tensor:
        loss: Tensor = model(lambda adapter: self.mean_loss(adapter, [self.train[at] for at in batch[0]]))
        return loss

    @abstractmethod
    def mean_loss(self, adapter: Any, rows: list[Row]) -> Tensor: ...

    def validate(self, model: Adapter) -> float:
        return float(np.mean([float(self.mean_loss(model, [row])) for row in self.val]))

    def save(self, model: Adapter) -> None:
        save_adapter(model, self.base, self.work, self.name)


class WriterTask(SmallTask):
    name, passes, schedule = WRITER, 1, Schedule(epochs=1, batch=8, learning_rate=2e-3, weight_decay=0.01, average=0.9)

    def __init__(self, _: Path, work: Path, runtime: Runtime) -> None:
        super().__init__("sentences.jsonl", work, runtime)
        self.model = Adapter(CONFIG, self.config)
        self.columns = {token: at for at, token in enumerate(writer.vocabulary(self.prompter))}

    def mean_loss(self, adapter: Adapter, rows: list[Row]) -> Tensor:
        tree, indices, after = TokenTree(self.language_model.adapted({WRITER: adapter.changes()})), [], []
        root = tree.last
        for row in rows:
            prompt = writer.prompt_tokens(self.prompter, row["facts"])
            tokens = [token for word in row["sentence"].split() for token in writer.spell(self.prompter, word)]
            indices += tree.add(root, [*prompt, *tokens])[len(prompt) - 1 :]
            after += [self.columns[token] for token in (*tokens, self.prompter.end)]
        tree.run(WRITER)
        return F.cross_entropy(tree.model.head(tree.final[indices]), torch.tensor(after, device=tree.final.device))


class JudgeTask(SmallTask):
    """Its output layer starts as the weights that the judge of anyone's captions gives the same hidden state."""

    name, passes, schedule = JUDGE, 2, Schedule(epochs=2, batch=2, learning_rate=1e-3, weight_decay=0.01, average=0.97)
    model: JudgeAdapter

    def __init__(self, data: Path, work: Path, runtime: Runtime) -> None:
        super().__init__("judged-own.jsonl", work, runtime)
        self.data, self.tower = data, PictureTower(self.base, runtime, CONFIG.grid, work / "towers")
        self.model, self.shown = JudgeAdapter(CONFIG, self.config), cache(self._shown)
        start = JudgeWeights.load(SHIPPED_MODEL).verified[self.base.revision].truth.weights["state"]
        self.model.head.weight.data = torch.tensor([start]) / JudgeAdapter.HEAD_SCALE

    @torch.no_grad()
    def _shown(self, photo: str, looks: tuple[Box, ...]) -> tuple[TokenTree, list[int]]:
        """The picture and its close looks, with the last token of each. This takes 17 MB a picture."""
        tree, patches = TokenTree(self.language_model), self.tower.patches(load_photo(self.data / photo))
        ends = [tree.add_picture(tree.last, self.tower.picture_tokens(patches))]
        between = tree.add(ends[0], self.prompter.between_pictures)[-1]
        ends += [tree.add_picture(between, self.tower.look_tokens(patches, look)) for look in looks]
        tree.run(to_middle=True)
        return tree, ends

    def logits(self, adapter: JudgeAdapter, rows: list[Row]) -> tuple[Tensor, Tensor]:
        """Of each row's true sentences and then its false ones, and whether each is true."""
        trees, indices, truths = list[TokenTree](), list[list[int]](), list[bool]()
        for row in rows:
            shown, ends = self.shown(row["photo"], tuple(map(tuple, row["looks"])))
            trees.append(tree := shown.fork())
            tree.model = self.language_model.adapted({JUDGE: adapter.changes()})
            labelled = [*row["true"].items(), *row["false"].items()]
            asked = [(ends[look], unanswered(self.prompter, is_correct(text))) for text, look in labelled]
            indices.append([tree.add(*question)[-1] for question in asked])
            truths += [text in row["true"] for text, _ in labelled]
        run_together(trees, JUDGE, to_middle=True)
        logits = adapter.logits(torch.cat([tree.middle[ends] for tree, ends in zip(trees, indices, strict=True)]))
        return logits, logits.new_tensor(truths)

    def mean_loss(self, adapter: JudgeAdapter, rows: list[Row]) -> Tensor:
        return F.binary_cross_entropy_with_logits(*self.logits(adapter, rows))

    def validate(self, model: Any) -> float:
        """One less the AUC, since `fit_judge.py` calibrates it."""
        logits, truths = map(torch.cat, zip(*(self.logits(model, [row]) for row in self.val), strict=True))
        return 1 - auc(logits.tolist(), truths.bool().tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("adapter", choices=["writer", "judge"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    tune_process()
    runtime = Runtime.choose("auto", "auto")
    task = (WriterTask if arguments.adapter == "writer" else JudgeTask)(arguments.data, arguments.work, runtime)
    schedule = task.schedule.model_copy(update={"steps": task.passes * len(task.train) // task.schedule.batch})
    run = Run(arguments.work / f"{task.name}.resume.safetensors", str(len(task.train)), schedule)
    Trainer(task, schedule, runtime).fit(run)


if __name__ == "__main__":
    main()
