"""The language model's own picture tower: tokens for the whole picture or a close look at it, and one for any box."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.io.files import read_json
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import FrozenLinear
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.boxes import Box, as_boxes
from diverse_asg.vision.region_encoder import STYLE
from diverse_asg.vision.tower import Tower
from diverse_asg.vision.tower_weights import load_weights

TOWER, CONNECTOR = "model.vision_model", "model.connector.modality_projection.proj.weight"


class PictureTower:
    """A vision transformer that sees a photo at the size that gives `grid` tokens a side."""

    def __init__(self, backbone: Backbone, runtime: Runtime, grid: int, cache: Path | None = None) -> None:
        config = backbone.vision_config("idefics3")
        self.block = read_json(backbone.folder / "config.json")["scale_factor"]  # patches a side that make one token
        self.grid, self.dtype, side = grid, runtime.dtype, grid * self.block * config["patch_size"]
        weights = load_weights(backbone, TOWER, ("model.connector.",), STYLE, runtime)
        cache = cache and cache / f"{backbone.revision}-{runtime.precision}-{side}"
        self.tower = Tower(weights.under(TOWER), config["num_attention_heads"], STYLE, cache, side)
        self.connector = FrozenLinear(weights[CONNECTOR].to(runtime.dtype), None)

    def patches(self, photo: Photo) -> Tensor:
        """(rows, columns, width)."""
        return self.tower([photo])[0].unflatten(0, (self.grid * self.block, -1))

    @torch.inference_mode()
    def picture_tokens(self, patches: Tensor) -> Tensor:
        """(grid * grid, the language model's width)."""
        blocks = patches.view(self.grid, self.block, self.grid, self.block, -1).transpose(1, 2)
        return self.connector(blocks.reshape(self.grid**2, -1)).float()

    @torch.inference_mode()
    def look_tokens(self, patches: Tensor, look: Box) -> Tensor:
        """The same for a close look, with no second pass of the tower: its patches are repeated to fill the grid."""
        corners = torch.tensor(look, dtype=torch.float32, device=patches.device) * len(patches)
        steps = (torch.arange(len(patches), device=patches.device) + 0.5) / len(patches)
        columns, rows = (
            corners[axis].lerp(corners[axis + 2], steps).long().clamp_max(len(patches) - 1) for axis in (0, 1)
        )
        return self.picture_tokens(patches[rows][:, columns].contiguous())

    @torch.inference_mode()
    def box_token(self, patches: Tensor, box: Box) -> Tensor:
        """A unit vector of the language model's width. The box is pooled to one block of patches."""
        corners = torch.from_numpy(as_boxes(box)).to(patches.device) * len(patches)
        columns, rows = (_pooling(corners[:, axis], corners[:, axis + 2], self.block, len(patches)) for axis in (0, 1))
        blocks = torch.einsum("bix,bjxw->bjiw", columns, torch.einsum("bjy,yxw->bjxw", rows, patches.float()))
        return F.normalize(self.connector(blocks.flatten(1).to(self.dtype)).float(), dim=-1)[0]


def _pooling(starts: Tensor, ends: Tensor, bins: int, side: int) -> Tensor:
    """(boxes, bins, side): the share of each bin that each row or column of patches fills."""
    starts = starts.clamp_max(side - 0.1)
    steps = torch.linspace(0, 1, bins + 1, device=starts.device)
    edges = starts[:, None] + (ends - starts).clamp_min(0.1)[:, None] * steps
    patches = torch.arange(side, device=starts.device)
    shared = torch.minimum(edges[:, 1:, None], patches + 1) - torch.maximum(edges[:, :-1, None], patches)
    return F.normalize(shared.clamp_min(0), p=1, dim=-1)
