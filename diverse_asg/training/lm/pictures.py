"""Training photos as the language model takes them. Each is read once, and then kept beside the store's regions."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.lm.bridge import cells_of
from diverse_asg.decoders.lm.picture_tower import PictureTower
from diverse_asg.errors import InputError
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.tensor_files import Tensors, load_checked, save_checked
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.region_encoder import RegionEncoder
from diverse_asg.vision.scene import matching


class Pictures:
    """Gives a photo's `tokens` and its rows' `boxes` from the tower of `base`; without one, the cells for a bridge."""

    def __init__(self, store: Store, base: Backbone | None, runtime: Runtime, grid: int, cache: Path | None) -> None:
        self.store, self.base, self.runtime, self.grid, self.cache = store, base, runtime, grid, cache
        self.folder = store.folder / (f"pictures-{base.revision}-{grid}" if base else f"pictures-{grid}")

    def check(self, record: Record) -> None:
        if not (self._path(record).exists() or Path(str(record.image)).exists()):
            raise InputError(f"{record.image}: is gone, and the language model has yet to see it")

    def __call__(self, record: Record) -> Tensors:
        if (found := load_checked(self._path(record))) is None:
            found = {name: tensor.half().cpu() for name, tensor in self._read(record).items()}
            save_checked(found, self._path(record))
        return {name: tensor.to(self.runtime.device).float().clone() for name, tensor in found.items()}

    def _read(self, record: Record) -> Tensors:
        photo, tower = load_photo(str(record.image)), self._tower
        if isinstance(tower, RegionEncoder):
            return {"tokens": cells_of(tower.encode([photo])[0].patches, self.grid)}
        patches, boxes = tower.patches(photo), self.store.regions_of(record)["box"].copy()
        return {"tokens": tower.picture_tokens(patches), "boxes": tower.box_tokens(patches, boxes)}

    @cached_property
    def _tower(self) -> PictureTower | RegionEncoder:
        if self.base:
            return PictureTower(self.base, self.runtime, self.grid, self.cache)
        return RegionEncoder(matching(self.store.lexicon.encoder, None, "--encoder"), self.runtime, self.cache)

    def _path(self, record: Record) -> Path:
        return self.folder / f"{record.first_row}.safetensors"
