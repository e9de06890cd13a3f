"""The vision transformer that both backbones are built on, for inference only.

It reads the published tensors directly: `transformers` takes longer to import than a photo takes to caption.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.photo import Photo
from diverse_asg.runtime import int8
from diverse_asg.runtime.attention import attend
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import Activation, FrozenLinear, for_rows
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.token_cache import TokenCache

QUICK_GELU = 1.702  # quick_gelu(x) = swish(1.702 x) / 1.702


@dataclass(frozen=True)
class TowerStyle:
    """What a family of models fixes and its config file leaves out."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    epsilon: float
    quick_gelu: bool


class Weights:
    """The tensors under one prefix, on the device."""

    def __init__(self, tensors: Mapping[str, Tensor], runtime: Runtime, epsilon: float, prefix: str = "") -> None:
        self.tensors, self.runtime, self.epsilon, self.prefix = tensors, runtime, epsilon, prefix

    def under(self, prefix: str) -> Weights:
        return Weights(self.tensors, self.runtime, self.epsilon, f"{self.prefix}{prefix}.")

    def __contains__(self, key: str) -> bool:
        return self.prefix + key in self.tensors

    def __getitem__(self, key: str) -> Tensor:
        # A copy, so that nothing keeps the mapped file in memory.
        return self.tensors[self.prefix + key].to(self.runtime.device, copy=True)

    def linear(self, name: str, dtype: torch.dtype | None = None, **options: Any) -> FrozenLinear:
        dtype = dtype or self.runtime.dtype
        return FrozenLinear(self[f"{name}.weight"].to(dtype), self[f"{name}.bias"].to(dtype), **options)

    def norm(self, name: str) -> torch.nn.LayerNorm:
        weight, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        norm = torch.nn.LayerNorm(len(weight), self.epsilon, device=weight.device).requires_grad_(False)
        norm.load_state_dict({"weight": weight, "bias": bias})
        return norm


def load_weights(
    backbone: Backbone, tower: str, heads: tuple[str, ...], style: TowerStyle, runtime: Runtime
) -> Weights:
    """The tensors under the prefixes `tower` and `heads`, in the runtime's number format."""

    def read() -> dict[str, Tensor]:
        return backbone.tensors(lambda key: key.startswith((tower, *heads)), runtime.dtype)

    def quantise() -> dict[str, Tensor]:
        floats = read()
        weights = Weights(floats, runtime, style.epsilon).under(tower)
        turn = int8.rotation(weights["post_layernorm.weight"].numel())
        tensors = {key: tensor for key, tensor in floats.items() if ".layers." not in key or "layer_norm" in key}
        for layer in _layers(weights):
            for name, quantised in int8.quantise_layer(_layer_parts(layer, style.quick_gelu), turn).items():
                tensors |= {f"{layer.prefix}{name}.{part}": tensor for part, tensor in quantised._asdict().items()}
        return tensors | {f"{tower}.rotation": turn}

    return Weights(backbone.converted("int8", quantise) if runtime.int8 else read(), runtime, style.epsilon)


def _layers(weights: Weights) -> Iterator[Weights]:
    layers = (weights.under(f"encoder.layers.{depth}") for depth in count())
    return takewhile(lambda layer: "layer_norm1.weight" in layer, layers)


def _layer_parts(weights: Weights, quick_gelu: bool) -> dict[str, tuple[Tensor, Tensor]]:
    """Weights and biases, with the three projections of attention as one, and quick GELU's factor folded in."""

    def joined(*names: str, gains: tuple[float, float] = (1, 1)) -> tuple[Tensor, Tensor]:
        weight, bias = (torch.cat([weights[f"{name}.{kind}"] for name in names]) for kind in ("weight", "bias"))
        return weight.mul_(gains[0]), bias.mul_(gains[1])

    scale = QUICK_GELU if quick_gelu else 1.0
    return {
        "norm1": joined("layer_norm1"),
        "qkv": joined(*(f"self_attn.{part}_proj" for part in "qkv")),
        "out": joined("self_attn.out_proj"),
        "norm2": joined("layer_norm2"),
        "expand": joined("mlp.fc1", gains=(scale, scale)),
        "contract": joined("mlp.fc2", gains=(1 / scale, 1)),
    }


class Layer:
    def __init__(self, weights: Weights, heads: int, tokens: int, quick_gelu: bool) -> None:
        self.heads, self.dtype = heads, weights.runtime.dtype
        activation: Activation = "swish" if quick_gelu else "gelu"
        endings: dict[str, Activation] = {"qkv": "none", "out": "none", "expand": activation, "contract": "none"}
        built: list[Callable[[Tensor], Tensor]] = []
        if weights.runtime.int8:
            for name, ending in endings.items():
                stored = int8.Quantised(*(weights[f"{name}.{part}"] for part in int8.Quantised._fields))
                if name in ("qkv", "expand"):
                    built.append(int8.NormedLinear(stored, tokens, weights.epsilon, ending))
                else:
                    built.append(int8.Linear(stored, tokens))
            built += [torch.nn.Identity()] * 2  # the norms are part of `qkv` and `expand`
        else:
            parts = _layer_parts(weights, quick_gelu)
            for name, ending in endings.items():
                weight, bias = parts[name]
                built.append(for_rows(weight.to(self.dtype), bias.to(self.dtype), ending, tokens))
            built += [weights.norm("layer_norm1"), weights.norm("layer_norm2")]
        self.qkv, self.out, self.expand, self.contract, self.norm1, self.norm2 = built

    def __call__(self, x: Tensor) -> Tensor:
        """The residual stream `x` (photos, tokens, width) stays fp32 and is updated in place."""
        qkv = self.qkv(self.norm1(x).to(self.dtype))
        mixed = attend(*qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4))
        x += self.out(mixed.transpose(1, 2).flatten(2))
        x += self.contract(self.expand(self.norm2(x).to(self.dtype)))
        return x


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
        self.layers = [Layer(layer, heads, len(self.positions), style.quick_gelu) for layer in _layers(weights)]
        self.rotation = weights["rotation"] if self.runtime.int8 else None
        self.cache = TokenCache(cache, len(self.positions), self.runtime.dtype, self.post_norm) if cache else None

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
        x = x if self.rotation is None else x @ self.rotation
        for layer in self.layers:
            x = layer(x)
        x = x if self.rotation is None else x @ self.rotation.T
        return self.post_norm(x).to(self.runtime.dtype)
