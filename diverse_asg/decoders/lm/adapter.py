"""All that is trained of the language-model decoder: low-rank changes (LoRA), and a pointer to nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from diverse_asg.decoders.lm.base import LowRank
from diverse_asg.decoders.lm.bridge import Bridge

POINTER_WIDTH = 64
NODE_KINDS = 32  # a node's role and its place in the speaking order; see `prompt.Prompt`


class AdapterConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rank: int = Field(default=16, ge=1, le=256)
    first_layer: int = Field(default=10, ge=0)  # the layers below it stay as they are
    grid: int = Field(default=8, ge=1, le=32)  # the picture becomes so many tokens a side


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
        self.word, self.node = nn.Linear(width, POINTER_WIDTH), nn.Linear(width, POINTER_WIDTH, bias=False)
        self.bridge = None if encoder_width is None else Bridge(config.grid, encoder_width, width)
        self.kinds = nn.Parameter(0.5 * torch.randn(NODE_KINDS, POINTER_WIDTH))

    def forward(self, loss: Callable[[Adapter], Tensor]) -> Tensor:
        """DistributedDataParallel shares gradients only for what was computed inside this call."""
        return loss(self)

    def changes(self) -> dict[int, LowRank]:
        layers: dict[int, Any] = {}
        for key, down in self.down.items():
            depth, name = key.split("_")
            layers.setdefault(int(depth), {})[name] = down, self.up[key]
        return layers

    def point(self, words: Tensor, nodes: Tensor, kinds: list[int]) -> Tensor:
        """(words, nodes) logits, from the hidden states of a caption's tokens and of its nodes' tokens."""
        return self.word(words) @ (self.node(nodes) + self.kinds[kinds]).T * POINTER_WIDTH**-0.5
