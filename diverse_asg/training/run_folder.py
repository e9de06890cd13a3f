"""The folder that a training run writes into, and its log: a CSV file, and TensorBoard if that is installed."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from diverse_asg.data.store import Store
from diverse_asg.decoders.checkpoint import ADAPTER, CLASSIFIER, LSTM, holds
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.pipeline.full_graph import load_classifier, save_classifier
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World

LogRow = Mapping[str, float]
COLUMNS = ("step", "epoch", "learning_rate", "train_loss", "val_loss")


@dataclass(frozen=True)
class Run:
    state: Path  # the file to resume from
    store: str  # its fingerprint
    recipe: BaseModel

    @property
    def identity(self) -> dict[str, Any]:
        return {"store": self.store, "recipe": self.recipe.model_dump()}

    def continues(self, saved: dict[str, Any]) -> bool:
        """A key that is newer than the saved run counts as its default, which must be what that run did."""
        try:
            return saved["store"] == self.store and self.recipe.model_validate(saved["recipe"]) == self.recipe
        except ValidationError:
            return False


def open_run(part: str, store: Store, recipe: BaseModel, folder: Path, runtime: Runtime) -> Run:
    """Makes `folder` a model folder for this store."""
    return Run(open_folder(part, store.lexicon, store.frequencies, folder, runtime), store.fingerprint, recipe)


def open_folder(part: str, lexicon: Lexicon, frequencies: Frequencies, folder: Path, runtime: Runtime) -> Path:
    """Returns the file to resume from. The folder's lexicon is its decoder's, since a classifier records its own."""
    world, state = World.join(str(runtime.device)), folder / f"{part}.resume.safetensors"
    present = Lexicon.load(folder) if (folder / "lexicon.json").exists() else None
    decoders = {kind for kind in (LSTM, ADAPTER) if holds(folder, kind) or (folder / f"{kind}.started").exists()}
    is_other = present is not None and present.fingerprint != lexicon.fingerprint
    has_other_backbones = present is not None and present.revisions != lexicon.revisions
    if has_other_backbones or (is_other and decoders and part != CLASSIFIER):
        raise InputError(f"{folder}: holds a model with other words or backbones; choose a new --output")
    if part != CLASSIFIER and any(holds(folder, kind) for kind in decoders - {part}):
        raise InputError(f"{folder}: already holds another kind of decoder; choose a new --output")
    marker = folder / f"{part}.started"
    if holds(folder, part) and not (state.exists() or marker.exists()):
        raise InputError(f"{folder}: already holds a trained {part} model; choose a new --output")
    world.wait()
    if world.leads:
        if present is None or part != CLASSIFIER:
            if present and is_other and holds(folder, CLASSIFIER):  # an older file needs the lexicon that is to go
                save_classifier(load_classifier(folder, present), present, folder)
            frequencies.save(folder)
            lexicon.save(folder)
        marker.touch()  # a run killed between its first two saves must not be taken for someone's finished model
    return state


@contextmanager
def open_log(
    folder: Path, part: str, scores: Sequence[str], earlier: Sequence[LogRow]
) -> Iterator[Callable[[LogRow], None]]:
    """Yields what writes a row. The log starts from the `earlier` rows, so steps that a kill undid are not in it."""
    with ExitStack() as stack:
        file = stack.enter_context((folder / f"{part}-log.csv").open("w", 1, "utf-8", newline=""))
        table = csv.DictWriter(file, [*COLUMNS, *scores], extrasaction="ignore", lineterminator="\n")
        table.writeheader()
        table.writerows(earlier)
        board = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            undone = int(earlier[-1]["step"]) + 1 if earlier else 0
            board = stack.enter_context(SummaryWriter(str(folder / "tensorboard" / part), purge_step=undone))

        def write(row: LogRow) -> None:
            table.writerow(row)
            if board:
                for name in row.keys() - {"step", "epoch"}:
                    board.add_scalar(name, row[name], row["step"])
                board.flush()

        yield write
