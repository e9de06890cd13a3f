"""All that is trained of the language-model decoder, low-rank changes (LoRA), and its files in a model folder."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.decoders.checkpoint import ADAPTER, Part, load_part, save_part
from diverse_asg.io.files import read_json
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import TOKENIZER
from diverse_asg.models.language_model import LoraLayer, middle_layer, text_config
from diverse_asg.models.vision import matching
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.vision.detector import BackboneId

CAPTIONS, WRITER = "captions", "writer"  # the names under which the language model holds them
POINTER = ("word.weight", "word.bias", "node.weight", "kinds")  # stored by releases that aligned words with a pointer
# A bridge's weights are stored larger by this factor, so that they learn more slowly than the rest of the adapter.
WEIGHT_SCALE = 0.3
OPTION = "--language-model"


class AdapterConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rank: int = Field(default=16, ge=1, le=256)
    first_layer: int = Field(default=10, ge=0)  # the layers below it stay as they are
    grid: int = Field(default=8, ge=1, le=32)  # the picture becomes so many tokens a side
    close_looks: bool = False  # whether it learns from them, and so gets them when it captions


class Adapter(nn.Module):
    """The trained weights for a model with the config `base`. With an `encoder_width`, it has a bridge and no boxes."""

    def __init__(self, config: AdapterConfig, base: dict[str, Any], encoder_width: int | None = None) -> None:
        super().__init__()
        self.config, width, inner = config, base["hidden_size"], base["intermediate_size"]
        queries, keys = (base[name] * base["head_dim"] for name in ("num_attention_heads", "num_key_value_heads"))
        shapes = {"qkv": (width, queries + 2 * keys), "out": (queries, width)}
        shapes |= {"expand": (width, 2 * inner), "contract": (inner, width)}
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        for depth in range(config.first_layer, base["num_hidden_layers"]):
            for name, (inputs, outputs) in shapes.items():
                self.down[f"{depth}_{name}"] = nn.Parameter(torch.randn(inputs, config.rank) * inputs**-0.5)
                self.up[f"{depth}_{name}"] = nn.Parameter(torch.zeros(config.rank, outputs))
        self.bridge = None if encoder_width is None else Bridge(config.grid, encoder_width, width)
        self.register_load_state_dict_pre_hook(_drop_pointer)

    def forward(self, loss: Callable[[Adapter], Tensor]) -> Tensor:
        """DistributedDataParallel shares gradients only for what was computed inside this call."""
        return loss(self)

    def changes(self) -> dict[int, LoraLayer]:
        layers: dict[int, Any] = {}
        for key, down in self.down.items():
            depth, name = key.split("_")
            layers.setdefault(int(depth), {})[name] = down, self.up[key]
        return layers


class JudgeAdapter(Adapter):
    """It ends at the middle layer, whose hidden state gives the log-odds that a caption is true."""

    HEAD_SCALE = 0.05  # so that the output layer learns more slowly than the rest

    def __init__(self, config: AdapterConfig, base: dict[str, Any]) -> None:
        super().__init__(config, base | {"num_hidden_layers": middle_layer(base["num_hidden_layers"]) + 1})
        self.head = nn.Linear(base["hidden_size"], 1)

    def logits(self, states: Tensor) -> Tensor:
        return F.linear(states.float(), self.HEAD_SCALE * self.head.weight, self.head.bias)[:, 0]


def _drop_pointer(_: Adapter, stored: dict[str, Tensor], *__: object) -> None:
    for key in POINTER:
        stored.pop(key, None)


class Bridge(nn.Module):
    """How an adapter without a picture tower sees: a linear map from the region encoder, and a bias for each cell."""

    def __init__(self, grid: int, encoder_width: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(encoder_width, width))
        self.places = nn.Parameter(torch.zeros(grid**2, width))

    def forward(self, cells: Tensor) -> Tensor:
        return torch.addmm(self.places, cells.float(), self.weight, alpha=WEIGHT_SCALE).float()


def cells_of(patches: Tensor, grid: int) -> Tensor:
    """(cells, width), from the encoder's (patches, width). In fp16, as training keeps them."""
    square = patches.float().unflatten(0, (int(len(patches) ** 0.5), -1)).permute(2, 0, 1)[None]
    return F.interpolate(square, (grid, grid), mode="bilinear", antialias=True)[0].flatten(1).T.half().contiguous()


def find_base(name: str) -> Backbone:
    return Backbone.find(name, OPTION, (TOKENIZER,))


def save_adapter(adapter: Adapter, base: Backbone, folder: Path, name: str = ADAPTER) -> None:
    about = {"base": vars(BackboneId(base.name, base.revision)), "config": adapter.config.model_dump()}
    bridge = {} if adapter.bridge is None else {"encoder_width": len(adapter.bridge.weight)}
    save_part(folder, name, adapter, about | bridge)


def load_adapter(folder: Path, language_model: str | None) -> tuple[Adapter, Backbone]:
    """`language_model` is a folder with the base model, in place of the one that the adapter names."""
    bases = []

    def build(content: dict[str, Any]) -> Adapter:
        bases.append(matching(BackboneId(**content["base"]), language_model, OPTION, (TOKENIZER,)))
        return Adapter(AdapterConfig(**content["config"]), text_config(bases[0]), content.get("encoder_width"))

    return load_part(folder, ADAPTER, build), bases[0]


def load_shipped(name: str, kind: Callable[[AdapterConfig, dict[str, Any]], Part], base: Backbone) -> Part | None:
    """The writer or the judge, which serve every decoder that has their base model."""
    if read_json(SHIPPED_MODEL / f"{name}.json")["base"]["revision"] != base.revision:
        return None
    return load_part(SHIPPED_MODEL, name, lambda content: kind(AdapterConfig(**content["config"]), text_config(base)))
