"""A published model's folder: its config and its tensors, which may lie in shards."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.models.hub import CONFIG, WEIGHTS, fetch, fingerprint, weight_files
from diverse_asg.runtime.tensor_files import cached

SMOLVLM = ("idefics3", "smolvlm")  # the family's two model types, which have the same tensors
CONVERSION_VERSION = 3


@dataclass(frozen=True)
class Backbone:
    """`revision` is a fingerprint of the weights, so a hub download and a copy in a folder compare equal."""

    name: str
    folder: Path
    revision: str

    @classmethod
    def find(cls, name: str, option: str, also: tuple[str, ...] = ()) -> Backbone:
        """`name` is a folder or a hub id; `option` is how the user would name a folder instead.

        `also` names the files that are needed beside the config and the weights. Raises `Unavailable` if they are not
        cached and the hub is out of reach.
        """
        files, folder = (CONFIG, *also), Path(name)
        if not folder.is_dir():
            remedy = f"put its {', '.join(files)} and {WEIGHTS} in a folder and pass {option} FOLDER"
            folder = fetch(name, (*files, WEIGHTS), remedy)
        weights = weight_files(folder)
        if missing := [file for file in (*weights, *reversed(files)) if not (folder / file).is_file()]:
            raise InputError(f"{folder}: no {missing[0]} here; {option} takes a model's folder or its hub name")
        return cls(name, folder, fingerprint(*(folder / file for file in weights)))

    def config(self, model_types: tuple[str, ...]) -> dict[str, Any]:
        config = read_json(self.folder / CONFIG)
        if (found := config.get("model_type")) not in model_types:
            raise InputError(f"{self.name}: is a {found} model, but a {' or '.join(model_types)} one is needed")
        return dict(config)

    @cached_property
    def files(self) -> dict[str, Path]:
        """By tensor."""
        files = dict[str, Path]()
        for name in weight_files(self.folder):
            with _opened(self.folder / name) as weights:
                files |= dict.fromkeys(weights.keys(), self.folder / name)
        return files

    def tensor(self, key: str) -> Tensor:
        """As published."""
        if key not in self.files:
            raise InputError(f"{self.name}: its weights lack {key}")
        with _opened(self.files[key]) as weights:
            return weights.get_tensor(key)

    def tensors(self, wanted: Callable[[str], bool]) -> dict[str, Tensor]:
        """In fp32."""
        return {key: self.tensor(key).float() for key in filter(wanted, self.files)}

    def converted(self, form: str, convert: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """What `convert` gives, computed once on this machine."""
        return cached(f"{self.revision}-{form}-v{CONVERSION_VERSION}", convert)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt", backend="pread") as weights:  # Windows charges each mapping in full
            yield weights
    except SafetensorError as error:
        raise InputError(f"{path}: damaged ({error}); download it again") from None


def import_transformers() -> Any:
    """Captioning in int8 never calls this: the import takes longer than a photo does."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
