"""Recipes: TOML files that list what differs from these defaults."""

from __future__ import annotations

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from diverse_asg.decoders.lm.adapter import AdapterConfig
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import read_text
from diverse_asg.models.hub import LANGUAGE_MODEL

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=100)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Schedule(_Section):
    steps: int = Field(default=3000, ge=1)
    epochs: int = Field(default=10, ge=1)  # equal parts of `steps`; each ends with validation and a save
    batch: int = Field(default=128, ge=1)  # over all processes
    learning_rate: float = Field(default=2e-3, gt=0, le=1)
    weight_decay: Weight = 0.05
    average: float = Field(default=0.995, ge=0, lt=1)  # the decay of the weights' moving average; 0 is none
    seed: int = Field(default=0, ge=0, lt=2**32)


class Mix(_Section):
    """What the captioner's batches are made of."""

    without_photos: Literal["none", "labels", "imagined"] = "imagined"
    without_photos_weight: Weight = 1.0  # sources are otherwise drawn by the square root of their size
    detector_boxes: Share = 0.6  # of captions are grounded in the detector's boxes, the rest in people's
    cut: Weight = 0.2  # parts of captions, for each whole one
    # People start a caption from the person, while a drawn graph need not.
    turned: Weight = 0.06  # captions turned round to start from a relation's object, for each whole one
    graph_dropout: Share = 0.2  # of whole captions lose their graph, which teaches a prior of the whole photo
    label_dropout: Share = 0.15
    word_vectors: bool = True  # start the embeddings from the detector's text tower


class Losses(_Section):
    label_smoothing: Share = 0.05
    alignment: Weight = 0.3  # pulls attention, which aligns the words, to the node that the parser gave each
    similarity: Weight = 0.5  # IANR's gamma
    sampled_words: int = Field(default=0, ge=0)  # in each step's softmax, drawn by frequency; 0 is all


class CaptionerRecipe(_Section):
    model: ModelConfig = ModelConfig()
    data: Mix = Mix()
    loss: Losses = Losses()
    train: Schedule = Schedule()


class AdapterMix(_Section):
    """What the adapter's batches are made of. Shares are of captions, or of their objects."""

    captions_per_photo: int = Field(default=5, ge=1)  # at most, each time that the photo is drawn
    grid: int | None = Field(default=None, ge=1, le=32)  # of training pictures, if it is not `model.grid`
    looks_per_photo: int = Field(default=2, ge=0)  # close looks, at most, which its captions share
    graph_dropout: Share = 0.2  # lose their graph, which teaches a prior of the whole photo or of a close look
    graph_dropout_without_boxes: Share = 0.5  # the same for captions whose objects have no box
    cut: Share = 0.2  # are replaced by a part: a phrase or a clause
    turned: Share = 0.06  # are turned round to start from a relation's object
    clothes_as_attributes: Share = 0.7  # give a person's clothes as an attribute of the person
    detector_boxes: Share = 0.3  # of captions are grounded in the detector's boxes, the rest in people's
    unnamed: Share = 0.06  # of objects get no name; the rest get the caption's own noun
    validation_photos: int = Field(default=48, ge=1)


class AdapterRecipe(_Section):
    decoder: Literal["lm"]
    base: str = LANGUAGE_MODEL  # a hub name or a folder
    model: AdapterConfig = AdapterConfig()
    data: AdapterMix = AdapterMix()
    train: Schedule = Schedule()  # its batch counts photos


class Classifier(_Section):
    width: int = Field(default=128, ge=4, le=4096, multiple_of=4)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    appearance: bool = True


class RelationsRecipe(_Section):
    model: Classifier = Classifier()
    train: Schedule = Schedule()


Recipe = TypeVar("Recipe", CaptionerRecipe, AdapterRecipe, RelationsRecipe)


def load_recipe(kind: type[Recipe], name: str, overrides: list[str] | None = None) -> Recipe:
    """`name` is a file or a shipped recipe; an override is a line of TOML such as `train.steps=500`."""
    content = _read(name, Path(), ())
    for override in overrides or ():
        content = _merge(content, _parse(override, f"--set {override}"))
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error)}") from None


def load_decoder_recipe(name: str, overrides: list[str] | None = None) -> CaptionerRecipe | AdapterRecipe:
    """A recipe without the key `decoder` is the LSTM's."""
    if "decoder" in _read(name, Path(), ()):
        return load_recipe(AdapterRecipe, name, overrides)
    return load_recipe(CaptionerRecipe, name, overrides)


def _read(name: str, beside: Path, chain: tuple[Path, ...]) -> dict[str, Any]:
    """A recipe may name another that it `extends`."""
    shipped = Path(str(files("diverse_asg.configs").joinpath("captioner.toml"))).parent
    path = next(filter(Path.is_file, (beside / name, shipped / f"{name}.toml")), None)
    if path is None:
        names = sorted(found.relative_to(shipped).with_suffix("").as_posix() for found in shipped.rglob("*.toml"))
        raise InputError(f"{name}: no such file, and not one of the recipes {', '.join(names)}")
    if path.resolve() in chain:
        raise InputError(f"{path}: extends itself")
    content = _parse(read_text(path), path)
    base = content.pop("extends", None)
    return content if base is None else _merge(_read(str(base), path.parent, (*chain, path.resolve())), content)


def _parse(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source}: not valid TOML: {error}") from None


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = {key for key, value in changes.items() if isinstance(value, dict) and isinstance(base.get(key), dict)}
    return base | changes | {key: base[key] | changes[key] for key in both}
