"""Training photos as the language model takes them. Each is read once, and then kept beside the store's regions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.errors import InputError
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.tensor_files import load_checked, save_checked
from diverse_asg.vision.boxes import Box


class Picture(NamedTuple):
    tokens: Tensor
    box_token: Callable[[Box], Tensor]
    look_tokens: Callable[[Box], Tensor] | None


class Pictures:
    """Older stores hold tokens in place of patches. If such a photo is gone, it is learnt without close looks."""

    def __init__(self, store: Store, base: Backbone, runtime: Runtime, grid: int, cache: Path | None) -> None:
        self.store, self.tower, self.device = store, PictureTower(base, runtime, grid, cache), runtime.device
        self.folder = store.folder / f"pictures-{base.revision}-{grid}"

    def check(self, record: Record) -> None:
        if not (self._path(record).exists() or Path(str(record.image)).exists()):
            raise InputError(f"{record.image}: is gone, and the language model has yet to see it")

    def __call__(self, record: Record) -> Picture:
        found, tower = load_checked(self._path(record)), self.tower
        if found is None or ("patches" not in found and Path(str(record.image)).exists()):
            found = {"patches": tower.patches(load_photo(str(record.image))).half().cpu()}
            save_checked(found, self._path(record))
        if "patches" in found:
            patches = found["patches"].to(self.device).float()
            return Picture(
                tower.picture_tokens(patches), partial(tower.box_token, patches), partial(tower.look_tokens, patches)
            )
        boxes = map(tuple, self.store.regions_of(record)["box"].tolist())
        tokens = dict(zip(boxes, found["boxes"].to(self.device).float(), strict=True))
        return Picture(found["tokens"].to(self.device).float(), tokens.__getitem__, None)

    def _path(self, record: Record) -> Path:
        return self.folder / f"{record.first_row}.safetensors"
