"""The language model's own picture tower: tokens for the whole picture or a close look at it, and one for any box."""

from __future__ import annotations

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.models.backbone import SMOLVLM, Backbone
from diverse_asg.models.tower import Tower, TowerConfig
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import fp32_linear
from diverse_asg.vision.boxes import Box, as_boxes

TOWER = TowerConfig(model_types=SMOLVLM, prefix="model.vision_model", head_prefixes=("model.connector.",), heads=16)
CONNECTOR = "model.connector.modality_projection.proj.weight"
CROP_SIDE = 0.75  # of the picture's grid; on val, small boxes were named and described no better with all of it


class PictureTower:
    """A vision transformer that sees a photo at the size that gives `grid` tokens a side."""

    def __init__(self, backbone: Backbone, runtime: Runtime, grid: int, cache: Path | None = None) -> None:
        self.block = backbone.config(SMOLVLM).get("scale_factor", 2)  # patches a side of one token
        weights = TOWER.load_weights(backbone, runtime)
        tower = Tower(backbone, TOWER, weights, cache)
        self.tower = tower.resized(grid * self.block)
        self.crop_tower = tower.resized(math.ceil(CROP_SIDE * grid) * self.block)
        self.connector = fp32_linear(weights[CONNECTOR], None)

    def patches(self, photo: Photo) -> Tensor:
        """(rows, columns, width)."""
        return _patches(self.tower, photo)

    @torch.inference_mode()
    def picture_tokens(self, patches: Tensor) -> Tensor:
        """(tokens, the language model's width): one for each block of patches."""
        side = len(patches) // self.block
        blocks = patches.view(side, self.block, side, self.block, -1).transpose(1, 2)
        return self.connector(blocks.reshape(side**2, -1)).float()

    @torch.inference_mode()
    def look_tokens(self, patches: Tensor, look: Box) -> Tensor:
        """The same for a close look, with no second pass of the tower: its patches are repeated to fill the grid."""
        corners = torch.tensor(look, dtype=torch.float32, device=patches.device) * len(patches)
        steps = (torch.arange(len(patches), device=patches.device) + 0.5) / len(patches)
        columns, rows = (
            corners[axis].lerp(corners[axis + 2], steps).long().clamp_max(len(patches) - 1) for axis in (0, 1)
        )
        return self.picture_tokens(patches[rows][:, columns].contiguous())

    def crop_tokens(self, crop: Photo) -> Tensor:
        """Fewer of them for a small part of the picture, from a pass of the tower at half the cost."""
        return self.picture_tokens(_patches(self.crop_tower, crop))

    @torch.inference_mode()
    def box_token(self, patches: Tensor, box: Box) -> Tensor:
        """A unit vector of the language model's width. The box is pooled to one block of patches."""
        corners = torch.from_numpy(as_boxes(box)).to(patches.device) * len(patches)
        columns, rows = (_pooling(corners[:, axis], corners[:, axis + 2], self.block, len(patches)) for axis in (0, 1))
        blocks = torch.einsum("bix,bjxw->bjiw", columns, torch.einsum("bjy,yxw->bjxw", rows, patches))
        return F.normalize(self.connector(blocks.flatten(1)).float(), dim=-1)[0]


def _patches(tower: Tower, photo: Photo) -> Tensor:
    return tower([photo])[0].unflatten(0, (tower.grid, -1))


def _pooling(starts: Tensor, ends: Tensor, bins: int, side: int) -> Tensor:
    """(boxes, bins, side): the share of each bin that each row or column of patches fills."""
    starts = starts.clamp_max(side - 0.1)
    steps = torch.linspace(0, 1, bins + 1, device=starts.device)
    edges = starts[:, None] + (ends - starts).clamp_min(0.1)[:, None] * steps
    patches = torch.arange(side, device=starts.device)
    shared = torch.minimum(edges[:, 1:, None], patches + 1) - torch.maximum(edges[:, :-1, None], patches)
    return F.normalize(shared.clamp_min(0), p=1, dim=-1)
