"""The loop that all models share: seeded, validated each epoch, resumable, on one process or many."""

from __future__ import annotations

import copy
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.random import Generator
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress
from diverse_asg.io.files import check_version, write_bytes
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.training.recipe import Schedule
from diverse_asg.training.run_folder import LogRow, Run, open_log

VERSION = 1
WARM_UP = 0.05  # of the steps
LOG_ROWS = 200  # in a run, besides those of the validations


class Task(Protocol):
    model: Any

    def batches(self, steps: range, size: int, random: Generator, world: World) -> Iterable[tuple[Tensor, ...]]:
        """This process's share of each of an epoch's batches."""

    def loss(self, model: nn.Module, *batch: Tensor) -> Tensor: ...

    def validate(self, model: Any) -> float:
        """Lower is better."""

    def save(self, model: Any) -> None: ...


class Trainer:
    def __init__(self, task: Task, schedule: Schedule, runtime: Runtime) -> None:
        self.task, self.schedule, self.runtime = task, schedule, runtime
        self.world, device = World.join(str(runtime.device)), runtime.device
        if schedule.batch < self.world.size:
            raise InputError(f"train.batch is {schedule.batch}, fewer than the {self.world.size} processes")
        self.model: nn.Module = task.model.to(device).train()
        frozen = {name: p for name, p in self.model.named_parameters(remove_duplicate=False) if not p.requires_grad}
        self.frozen_names = set(frozen)
        self.average = copy.deepcopy(self.model, {id(p): p for p in frozen.values()}).eval()  # it shares those
        self.trained, self.averaged = (
            [p for p in model.parameters() if p.requires_grad] for model in (self.model, self.average)
        )
        self.average.requires_grad_(False)
        self.wrapped = self.model if self.world.size == 1 else DistributedDataParallel(self.model)
        self.rate, self.blend = torch.zeros((), device=device), torch.zeros((), device=device)
        groups = [
            {"params": [p for p in self.trained if (p.ndim > 1) == decays], "weight_decay": decay}
            for decays, decay in ((True, schedule.weight_decay), (False, 0.0))
        ]
        self.optimizer = torch.optim.AdamW(groups, self.rate, (0.9, 0.98), fused=True)

    def fit(self, run: Run, scores: Mapping[str, Callable[[Any], float]] | None = None) -> float:
        """Goes on from where the run was last saved, and returns the best validation loss.

        `scores` are measured on the model at each validation, for the log.
        """
        schedule, world, scores = self.schedule, self.world, scores or {}
        epochs = min(schedule.epochs, schedule.steps)
        ends = [schedule.steps * epoch // epochs for epoch in range(epochs + 1)]
        done, best, rows = self._resume(run)
        part = run.state.name.partition(".")[0]
        log = open_log(run.state.parent, part, list(scores), rows) if world.leads else nullcontext(lambda row: None)
        with log as write, progress("training", schedule.steps, "steps", ends[done]) as advance:
            for epoch in range(done, epochs):
                steps, total = range(ends[epoch], ends[epoch + 1]), 0.0
                for stretch, loss in self._train_epoch(epoch, steps, advance):
                    total += loss * len(stretch)
                    row = {"step": stretch.stop, "epoch": epoch + 1, "learning_rate": float(self.rate)}
                    row["train_loss"] = loss
                    if stretch.stop == steps.stop:
                        with torch.no_grad(), self.runtime.autocast():
                            row["val_loss"] = self.task.validate(self.average)
                            row |= {name: score(self.average) for name, score in scores.items()}
                    write(row)
                    rows.append(row)
                if not math.isfinite(loss := rows[-1]["val_loss"]):
                    raise InputError(f"the loss is {loss} after step {steps.stop}; lower train.learning_rate")
                if world.leads:
                    if loss < best:
                        self.task.save(self.average)
                    reached = {"identity": run.identity, "epochs": epoch + 1, "best": min(best, loss), "log": rows}
                    self._save(run.state, reached)
                    kept = " (best, saved)" if loss < best else ""
                    note(f"epoch {epoch + 1}/{epochs}: train {total / len(steps):.4f}, val {loss:.4f}{kept}")
                best = min(best, loss)
        world.wait()
        return best

    def _train_epoch(self, epoch: int, steps: range, advance: Callable[[int], None]) -> Iterator[tuple[range, float]]:
        """Yields stretches of steps with their mean loss. Reading the loss at every step would stall a GPU."""
        schedule, length = self.schedule, math.ceil(self.schedule.steps / LOG_ROWS)
        torch.manual_seed(hash((schedule.seed, epoch, self.world.rank)))
        random = np.random.default_rng([schedule.seed, epoch])
        first, total = steps.start, torch.zeros((), device=self.runtime.device)
        for step, batch in zip(steps, self.task.batches(steps, schedule.batch, random, self.world), strict=True):
            self.set_rates(step)
            total += self.step(*batch)
            advance(1)
            if (step + 1) % length == 0 or step == steps[-1]:
                yield range(first, step + 1), float(total) / (step + 1 - first)
                first, total = step + 1, total.zero_()

    def set_rates(self, step: int) -> None:
        """A linear warm-up, then half a cosine."""
        done = (step + 0.5) / self.schedule.steps
        self.rate.fill_(self.schedule.learning_rate * min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2))
        self.blend.fill_(1 - min(self.schedule.average, step / (step + 10)))

    def step(self, *batch: Tensor) -> Tensor:
        with self.runtime.autocast():
            loss = self.task.loss(self.wrapped, *(tensor.to(self.runtime.device) for tensor in batch))
        loss.backward()
        nn.utils.clip_grad_norm_(self.trained, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        with torch.no_grad():
            for averaged, current in zip(self.averaged, self.trained, strict=True):
                averaged.lerp_(current, self.blend)
        return loss.detach()

    def _save(self, path: Path, progress: dict[str, Any]) -> None:
        parts = {
            part: {key: tensor for key, tensor in model.state_dict().items() if key not in self.frozen_names}
            for part, model in (("model", self.model), ("average", self.average))
        }
        parts |= {str(index): moments for index, moments in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{part}/{key}": tensor.cpu() for part, named in parts.items() for key, tensor in named.items()}
        write_bytes(path, save(tensors, {"progress": json.dumps({"version": VERSION, **progress})}))

    def _resume(self, run: Run) -> tuple[int, float, list[LogRow]]:
        """The epochs done, the best validation loss and the log so far."""
        if not (path := run.state).exists():
            return 0, math.inf, []
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                saved = json.loads(file.metadata()["progress"])
            for name, tensor in load_file(path).items():
                part, _, key = name.partition("/")
                parts.setdefault(part, {})[key] = tensor.clone()
        except SafetensorError as error:
            raise InputError(f"{path}: damaged ({error}); delete it to train from the start") from None
        check_version(saved["version"], VERSION, path)
        if not run.continues(saved["identity"]):
            raise InputError(f"{path.parent}: holds a run with another recipe or store; choose a new --output")
        for part, model in (("model", self.model), ("average", self.average)):
            frozen = {key: tensor for key, tensor in model.state_dict().items() if key in self.frozen_names}
            model.load_state_dict(frozen | parts.pop(part))
        moments = {int(index): named for index, named in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate  # loading made a copy
        if self.world.leads:
            note(f"resuming after epoch {saved['epochs']}")
        return saved["epochs"], saved["best"], saved.get("log", [])
