"""A photo as the language model's tokens: its own picture tower, then its connector."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import FrozenLinear
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.region_encoder import STYLE
from diverse_asg.vision.tower import Tower, load_weights

TOWER, CONNECTOR = "model.vision_model", "model.connector.modality_projection.proj.weight"


class PictureReader:
    def __init__(self, backbone: Backbone, runtime: Runtime, side: int, cache: Path | None = None) -> None:
        heads = backbone.vision_config("idefics3")["num_attention_heads"]
        weights = load_weights(backbone, TOWER, ("model.connector.",), STYLE, runtime)
        cache = cache and cache / f"{backbone.revision}-{runtime.precision}-{side}"
        self.tower = Tower(weights.under(TOWER), heads, STYLE, cache, side)
        self.connector = FrozenLinear(weights[CONNECTOR].to(runtime.dtype), None)
        self.block = read_json(backbone.folder / "config.json")["scale_factor"]  # patches a side that make one token
        if side % (self.tower.patch * self.block):
            raise InputError(f"model.picture_side is {side}; it must be a multiple of {self.tower.patch * self.block}")

    @torch.inference_mode()
    def __call__(self, photo: Photo) -> Tensor:
        """(tokens, width). In fp16, as training keeps them."""
        blocks = self.tower.grid // self.block
        patches = self.tower([photo]).view(blocks, self.block, blocks, self.block, -1)
        return self.connector(patches.transpose(1, 2).reshape(blocks**2, -1)).half()
