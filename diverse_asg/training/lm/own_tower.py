"""The language model's own picture tower. Captioning never runs it: it only gives a new bridge its start."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from diverse_asg.decoders.lm.bridge import PACE
from diverse_asg.io.files import read_json
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import FrozenLinear
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.region_encoder import STYLE
from diverse_asg.vision.tower import Tower
from diverse_asg.vision.tower_weights import load_weights

TOWER, CONNECTOR = "model.vision_model", "model.connector.modality_projection.proj.weight"
RIDGE, RESTORED = 2e4, 0.7


class OwnTower:
    """It sees a photo at the size that gives `grid` tokens a side."""

    def __init__(self, backbone: Backbone, runtime: Runtime, grid: int, cache: Path | None = None) -> None:
        config = backbone.vision_config("idefics3")
        self.block = read_json(backbone.folder / "config.json")["scale_factor"]  # patches a side that make one token
        self.grid, side = grid, grid * self.block * config["patch_size"]
        weights = load_weights(backbone, TOWER, ("model.connector.",), STYLE, runtime)
        cache = cache and cache / f"{backbone.revision}-{runtime.precision}-{side}"
        self.tower = Tower(weights.under(TOWER), config["num_attention_heads"], STYLE, cache, side)
        self.connector = FrozenLinear(weights[CONNECTOR].to(runtime.dtype), None)

    @torch.inference_mode()
    def __call__(self, photo: Photo) -> Tensor:
        """(tokens, width)."""
        patches = self.tower([photo]).view(self.grid, self.block, self.grid, self.block, -1)
        return self.connector(patches.transpose(1, 2).reshape(self.grid**2, -1)).float()


def imitation(pairs: Iterable[tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
    """A bridge's weights, by ridge regression from each photo's cells to its tokens.

    Regression shrinks what it predicts, which the language model reads as a faint picture, so the spread is restored.
    """
    x, y = (torch.stack(column).float() for column in zip(*pairs, strict=True))
    own, wanted = (x - x.mean(0)).flatten(0, 1), (y - y.mean(0)).flatten(0, 1)
    weight = torch.linalg.solve(
        (own.T @ own).double() + RIDGE * torch.eye(own.shape[1]), (own.T @ wanted).double()
    ).float()
    weight *= RESTORED * wanted.norm() / (own @ weight).norm().clamp_min(1e-6)
    return {"weight": weight.contiguous() / PACE, "places": y.mean(0) - x.mean(0) @ weight}
