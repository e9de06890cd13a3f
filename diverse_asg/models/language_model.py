"""SmolVLM's language model, a Llama: the interface of its two back ends, and the weights that both read.

Both fold each norm's gain into the weights that follow it, and an adapter is stored for that form.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diverse_asg.errors import InputError
from diverse_asg.models.backbone import SMOLVLM, Backbone
from diverse_asg.models.kv_cache import KVCache
from diverse_asg.runtime.linear import Linear
from diverse_asg.runtime.tensor_files import row_reader

TEXT = "model.text_model."
EMBEDDINGS, LM_HEAD = f"{TEXT}embed_tokens.weight", "lm_head.weight"
# Under these names, stored adapters and converted weights fuse the projections that have one input.
PROJECTIONS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "expand": ("mlp.gate_proj", "mlp.up_proj"),
    "contract": ("mlp.down_proj",),
}
NORMS = {"qkv": "input_layernorm", "expand": "post_attention_layernorm"}  # before those that read the residual stream
# A config file leaves out what equals these defaults of `transformers`.
DEFAULTS = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "num_attention_heads": 32}
DEFAULTS |= {"vocab_size": 32000}

LoraLayer = Mapping[str, tuple[Tensor, Tensor]]  # for each of `PROJECTIONS`, (inputs, rank) and (rank, outputs)
LoraWeights = Mapping[int, LoraLayer]  # by depth


class ModelInput(NamedTuple):
    """One photo's input to a forward pass."""

    embeddings: Tensor  # (tokens, width)
    positions: Tensor
    attention_mask: Tensor  # (tokens, earlier tokens and these), true where one attends to the other
    kv_cache: KVCache  # of the earlier tokens
    adapter: str | None  # the name of the one that acts on them
    to_middle: bool = False  # whether only `ModelOutput.middle` is read, and nothing follows these tokens
    read: slice | list[int] = slice(None)  # the tokens whose states are wanted; of the others only keys and values are


class ModelOutput(NamedTuple):
    final: Tensor  # (the tokens that are read, width), normalised
    middle: Tensor  # the same two thirds of the way up, where a token still stands for itself
    kv_block: Tensor  # the keys and values of all these tokens


class LanguageModel(ABC):
    """Every text begins with the same few tokens, whose keys and values are `prefix_block`."""

    prefix_block: Tensor
    head: Linear  # from `ModelOutput.final` to the logits of `caption_vocab`
    other_logits: Linear  # and to those of all other tokens

    def __init__(self, backbone: Backbone, device: torch.device, caption_vocab: Sequence[int]) -> None:
        self.backbone, self.device, self.config = backbone, device, text_config(backbone)
        self.width, self.depth = self.config["hidden_size"], self.config["num_hidden_layers"]
        self.middle_depth = middle_layer(self.depth)
        self.other_vocab = sorted(set(range(self.config["vocab_size"])).difference(caption_vocab))
        self._columns = torch.tensor([*caption_vocab, *self.other_vocab], device=device).argsort()  # of each token
        self._read_rows = row_reader(backbone.files[EMBEDDINGS], EMBEDDINGS)
        self._embeddings = None if device.type == "cpu" else backbone.tensor(EMBEDDINGS).to(device)

    def embed(self, tokens: Sequence[int]) -> Tensor:
        """On a CPU only the rows that are looked up are read, so the table takes no memory."""
        if self._embeddings is None:
            return self._read_rows(tokens).float()
        return self._embeddings[list(tokens)].float()

    def whole_head(self, final: Tensor) -> Tensor:
        """The logits of all tokens."""
        return torch.cat([self.head(final), self.other_logits(final)], -1)[:, self._columns]

    @abstractmethod
    def run(self, inputs: Sequence[ModelInput]) -> list[ModelOutput]: ...


def middle_layer(depth: int) -> int:
    return 2 * depth // 3


def text_config(backbone: Backbone) -> dict[str, Any]:
    stated = backbone.config(SMOLVLM).get("text_config") or {}
    config: dict[str, Any] = DEFAULTS | {key: value for key, value in stated.items() if value is not None}
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if config.get("model_type", "llama") != "llama" or rope.get("rope_type", rope.get("type", "default")) != "default":
        raise InputError(f"{backbone.name}: its language model is not a plain Llama, as those of SmolVLM are")
    heads, theta = config["num_attention_heads"], rope.get("rope_theta", 10_000)
    implied = {"num_key_value_heads": heads, "head_dim": config["hidden_size"] // heads, "rope_theta": theta}
    return implied | {"rms_norm_eps": 1e-6} | config


def layer_weights(backbone: Backbone, depth: int) -> dict[str, Tensor]:
    """For each of `PROJECTIONS`, (outputs, inputs)."""

    def joined(*names: str) -> Tensor:
        return torch.cat([backbone.tensor(f"{TEXT}layers.{depth}.{name}.weight") for name in names]).float()

    weights = {name: joined(*parts) for name, parts in PROJECTIONS.items()}
    return weights | {name: weights[name] * joined(norm) for name, norm in NORMS.items()}


def head_weight(backbone: Backbone, tokens: Sequence[int]) -> Tensor:
    weight = backbone.tensor(LM_HEAD if LM_HEAD in backbone.files else EMBEDDINGS)  # a tied one is stored once
    return weight[torch.tensor(tokens)].float().mul_(backbone.tensor(f"{TEXT}norm.weight"))


def rotate_lora_weights(lora: LoraWeights, rotation: Tensor) -> LoraWeights:
    """For int8. An adapter is stored for the residual stream as published, so that it serves in every number format."""
    return {
        depth: {name: (rotation.T @ a, b) if name in NORMS else (a, b @ rotation) for name, (a, b) in layer.items()}
        for depth, layer in lora.items()
    }
