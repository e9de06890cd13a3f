"""OWL-ViT as a `Detector`, queried with the lexicon's nouns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.models.backbone import Backbone
from diverse_asg.models.tower import Tower, TowerConfig
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import fp32_linear
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.detector import Detections, DetectorLexicon

TOWER = TowerConfig(
    model_types=("owlvit",),
    prefix="owlvit.vision_model",
    head_prefixes=("class_head.", "box_head.", "layer_norm."),
    mean=(0.48145466, 0.4578275, 0.40821073),
    std=(0.26862954, 0.26130258, 0.27577711),
    epsilon=1e-5,
    quick_gelu=True,
)
MAX_DETECTIONS = 96


class OwlVit:
    def __init__(
        self, backbone: Backbone, lexicon: DetectorLexicon, runtime: Runtime, cache: Path | None = None
    ) -> None:
        weights = TOWER.load_weights(backbone, runtime)
        self.tower, self.norm = Tower(backbone, TOWER, weights, cache), weights.norm("layer_norm")
        self.embed, self.shift, self.scale = (
            weights.linear(f"class_head.{name}") for name in ("dense0", "logit_shift", "logit_scale")
        )
        self.box_layers = [weights.linear(f"box_head.dense{depth}") for depth in range(3)]
        queries = F.normalize(torch.from_numpy(lexicon.queries), dim=-1).to(runtime.device)
        self.match = fp32_linear(queries, None)
        self.noun_weights = torch.from_numpy(lexicon.noun_weights).to(runtime.device)

        grid = self.tower.grid
        steps = torch.arange(1, grid + 1, device=runtime.device) / grid
        centres = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).view(-1, 2)
        anchors = torch.cat([centres, torch.full_like(centres, 1 / grid)], dim=-1)
        self.box_bias = (anchors + 1e-4).log() - (1e-4 - anchors).log1p()

    @torch.inference_mode()
    def detect(self, photos: Sequence[Photo]) -> list[Detections]:
        return [self._heads(tokens) for tokens in self.tower(photos)]

    def _heads(self, tokens: Tensor) -> Detections:
        x = self.norm(tokens[1:] * tokens[0])
        embeddings = F.normalize(self.embed(x), dim=-1)
        shift, scale = self.shift(x), F.elu(self.scale(x)) + 1
        highest = (self.match(embeddings).amax(-1, keepdim=True) + shift) * scale
        best = highest[:, 0].topk(min(MAX_DETECTIONS, len(x))).indices
        scores = ((self.match(embeddings[best]) + shift[best]) * scale[best]).sigmoid() * self.noun_weights

        first, second, last = self.box_layers
        centre, size = (last(F.gelu(second(F.gelu(first(x[best]))))) + self.box_bias[best]).sigmoid().chunk(2, dim=-1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], dim=-1).clamp(0, 1)
        ask = partial(_ask, embeddings[best].cpu(), shift[best].cpu(), scale[best].cpu())
        return Detections(boxes.cpu().numpy(), scores.cpu().numpy(), ask)


def _ask(embeddings: Tensor, shift: Tensor, scale: Tensor, queries: Array) -> Array:
    return ((embeddings @ torch.from_numpy(queries).T + shift) * scale).sigmoid().numpy()
