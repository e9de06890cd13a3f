"""SigLIP as the `RegionEncoder`: it sees a photo once, and then any box of it becomes a feature."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from diverse_asg.models.backbone import Backbone
from diverse_asg.models.tower import Tower, TowerConfig
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.boxes import Array, area, intersection
from diverse_asg.vision.scene import EncodedPhoto

TOWER = TowerConfig(model_types=("siglip",), prefix="vision_model")


class Siglip:
    def __init__(self, backbone: Backbone, runtime: Runtime, cache: Path | None = None) -> None:
        weights = TOWER.load_weights(backbone, runtime)
        self.device, self.tower = runtime.device, Tower(backbone, TOWER, weights, cache)
        self.width, self.heads, self.revision = self.tower.width, self.tower.heads, backbone.revision

        head = weights.under("vision_model.head")
        query_weight, key_weight, self.value_weight = head["attention.in_proj_weight"].chunk(3)
        query_bias, _, self.value_bias = head["attention.in_proj_bias"].chunk(3)
        probe = F.linear(head["probe"].flatten(), query_weight, query_bias).view(self.heads, 1, -1)
        # The probe is constant, so it folds into the key projection; the key bias cancels in the softmax.
        self.probe = (probe @ key_weight.view(self.heads, -1, self.width))[:, 0] * probe.shape[-1] ** -0.5
        self.out, self.norm = head.linear("attention.out_proj"), head.norm("layernorm")
        self.fc1, self.fc2 = head.linear("mlp.fc1", gelu=True), head.linear("mlp.fc2")

        edges = np.linspace(0, 1, self.tower.grid + 1, dtype=np.float32)
        x, y = np.meshgrid(edges, edges)
        self.cells = np.stack([x[:-1, :-1], y[:-1, :-1], x[1:, 1:], y[1:, 1:]], axis=-1).reshape(-1, 4)

    @torch.inference_mode()
    def encode(self, photos: Sequence[Photo]) -> list[EncodedPhoto]:
        encoded = []
        for tokens in self.tower(photos):
            values = F.linear(tokens, self.value_weight, self.value_bias).unflatten(-1, (self.heads, -1))
            encoded.append(EncodedPhoto(tokens, self.probe @ tokens.T, values.transpose(0, 1).contiguous()))
        return encoded

    @torch.inference_mode()
    def pool(self, photo: EncodedPhoto, boxes: Array) -> Array:
        """(boxes, width) unit vectors: SigLIP's own pooling, each patch weighted by the share of it that a box covers.

        The whole picture's box gives SigLIP's image embedding.
        """
        cover = torch.from_numpy(intersection(boxes, self.cells) / area(self.cells)).to(self.device)
        attention = (photo.scores[:, None] + cover.clamp_min(1e-20).log()).softmax(-1)
        x = self.out((attention @ photo.values).transpose(0, 1).flatten(1))
        x += self.fc2(self.fc1(self.norm(x)))
        return F.normalize(x, dim=-1).cpu().numpy()
