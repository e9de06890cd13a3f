"""The vision transformer of SigLIP, OWL-ViT and SmolVLM. Its layers run in ONNX Runtime or in `transformers`."""

from __future__ import annotations

import copy
import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.io.console import tracked
from diverse_asg.models.backbone import Backbone, import_transformers
from diverse_asg.photo import Photo
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime, release_free_memory
from diverse_asg.runtime.linear import Linear, fp32_linear
from diverse_asg.runtime.scheduler import batched
from diverse_asg.runtime.tensor_files import load_checked, save_checked

log = logging.getLogger(__name__)

QUICK_GELU = 1.702  # quick_gelu(x) = swish(1.702 x) / 1.702
Encoder = Callable[[Tensor], Tensor]  # all layers, from and to (photos, tokens, width) in fp32


@dataclass(frozen=True)
class TowerConfig:
    """What a family of models fixes and its config file leaves out."""

    model_types: tuple[str, ...]
    prefix: str  # of the tower's tensors
    head_prefixes: tuple[str, ...] = ()  # of those that read its tokens
    heads: int = 12  # of attention, unless the file says otherwise
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[float, float, float] = (0.5, 0.5, 0.5)
    epsilon: float = 1e-6
    quick_gelu: bool = False

    def load_weights(self, backbone: Backbone, runtime: Runtime) -> Weights:
        """Without the layers' projections, unless those are in int8."""
        backbone.config(self.model_types)
        prefixes = (self.prefix, *self.head_prefixes)

        def read() -> dict[str, Tensor]:
            return backbone.tensors(lambda k: k.startswith(prefixes) and (".layers." not in k or "layer_norm" in k))

        def quantise() -> dict[str, Tensor]:
            """One layer at a time, so that a first run needs little more memory than the later ones."""
            weights = Weights(tensors := read(), runtime, self.epsilon).under(self.prefix)
            rotation = int8.rotation(weights["post_layernorm.weight"].numel())
            for layer in tracked("converting a vision tower to int8, once", weights.layers(), "layers"):
                layer = replace(layer, tensors={k: backbone.tensor(k) for k in backbone.files if layer.prefix in k})
                for name, quantised in quantise_layer(layer, rotation, self.quick_gelu).items():
                    tensors |= {f"{layer.prefix}{name}.{part}": t for part, t in quantised._asdict().items()}
                release_free_memory()
            return tensors | {f"{self.prefix}.rotation": rotation}

        return Weights(backbone.converted("int8", quantise) if runtime.int8 else read(), runtime, self.epsilon)


@dataclass(frozen=True)
class Weights:
    """The tensors under one prefix, on the device."""

    tensors: Mapping[str, Tensor]
    runtime: Runtime
    epsilon: float
    prefix: str = ""

    def under(self, prefix: str) -> Weights:
        return replace(self, prefix=f"{self.prefix}{prefix}.")

    def layers(self) -> list[Weights]:
        layers = (self.under(f"encoder.layers.{depth}") for depth in count())
        return list(takewhile(lambda layer: "layer_norm1.weight" in layer, layers))

    def __contains__(self, key: str) -> bool:
        return self.prefix + key in self.tensors

    def __getitem__(self, key: str) -> Tensor:
        # A copy, so that nothing keeps the mapped file in memory.
        return self.tensors[self.prefix + key].to(self.runtime.device, torch.float32, copy=True)

    def linear(self, name: str, gelu: bool = False) -> Linear:
        return fp32_linear(self[f"{name}.weight"], self[f"{name}.bias"], gelu)

    def norm(self, name: str) -> Linear:
        weight, bias, epsilon = self[f"{name}.weight"], self[f"{name}.bias"], self.epsilon
        return lambda x: F.layer_norm(x, weight.shape, weight, bias, epsilon)


class Tower:
    """Photos to normalised tokens. With a `cache` folder, each photo goes through the layers once ever."""

    def __init__(self, backbone: Backbone, config: TowerConfig, weights: Weights, cache: Path | None) -> None:
        self.runtime, weights = weights.runtime, weights.under(config.prefix)
        stated = backbone.config(config.model_types).get("vision_config") or {}
        self.heads = stated.get("num_attention_heads", config.heads)
        kernel = weights["embeddings.patch_embedding.weight"]
        self.width, _, self.patch, _ = kernel.shape
        self.positions = weights["embeddings.position_embedding.weight"]
        self.grid = int(len(self.positions) ** 0.5)
        has_class, has_bias = (f"embeddings.{key}" in weights for key in ("class_embedding", "patch_embedding.bias"))
        self.class_token = weights["embeddings.class_embedding"] if has_class else None
        bias = weights["embeddings.patch_embedding.bias"] if has_bias else None
        self.embed = fp32_linear(kernel.permute(0, 2, 3, 1).flatten(1), bias)
        mean, std = (torch.tensor(values, device=self.runtime.device) for values in (config.mean, config.std))
        self.scale, self.shift = (1 / (255 * std)).repeat(self.patch**2), (-mean / std).repeat(self.patch**2)
        self.pre_norm = weights.norm("pre_layernorm") if "pre_layernorm.weight" in weights else torch.nn.Identity()
        self.post_norm = weights.norm("post_layernorm")
        if self.runtime.int8:
            self.encoder = onnx_encoder(weights, weights.layers(), self.heads, config.quick_gelu)
        else:
            self.encoder = TransformersEncoder(backbone, config.prefix, self.runtime)
        self.cache, self._has_warned = cache and cache / f"{backbone.revision}-{self.runtime.precision}", False

    def resized(self, grid: int) -> Tower:
        """The same layers for so many patches a side. The tower must have no class token."""
        tower, square = copy.copy(self), self.positions.unflatten(0, (self.grid, -1)).permute(2, 0, 1)[None]
        tower.positions = F.interpolate(square, (grid, grid), mode="bicubic")[0].flatten(1).T.contiguous()
        tower.grid, tower.cache = grid, self.cache and self.cache.with_name(f"{self.cache.name}-{grid * self.patch}")
        return tower

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Photo]) -> list[Tensor]:
        """Each one's (tokens, width), in fp32."""
        found = [self._cached(photo, self.cache) for photo in photos] if self.cache else self._run(photos)
        return [tokens.to(self.runtime.device, torch.float32) for tokens in found]

    def _cached(self, photo: Photo, folder: Path) -> Tensor:
        """An entry that is absent or damaged is computed and written."""
        key = hashlib.sha256(repr(photo.image.size).encode() + photo.image.tobytes()).hexdigest()[:32]
        if entry := load_checked(path := folder / key[:2] / f"{key}.safetensors"):
            return entry["tokens"][0]
        [tokens] = self._run([photo])
        try:
            save_checked({"tokens": tokens[None].cpu()}, path)
        except OSError as error:
            if not self._has_warned:
                log.warning("cannot write to the cache %s, so later runs will compute again: %s", folder, error)
            self._has_warned = True
        return tokens

    def _run(self, photos: Sequence[Photo]) -> list[Tensor]:
        side = self.grid * self.patch
        pixels = [np.asarray(photo.image.resize((side, side), Image.Resampling.BICUBIC)) for photo in photos]
        return batched(self._forward, pixels) if self.runtime.batch > 1 else self._forward(pixels)

    def _forward(self, pixels: Sequence[np.ndarray]) -> list[Tensor]:
        patches = torch.from_numpy(np.stack(pixels)).to(self.runtime.device)
        patches = patches.view(-1, self.grid, self.patch, self.grid, self.patch * 3).transpose(2, 3)
        x = self.embed(torch.addcmul(self.shift, patches.reshape(len(pixels), self.grid**2, -1), self.scale)).float()
        if self.class_token is not None:
            x = torch.cat([self.class_token.expand(len(pixels), 1, -1), x], dim=1)
        return list(self.post_norm(self.encoder(self.pre_norm(x + self.positions))).to(self.runtime.dtype))


class TransformersEncoder:
    """In bf16, the norms and the residual stream stay fp32."""

    def __init__(self, backbone: Backbone, prefix: str, runtime: Runtime) -> None:
        transformers, self.runtime = import_transformers(), runtime
        build = transformers.AutoModel.from_config  # a lazy import, which fails on the meta device in PyTorch 2.7
        with torch.device("meta"):
            whole = build(transformers.AutoConfig.from_pretrained(backbone.folder))
        self.module = whole.vision_model.encoder.eval()
        self.module.config = whole.vision_model.config  # which OWL-ViT's encoder reads but lacks in transformers 5.0
        tensors = {
            key: backbone.tensor(f"{prefix}.encoder.{key}").to(torch.float32 if "norm" in key else runtime.dtype)
            for key in self.module.state_dict()
        }
        self.module.load_state_dict(tensors, assign=True)
        self.module.to(runtime.device)

    def __call__(self, x: Tensor) -> Tensor:
        with self.runtime.autocast():
            return self.module(x).last_hidden_state


def quantise_layer(layer: Weights, rotation: Tensor, quick_gelu: bool) -> dict[str, int8.Quantised]:
    """Attention's three projections become one. The norms' gains and quick GELU's factor are folded in."""

    def joined(*names: str, gains: tuple[float, float] = (1, 1)) -> tuple[Tensor, Tensor]:
        weight, bias = (torch.cat([layer[f"{name}.{kind}"] for name in names]) for kind in ("weight", "bias"))
        return weight.mul_(gains[0]), bias.mul_(gains[1])

    def reading(weight: Tensor, bias: Tensor, gain: Tensor, shift: Tensor) -> int8.Quantised:
        return int8.Quantised.of((weight * gain) @ rotation, bias + weight @ shift)

    def writing(weight: Tensor, bias: Tensor) -> int8.Quantised:
        return int8.Quantised.of(rotation.T @ weight, bias @ rotation)

    scale = QUICK_GELU if quick_gelu else 1.0
    return {
        "qkv": reading(*joined(*(f"self_attn.{part}_proj" for part in "qkv")), *joined("layer_norm1")),
        "out": writing(*joined("self_attn.out_proj")),
        "expand": reading(*joined("mlp.fc1", gains=(scale, scale)), *joined("layer_norm2")),
        "contract": writing(*joined("mlp.fc2", gains=(1 / scale, 1))),
    }


def onnx_encoder(weights: Weights, layers: Iterable[Weights], heads: int, quick_gelu: bool) -> Encoder:
    from diverse_asg.runtime.onnx_graph import GraphBuilder  # which no other number format needs to import

    graph, rotation = GraphBuilder(), weights["rotation"]

    def stored(layer: Weights, name: str) -> int8.Quantised:
        return int8.Quantised(*(layer.tensors[f"{layer.prefix}{name}.{part}"] for part in int8.Quantised._fields))

    def normed(x: str, layer: int8.Quantised) -> str:
        x = graph("LayerNormalization", x, torch.ones(len(rotation)), epsilon=weights.epsilon)
        return graph.normed_linear(x, layer)

    x = graph("MatMul", graph.input("photos", "tokens", len(rotation)), rotation)
    for layer in layers:
        qkv = graph.several(3, "Split", normed(x, stored(layer, "qkv")), axis=2, num_outputs=3)
        x = graph("Add", x, graph.linear(graph("MultiHeadAttention", *qkv, num_heads=heads), stored(layer, "out")))
        wide = normed(x, stored(layer, "expand"))
        wide = graph("QuickGelu", wide, alpha=1.0) if quick_gelu else graph("FastGelu", wide)
        x = graph("Add", x, graph.linear(wide, stored(layer, "contract"), activated=True))
    session = graph.compile([graph("MatMul", x, rotation.T)], weights.runtime.threads)
    return lambda x: session(x)[0]
