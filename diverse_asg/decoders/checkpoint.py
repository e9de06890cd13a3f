"""A model folder: the lexicon, and for each trained part a JSON file of its dimensions beside its safetensors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.network import Asg2Caption
from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json, write_bytes, write_json
from relclassifier import ClassifierConfig, RelationClassifier

VERSION = 1
Part = TypeVar("Part", bound=nn.Module)


def save_part(model: Asg2Caption | RelationClassifier, lexicon: Lexicon, folder: Path) -> None:
    """In fp16, which halves the file and changes no measured score."""
    if isinstance(model, Asg2Caption):
        name, sizes = "captioner", {"feature_width": model.feature_width, "config": model.config.model_dump()}
    else:
        name, sizes = "relations", {"config": asdict(model.config)}
    tensors = {key: tensor.cpu().half().contiguous() for key, tensor in model.state_dict().items()}
    write_bytes(folder / f"{name}.safetensors", save(tensors))
    write_json(folder / f"{name}.json", {"version": VERSION, "lexicon": lexicon.fingerprint, **sizes})


def load_captioner(folder: Path, lexicon: Lexicon) -> Asg2Caption:
    def build(content: dict[str, Any]) -> Asg2Caption:
        return Asg2Caption(ModelConfig(**content["config"]), lexicon, content["feature_width"])

    return _load(folder, "captioner", lexicon, build)


def load_classifier(folder: Path, lexicon: Lexicon) -> RelationClassifier:
    return _load(folder, "relations", lexicon, lambda found: RelationClassifier(ClassifierConfig(**found["config"])))


def _load(folder: Path, name: str, lexicon: Lexicon, build: Callable[[dict[str, Any]], Part]) -> Part:
    path = folder / f"{name}.json"
    if not path.is_file():
        raise InputError(f"{folder}: no {name}.json here; `diverse-asg train {name} STORE --output {folder}` writes it")
    content = read_json(path)
    try:
        check_version(content["version"], VERSION, path)
        if content["lexicon"] != lexicon.fingerprint:
            raise InputError(f"{path}: was trained with other words or backbones than those in lexicon.json")
        model = build(content)
        model.load_state_dict(load_file(folder / f"{name}.safetensors"))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, OSError, SafetensorError) as error:
        raise InputError(f"{folder}: {name} is damaged ({' '.join(str(error).split())[:200]})") from None
    return model.eval()
