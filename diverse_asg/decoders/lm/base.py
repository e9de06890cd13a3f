"""The frozen language model of SmolVLM, a Llama. Like the picture towers, it reads the published tensors directly."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import FrozenLinear
from diverse_asg.vision.backbone import Backbone

TEXT = "model.text_model."
PRODUCTS = ("qkv", "out", "expand", "contract")
READERS = ("qkv", "expand")  # of the residual stream; the other two write to it
Linear = Callable[[Tensor], Tensor]
LowRank = Mapping[str, tuple[Tensor, Tensor]]  # for each of a layer's products, (inputs, rank) and (rank, outputs)
Memory = list[tuple[Tensor, Tensor]]  # each layer's keys and values, (shared heads, tokens, head width)


class Output(NamedTuple):
    final: Tensor  # (tokens, width), normalised
    middle: Tensor  # the same two thirds of the way up, where a token still stands for itself
    memory: Memory  # of the earlier tokens and these


class _Trainable(torch.autograd.Function):
    """A frozen product that passes gradients on, through the same fast kernel with the transposed weight."""

    @staticmethod
    def forward(context: Any, x: Tensor, forward: Linear, backward: Linear) -> Tensor:
        context.transposed = backward
        return forward(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient.contiguous()), None, None


class Product:
    """`x @ weight.T` in the runtime's number format, from and to fp32."""

    def __init__(self, weight: Tensor | int8.Quantised, runtime: Runtime, trainable: bool) -> None:
        self.forward = _linear(weight, runtime)
        self.backward = _linear(weight.T, runtime) if trainable and isinstance(weight, Tensor) else None

    def __call__(self, x: Tensor) -> Tensor:
        return _Trainable.apply(x, self.forward, self.backward) if x.requires_grad else self.forward(x)


def _linear(weight: Tensor | int8.Quantised, runtime: Runtime) -> Linear:
    if isinstance(weight, int8.Quantised):
        return int8.Linear(weight, int8.FEW_ROWS)
    linear = FrozenLinear(weight.to(runtime.device, runtime.dtype), None)
    return lambda x: linear(x.to(runtime.dtype)).float()


class LanguageModel:
    """Every text begins with the tokens `opening`, and the output layer scores the tokens `spoken`.

    With `trained_from`, gradients reach down to that layer. They are too uneven for int8, so that needs floats.
    """

    def __init__(
        self,
        backbone: Backbone,
        runtime: Runtime,
        opening: Sequence[int],
        spoken: Sequence[int],
        trained_from: int | None = None,
    ) -> None:
        config = text_config(backbone)
        self.runtime, self.width, self.depth = runtime, config["hidden_size"], config["num_hidden_layers"]
        self.heads, self.shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.epsilon, head_width = config["rms_norm_eps"], config["head_dim"]
        theta = config.get("rope_theta") or config["rope_parameters"]["rope_theta"]
        self.frequencies = (theta ** -(torch.arange(0, head_width, 2) / head_width)).to(runtime.device)

        stored = backbone.converted("text-int8", lambda: _quantised(backbone, opening)) if runtime.int8 else {}
        self.rotation = stored["rotation"].clone() if stored else None  # of the residual stream; see `int8`

        def weights(depth: int) -> Mapping[str, Tensor | int8.Quantised]:
            if not stored:
                return _layer_weights(backbone, depth)
            parts = int8.Quantised._fields
            return {name: int8.Quantised(*(stored[f"{depth}.{name}.{p}"].clone() for p in parts)) for name in PRODUCTS}

        first = self.depth if trained_from is None else trained_from
        self.layers = [
            {name: Product(weight, runtime, depth >= first) for name, weight in weights(depth).items()}
            for depth in range(self.depth)
        ]
        self.embeddings = _read(backbone, f"{TEXT}embed_tokens.")["weight"].to(runtime.device, torch.bfloat16)
        if stored:
            rows = torch.tensor(spoken)
            head: Any = int8.Quantised(*(stored[f"head.{part}"][rows] for part in int8.Quantised._fields))
        else:
            head = _head_weight(backbone)[torch.tensor(spoken)]
        self.head = Product(head, runtime, trained_from is not None)
        self.opening: Memory = [(k, v) for k, v in stored["opening"].clone()] if stored else self._remember(opening)

    def _remember(self, tokens: Sequence[int]) -> Memory:
        positions = torch.arange(len(tokens), device=self.runtime.device)
        return self(self.embed(tokens), positions, positions[:, None] >= positions, [], {}).memory

    def embed(self, tokens: Sequence[int]) -> Tensor:
        return self.embeddings[torch.tensor(tokens, device=self.runtime.device)].float()

    def __call__(
        self, x: Tensor, positions: Tensor, sees: Tensor, memory: Memory, changes: Mapping[int, LowRank]
    ) -> Output:
        """`x` (tokens, width) follows the tokens in `memory`; `sees` (tokens, all tokens) is the attention mask."""
        angles = positions[:, None] * self.frequencies
        cos, sin = torch.cat([angles.cos()] * 2, dim=-1), torch.cat([-angles.sin(), angles.sin()], dim=-1)
        mask = torch.where(sees, 0.0, -torch.inf).repeat(self.heads // self.shared_heads, 1)
        x = middle = x if self.rotation is None else x @ self.rotation
        remembered: Memory = []
        for depth, layer in enumerate(self.layers):
            change = changes.get(depth, {})
            qkv = _changed(layer, change, "qkv", self._norm(x)).unflatten(-1, (-1, cos.shape[-1])).transpose(0, 1)
            placed, value = qkv.split([self.heads + self.shared_heads, self.shared_heads])
            placed = torch.addcmul(placed * cos, placed.roll(cos.shape[-1] // 2, -1), sin)
            query, key = placed.split([self.heads, self.shared_heads])
            if memory:
                key, value = (torch.cat(pair, dim=1) for pair in zip(memory[depth], (key, value), strict=True))
            remembered.append((key, value))
            # The heads that share their keys become one head with more queries.
            query = query.reshape(1, self.shared_heads, -1, query.shape[-1])
            mixed = F.scaled_dot_product_attention(query, key[None], value[None], mask).float()
            x = x + _changed(layer, change, "out", mixed.reshape(self.heads, len(x), -1).transpose(0, 1).flatten(1))
            gate, up = _changed(layer, change, "expand", self._norm(x)).chunk(2, dim=-1)
            x = x + _changed(layer, change, "contract", F.silu(gate) * up)
            if depth == 2 * self.depth // 3:
                middle = x
        middle = middle if self.rotation is None else middle @ self.rotation.T
        return Output(self._norm(x), self._norm(middle), remembered)

    def turned(self, changes: Mapping[int, LowRank]) -> Mapping[int, LowRank]:
        """An adapter is stored for the stream as published, so that it serves in every number format."""
        if (turn := self.rotation) is None:
            return changes
        return {
            depth: {name: (turn.T @ a, b) if name in READERS else (a, b @ turn) for name, (a, b) in change.items()}
            for depth, change in changes.items()
        }

    def _norm(self, x: Tensor) -> Tensor:
        """Its gain is folded into the weights that follow."""
        return F.rms_norm(x, x.shape[-1:], eps=self.epsilon)


def text_config(backbone: Backbone) -> dict[str, Any]:
    config = read_json(backbone.folder / "config.json")
    if config.get("model_type") != "idefics3":
        raise InputError(f"{backbone.name}: is a {config.get('model_type')} model, but an idefics3 one is needed")
    return dict(config["text_config"])


def _changed(layer: Mapping[str, Product], change: LowRank, name: str, x: Tensor) -> Tensor:
    y = layer[name](x)
    return torch.addmm(y, x @ change[name][0], change[name][1]).float() if change else y


def _read(backbone: Backbone, prefix: str) -> dict[str, Tensor]:
    tensors = backbone.tensors(lambda key: key.startswith(prefix), torch.float32)
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items()}


def _layer_weights(backbone: Backbone, depth: int) -> dict[str, Tensor]:
    found = {key.removesuffix(".weight"): w for key, w in _read(backbone, f"{TEXT}layers.{depth}.").items()}
    return {
        "qkv": torch.cat([found[f"self_attn.{part}_proj"] for part in "qkv"]) * found["input_layernorm"],
        "out": found["self_attn.o_proj"],
        "expand": torch.cat([found["mlp.gate_proj"], found["mlp.up_proj"]]) * found["post_attention_layernorm"],
        "contract": found["mlp.down_proj"],
    }


def _head_weight(backbone: Backbone) -> Tensor:
    return _read(backbone, "lm_head.")["weight"] * _read(backbone, f"{TEXT}norm.")["weight"]


def _quantised(backbone: Backbone, opening: Sequence[int]) -> dict[str, Tensor]:
    # The first token's activations are far too large for a byte, and every later token attends to it.
    exact = LanguageModel(backbone, Runtime(torch.device("cpu"), torch.float32), opening, [0]).opening
    head = _head_weight(backbone)
    turn = int8.rotation(head.shape[1])
    # What all tokens share shifts every logit alike, and would take most of a byte's range.
    products = {"head": int8.Quantised.of((head - head.mean(0)) @ turn, None)}
    for at in range(len(exact)):
        for name, weight in _layer_weights(backbone, at).items():
            products[f"{at}.{name}"] = int8.Quantised.of(weight @ turn if name in READERS else turn.T @ weight, None)
    tensors = {f"{name}.{part}": t for name, product in products.items() for part, t in product._asdict().items()}
    return tensors | {"rotation": turn, "opening": torch.stack([torch.stack(pair) for pair in exact])}
