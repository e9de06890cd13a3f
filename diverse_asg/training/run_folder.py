"""The folder that a training run writes into."""

from __future__ import annotations

from pathlib import Path

from pydantic import BaseModel

from diverse_asg.data.store import Store
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World


def open_run(part: str, store: Store, recipe: BaseModel, folder: Path, runtime: Runtime) -> tuple[Path, object]:
    """Makes `folder` a model folder for this store. Returns the file to resume from, and what must match to do so."""
    world, state = World.join(str(runtime.device)), folder / f"{part}.resume.safetensors"
    if (folder / "lexicon.json").exists() and Lexicon.load(folder).fingerprint != store.lexicon.fingerprint:
        raise InputError(f"{folder}: holds a model with other words or backbones; choose a new --output")
    marker = folder / f"{part}.started"
    if (folder / f"{part}.json").exists() and not (state.exists() or marker.exists()):
        raise InputError(f"{folder}: already holds a trained {part} model; choose a new --output")
    world.wait()
    if world.leads:
        store.frequencies.save(folder)
        store.lexicon.save(folder)
        marker.touch()  # a run killed between its first two saves must not be taken for someone's finished model
    return state, {"store": store.fingerprint, "recipe": recipe.model_dump()}
