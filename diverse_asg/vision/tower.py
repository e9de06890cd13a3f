"""The vision transformer that both backbones are built on, for inference only.

It reads the published tensors directly: `transformers` takes longer to import than a photo takes to caption.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.photo import Photo
from diverse_asg.runtime.linear import FrozenLinear
from diverse_asg.vision.token_cache import TokenCache
from diverse_asg.vision.tower_layers import Layer, int8_layers
from diverse_asg.vision.tower_weights import TowerStyle, Weights, layers_of


class Tower:
    """Photos to normalised tokens. With a `cache` folder, each photo goes through the layers once ever."""

    def __init__(
        self, weights: Weights, heads: int, style: TowerStyle, cache: Path | None = None, side: int | None = None
    ) -> None:
        """With a `side` in pixels, the position embeddings are resized to it; the tower has no class token then."""
        self.runtime = weights.runtime
        kernel = weights["embeddings.patch_embedding.weight"]
        self.width, _, self.patch, _ = kernel.shape
        self.positions = weights["embeddings.position_embedding.weight"]
        self.grid = int(len(self.positions) ** 0.5)
        if side is not None:
            square, self.grid = self.positions.unflatten(0, (self.grid, -1)).permute(2, 0, 1)[None], side // self.patch
            self.positions = F.interpolate(square, (self.grid, self.grid), mode="bicubic")[0].flatten(1).T.contiguous()
        has_class = "embeddings.class_embedding" in weights
        self.class_token = weights["embeddings.class_embedding"] if has_class else None
        has_bias = "embeddings.patch_embedding.bias" in weights
        self.embed = FrozenLinear(
            kernel.permute(0, 2, 3, 1).flatten(1).to(self.runtime.dtype),
            weights["embeddings.patch_embedding.bias"].to(self.runtime.dtype) if has_bias else None,
        )
        mean, std = (torch.tensor(values, device=self.runtime.device) for values in (style.mean, style.std))
        self.scale, self.shift = (1 / (255 * std)).repeat(self.patch**2), (-mean / std).repeat(self.patch**2)
        self.pre_norm = weights.norm("pre_layernorm") if "pre_layernorm.weight" in weights else torch.nn.Identity()
        self.post_norm = weights.norm("post_layernorm")
        self.layers: list[Callable[[Tensor], Tensor]]
        if self.runtime.int8:
            self.layers = [int8_layers(weights, layers_of(weights), heads, style.quick_gelu)]
        else:
            self.layers = [Layer(layer, heads, len(self.positions), style.quick_gelu) for layer in layers_of(weights)]
        self.cache = TokenCache(cache) if cache else None

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Photo]) -> Tensor:
        """(photos, tokens, width), in the runtime's dtype."""
        if self.cache is None:
            return self._run(photos)
        cached = (self.cache.tokens(photo, partial(self._run, [photo])) for photo in photos)
        return torch.cat([tokens.to(self.runtime.device) for tokens in cached])

    def _run(self, photos: Sequence[Photo]) -> Tensor:
        side = self.grid * self.patch
        pixels = np.stack([np.asarray(photo.image.resize((side, side), Image.Resampling.BICUBIC)) for photo in photos])
        patches = torch.from_numpy(pixels).to(self.runtime.device)
        patches = patches.view(-1, self.grid, self.patch, self.grid, self.patch * 3).transpose(2, 3)
        patches = torch.addcmul(self.shift, patches.reshape(len(photos), self.grid**2, -1), self.scale)
        x = self.embed(patches.to(self.runtime.dtype)).float()
        if self.class_token is not None:
            x = torch.cat([self.class_token.expand(len(photos), 1, -1), x], dim=1)
        x = self.pre_norm(x + self.positions)
        for layer in self.layers:
            x = layer(x)
        return self.post_norm(x).to(self.runtime.dtype)
