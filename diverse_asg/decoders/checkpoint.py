"""One trained part of a model folder: a JSON file of its dimensions beside its safetensors."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json, write_bytes, write_json

VERSION = 1
Part = TypeVar("Part", bound=nn.Module)


def save_part(folder: Path, name: str, model: nn.Module, about: dict[str, Any]) -> None:
    """In fp16, which halves the file and changes no measured score."""
    tensors = {key: tensor.cpu().half().contiguous() for key, tensor in model.state_dict().items()}
    write_bytes(folder / f"{name}.safetensors", save(tensors))
    write_json(folder / f"{name}.json", {"version": VERSION, **about})


def load_part(folder: Path, name: str, build: Callable[[dict[str, Any]], Part]) -> Part:
    """`build` makes the empty model from the JSON file's content."""
    path = folder / f"{name}.json"
    if not path.is_file():
        raise InputError(f"{folder}: no {name}.json here; `diverse-asg train {name} STORE --output {folder}` writes it")
    content = read_json(path)
    try:
        check_version(content["version"], VERSION, path)
        model = build(content)
        model.load_state_dict(load_file(folder / f"{name}.safetensors"))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, OSError, SafetensorError) as error:
        raise InputError(f"{folder}: {name} is damaged ({' '.join(str(error).split())[:200]})") from None
    return model.eval()
