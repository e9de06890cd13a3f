"""The tensors of SmolVLM's language model, a Llama, read directly: as published, or turned and in int8."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.runtime import int8
from diverse_asg.runtime.heap import release_free_memory
from diverse_asg.runtime.tensor_files import read_rows
from diverse_asg.vision.backbone import WEIGHTS, Backbone

TEXT = "model.text_model."
PRODUCTS = ("qkv", "out", "expand", "contract")
READERS = ("qkv", "expand")  # of the residual stream; the other two write to it
HEAD_ROWS = 4096  # converted at once


def text_config(backbone: Backbone) -> dict[str, Any]:
    config = read_json(backbone.folder / "config.json")
    if config.get("model_type") != "idefics3":
        raise InputError(f"{backbone.name}: is a {config.get('model_type')} model, but an idefics3 one is needed")
    return dict(config["text_config"])


class Embeddings:
    """On a CPU only the rows that are looked up are read, so the table takes no memory."""

    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        key = f"{TEXT}embed_tokens.weight"
        self.read = partial(read_rows, backbone.folder / WEIGHTS, key)
        self.held = None if device.type == "cpu" else backbone.tensor(key).to(device)

    def __call__(self, tokens: Sequence[int]) -> Tensor:
        return (self.read(tokens) if self.held is None else self.held[list(tokens)]).float()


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


def head_weight(backbone: Backbone, tokens: Sequence[int]) -> Tensor:
    return backbone.tensor("lm_head.weight")[torch.tensor(tokens)].float().mul_(backbone.tensor(f"{TEXT}norm.weight"))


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

    def head(self, tokens: Sequence[int]) -> int8.Quantised:
        weight, *rest = self._product("head")
        columns = torch.from_numpy(weight.numpy().take(tokens, 1))  # several times as fast as in PyTorch
        return int8.Quantised(columns, *(part[torch.tensor(tokens)] for part in rest))

    def _product(self, name: str) -> int8.Quantised:
        weight, *rest = (self.stored[f"{name}.{part}"] for part in int8.Quantised._fields)
        # Kernels repack the weight, and the rest is copied, so that nothing keeps the mapped file in memory.
        return int8.Quantised(weight, *(tensor.clone() for tensor in rest))


def _quantised(backbone: Backbone, opening: Tensor) -> dict[str, Tensor]:
    turn = int8.rotation(text_config(backbone)["hidden_size"])
    products = {"head": _quantised_head(backbone, turn)}
    for at in range(len(opening)):
        for name, weight in layer_weights(backbone, at).items():
            products[f"{at}.{name}"] = int8.Quantised.of(weight @ turn if name in READERS else turn.T @ weight, None)
        release_free_memory()
    tensors = {f"{name}.{part}": t for name, product in products.items() for part, t in product._asdict().items()}
    return tensors | {"rotation": turn, "opening": opening}


def _quantised_head(backbone: Backbone, turn: Tensor) -> int8.Quantised:
    head = head_weight(backbone, range(text_config(backbone)["vocab_size"]))
    head -= head.mean(0)  # what all tokens share shifts every logit alike, and would take most of a byte's range
    parts = (int8.Quantised.of(rows @ turn, None) for rows in head.split(HEAD_ROWS))
    return int8.Quantised(*(torch.cat(pieces, -1) for pieces in zip(*parts, strict=True)))
