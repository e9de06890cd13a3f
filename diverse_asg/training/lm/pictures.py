"""Training photos as the bridge takes them. Each is read once, and then kept beside the store's regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from torch import Tensor

from diverse_asg.data.records import Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.lm.bridge import cells_of
from diverse_asg.errors import InputError
from diverse_asg.io.console import progress
from diverse_asg.photo import Photo, load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.tensor_files import load_checked, save_checked
from diverse_asg.runtime.world import World
from diverse_asg.training.lm.own_tower import OwnTower, imitation
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.region_encoder import RegionEncoder
from diverse_asg.vision.scene import matching


class Pictures:
    def __init__(self, store: Store, runtime: Runtime, grid: int, cache: Path | None) -> None:
        self.store, self.runtime, self.grid, self.cache = store, runtime, grid, cache
        self.folder = store.folder / f"pictures-{grid}"

    @cached_property
    def _encoder(self) -> RegionEncoder:
        return RegionEncoder(matching(self.store.lexicon.encoder, None, "--encoder"), self.runtime, self.cache)

    def check(self, record: Record) -> None:
        if not (_path(self.folder, record).exists() or Path(str(record.image)).exists()):
            raise InputError(f"{record.image}: is gone, and the language model has yet to see it")

    def __call__(self, record: Record) -> Tensor:
        cells = _kept(self.folder, record, lambda photo: cells_of(self._encoder.encode([photo])[0].patches, self.grid))
        return cells.to(self.runtime.device)

    def first_bridge(self, base: Backbone, records: Sequence[Record]) -> dict[str, Tensor]:
        """The weights that best give what the base model's own tower makes of these photos."""
        world, folder = World.join(str(self.runtime.device)), self.folder / base.revision
        tower = OwnTower(base, self.runtime, self.grid, self.cache)
        with progress("fitting the bridge", len(world.share(records)), "photos") as advance:
            pairs = []
            for record in world.share(records):
                pairs.append((self(record).cpu(), _kept(folder, record, lambda photo: tower(photo).half())))
                advance(1)
        shares = world.gather(pairs)
        return imitation(shares[at % world.size][at // world.size] for at in range(len(records)))


def _kept(folder: Path, record: Record, compute: Callable[[Photo], Tensor]) -> Tensor:
    if (found := load_checked(path := _path(folder, record))) is None:
        save_checked(found := {"tokens": compute(load_photo(str(record.image))).cpu()}, path)
    return found["tokens"].clone()


def _path(folder: Path, record: Record) -> Path:
    return folder / f"{record.first_row}.safetensors"
