"""`train captioner`."""

from __future__ import annotations

import copy
from pathlib import Path

from diverse_asg.data.store import Store
from diverse_asg.runtime import Runtime
from diverse_asg.training.caption_task import CaptionTask
from diverse_asg.training.examples import build_examples
from diverse_asg.training.loop import Trainer
from diverse_asg.training.output import open_run
from diverse_asg.training.recipe import CaptionerRecipe
from diverse_asg.training.self_critical import SelfCriticalTask


def train_captioner(store: Store, recipe: CaptionerRecipe, folder: Path, runtime: Runtime) -> float:
    """Returns the first stage's best validation loss, in nats a word."""
    state, identity = open_run("captioner", store, recipe, folder, runtime)
    train, val = (build_examples(store.records(split), store.lexicon, split == "train") for split in ("train", "val"))
    task = CaptionTask(recipe, train, val, store.regions, store.lexicon, store.word_vectors, folder, runtime)
    trainer = Trainer(task, recipe.train, runtime)
    loss = trainer.fit(state, identity)
    if settings := recipe.self_critical:
        model = copy.deepcopy(trainer.average).requires_grad_(True)
        second = SelfCriticalTask(task, model, settings, store.frequencies)
        Trainer(second, settings, runtime).fit(state.with_name(f"self-critical.{state.name}"), identity)
    return loss
