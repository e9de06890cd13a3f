"""A vision transformer's published tensors, in the runtime's number format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

import torch
from torch import Tensor

from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.heap import release_free_memory
from diverse_asg.runtime.linear import FrozenLinear
from diverse_asg.vision.backbone import Backbone

QUICK_GELU = 1.702  # quick_gelu(x) = swish(1.702 x) / 1.702


@dataclass(frozen=True)
class TowerStyle:
    """What a family of models fixes and its config file leaves out."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    epsilon: float
    quick_gelu: bool


@dataclass(frozen=True)
class Weights:
    """The tensors under one prefix, on the device."""

    tensors: Mapping[str, Tensor]
    runtime: Runtime
    epsilon: float
    prefix: str = ""

    def under(self, prefix: str) -> Weights:
        return replace(self, prefix=f"{self.prefix}{prefix}.")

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

    def read(prefixes: tuple[str, ...] = (tower, *heads), wanted: Callable[[str], bool] = bool) -> dict[str, Tensor]:
        return backbone.tensors(lambda key: key.startswith(prefixes) and wanted(key), runtime.dtype)

    def quantise() -> dict[str, Tensor]:
        """One layer at a time, so that a first run needs little more memory than the later ones."""
        tensors = read(wanted=lambda key: ".layers." not in key or "layer_norm" in key)
        weights = Weights(tensors, runtime, style.epsilon).under(tower)
        turn = int8.rotation(weights["post_layernorm.weight"].numel())
        for layer in layers_of(weights):
            parts = layer_parts(replace(layer, tensors=read((layer.prefix,))), style.quick_gelu)
            for name, quantised in int8.quantise_layer(parts, turn).items():
                tensors |= {f"{layer.prefix}{name}.{part}": tensor for part, tensor in quantised._asdict().items()}
            release_free_memory()
        return tensors | {f"{tower}.rotation": turn}

    return Weights(backbone.converted("int8", quantise) if runtime.int8 else read(), runtime, style.epsilon)


def layers_of(weights: Weights) -> Iterator[Weights]:
    layers = (weights.under(f"encoder.layers.{depth}") for depth in count())
    return takewhile(lambda layer: "layer_norm1.weight" in layer, layers)


def layer_parts(weights: Weights, quick_gelu: bool) -> dict[str, tuple[Tensor, Tensor]]:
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
