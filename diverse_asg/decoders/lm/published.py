"""The tensors of SmolVLM's language model, a Llama, read directly: as published, or turned and in int8."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.runtime import int8
from diverse_asg.vision.backbone import Backbone

TEXT = "model.text_model."
PRODUCTS = ("qkv", "out", "expand", "contract")
READERS = ("qkv", "expand")  # of the residual stream; the other two write to it


def text_config(backbone: Backbone) -> dict[str, Any]:
    config = read_json(backbone.folder / "config.json")
    if config.get("model_type") != "idefics3":
        raise InputError(f"{backbone.name}: is a {config.get('model_type')} model, but an idefics3 one is needed")
    return dict(config["text_config"])


def embeddings(backbone: Backbone) -> Tensor:
    return backbone.tensor(f"{TEXT}embed_tokens.weight").bfloat16()


def layer_weights(backbone: Backbone, depth: int) -> dict[str, Tensor]:
    """The gain of each norm is folded into the weights that follow it."""

    def joined(*names: str) -> Tensor:
        return torch.cat([backbone.tensor(f"{TEXT}layers.{depth}.{name}.weight") for name in names]).float()

    return {
        "qkv": joined(*(f"self_attn.{part}_proj" for part in "qkv")) * joined("input_layernorm"),
        "out": joined("self_attn.o_proj"),
        "expand": joined("mlp.gate_proj", "mlp.up_proj") * joined("post_attention_layernorm"),
        "contract": joined("mlp.down_proj"),
    }


def head_weight(backbone: Backbone) -> Tensor:
    return backbone.tensor("lm_head.weight").float() * backbone.tensor(f"{TEXT}norm.weight").float()


class QuantisedWeights:
    """Converted once on each machine. `exact_opening` gives the keys and values of the opening tokens in fp32.

    The first token's activations are far too large for a byte, and every later token attends to it.
    """

    def __init__(self, backbone: Backbone, exact_opening: Callable[[], Tensor]) -> None:
        self.stored = backbone.converted("text-int8", lambda: _quantised(backbone, exact_opening()))
        self.rotation = self.stored["rotation"].clone()  # of the residual stream; see `int8`
        self.opening = self.stored["opening"].clone()

    def layer(self, depth: int) -> Mapping[str, int8.Quantised]:
        return {name: self._product(f"{depth}.{name}") for name in PRODUCTS}

    def head(self) -> int8.Quantised:
        weight, *rest = self._product("head")
        return int8.Quantised(weight.clone(), *rest)

    def _product(self, name: str) -> int8.Quantised:
        weight, *rest = (self.stored[f"{name}.{part}"] for part in int8.Quantised._fields)
        # Kernels repack the weight, and the rest is copied, so that nothing keeps the mapped file in memory.
        return int8.Quantised(weight, *(tensor.clone() for tensor in rest))


def _quantised(backbone: Backbone, opening: Tensor) -> dict[str, Tensor]:
    head = head_weight(backbone)
    turn = int8.rotation(head.shape[1])
    # What all tokens share shifts every logit alike, and would take most of a byte's range.
    products = {"head": int8.Quantised.of((head - head.mean(0)) @ turn, None)}
    for at in range(len(opening)):
        for name, weight in layer_weights(backbone, at).items():
            products[f"{at}.{name}"] = int8.Quantised.of(weight @ turn if name in READERS else turn.T @ weight, None)
    tensors = {f"{name}.{part}": t for name, product in products.items() for part, t in product._asdict().items()}
    return tensors | {"rotation": turn, "opening": opening}
