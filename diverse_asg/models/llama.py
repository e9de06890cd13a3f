"""The frozen language model in PyTorch: for training, for GPUs, and as the reference."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.models import published
from diverse_asg.models.published import READERS, QuantisedWeights, text_config
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import FrozenLinear
from diverse_asg.vision.backbone import Backbone

Outcome = TypeVar("Outcome")
Linear = Callable[[Tensor], Tensor]
LowRank = Mapping[str, tuple[Tensor, Tensor]]  # for each of a layer's products, (inputs, rank) and (rank, outputs)
Changes = Mapping[int, LowRank]  # by depth
Memory = list[tuple[Tensor, Tensor]]  # each layer's keys and values, (shared heads, tokens, head width)


class Request(NamedTuple):
    """One photo's input to a forward pass."""

    x: Tensor  # (tokens, width)
    positions: Tensor
    sees: Tensor  # (tokens, earlier tokens and these): the attention mask
    memory: Memory  # of the earlier tokens
    adapter: str | None  # the name of the one that acts on them
    to_middle: bool = False  # whether only `Output.middle` is read, and nothing follows these tokens


class Output(NamedTuple):
    final: Tensor  # (tokens, width), normalised
    middle: Tensor  # the same two thirds of the way up, where a token still stands for itself
    memory: Memory  # of the earlier tokens and these


def middle_layer(depth: int) -> int:
    return 2 * depth // 3


class Llama(ABC):
    """What does not depend on the engine. Every text begins with the tokens of `opening`."""

    opening: Memory
    head: Linear  # from `Output.final` to the logits of the spoken tokens
    unspoken_head: Linear  # and to those of all others

    def __init__(self, backbone: Backbone, device: torch.device, spoken: Sequence[int]) -> None:
        config = text_config(backbone)
        self.device, self.width, self.depth = device, config["hidden_size"], config["num_hidden_layers"]
        self.heads, self.shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.epsilon, self.head_width = config["rms_norm_eps"], config["head_dim"]
        theta = config.get("rope_theta") or config["rope_parameters"]["rope_theta"]
        self.frequencies = (theta ** -(torch.arange(0, self.head_width, 2) / self.head_width)).to(device)
        self.embed, self.middle_depth = published.Embeddings(backbone, device), middle_layer(self.depth)
        self.unspoken = sorted(set(range(config["vocab_size"])).difference(spoken))
        self.columns = torch.tensor([*spoken, *self.unspoken], device=device).argsort()  # of each token

    def whole_head(self, final: Tensor) -> Tensor:
        """The logits of all tokens. Only the verifier needs them."""
        return torch.cat([self.head(final), self.unspoken_head(final)], -1)[:, self.columns]

    def mask(self, sees: Tensor) -> Tensor:
        """To add to the scores. The heads that share their keys count as one head with more queries."""
        return torch.where(sees, 0.0, -torch.inf).repeat(self.heads // self.shared_heads, 1)

    @abstractmethod
    def run(self, requests: Sequence[Request]) -> list[Output]: ...

    def together(self, jobs: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
        """Does jobs that each `run` this model."""
        return [job() for job in jobs]


class _Trainable(torch.autograd.Function):
    """A frozen product that passes gradients on, through the same fast kernel with the transposed weight."""

    @staticmethod
    def forward(context: Any, x: Tensor, forward: Linear, backward: Linear) -> Tensor:
        context.transposed = backward
        return forward(x.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient.contiguous()), None, None


class Product:
    """`x @ weight.T` in the runtime's number format, from and to fp32."""

    def __init__(self, weight: Tensor | int8.Quantised, runtime: Runtime, trainable: bool) -> None:
        self.forward = _linear(weight, runtime)
        self.backward = _linear(weight.T, runtime) if trainable else None

    def __call__(self, x: Tensor) -> Tensor:
        return _Trainable.apply(x, self.forward, self.backward) if x.requires_grad else self.forward(x)


def _linear(weight: Tensor | int8.Quantised, runtime: Runtime) -> Linear:
    if isinstance(weight, int8.Quantised):
        return int8.Linear(weight)
    linear = FrozenLinear(weight.to(runtime.device, runtime.dtype), None)
    return lambda x: linear(x.to(runtime.dtype)).float()


class LanguageModel(Llama):
    """The output layer scores the tokens `spoken`. With `trained_from`, gradients reach down to that layer.

    Kernels round differently at different sizes. With a `tile`, they always get so many rows, and a request's result
    then does not depend on those that it is run with. With `only_opening` it holds one layer at a time, and is spent
    once it has computed `opening`.
    """

    def __init__(
        self,
        backbone: Backbone,
        runtime: Runtime,
        opening: Sequence[int],
        spoken: Sequence[int],
        trained_from: int | None = None,
        tile: int | None = None,
        only_opening: bool = False,
    ) -> None:
        super().__init__(backbone, runtime.device, spoken)
        stored = quantised(backbone, opening) if runtime.int8 else None
        self.rotation, self.tile = stored.rotation if stored else None, tile
        self.adapters: Mapping[str, Changes] = {}
        weights: Any = stored.layer if stored else partial(published.layer_weights, backbone)
        first = self.depth if trained_from is None else trained_from
        layers = (
            {name: Product(weight, runtime, depth >= first) for name, weight in weights(depth).items()}
            for depth in range(self.depth)
        )
        self.layers: Iterable[Mapping[str, Product]] = layers if only_opening else list(layers)
        self.backbone, self.runtime, self.is_trained = backbone, runtime, trained_from is not None
        self.head = self._head(spoken)
        self.opening = [(keys, values) for keys, values in stored.opening] if stored else self._remember(opening)

    @cached_property
    def unspoken_head(self) -> Linear:  # type: ignore[override]
        return self._head(self.unspoken)

    def _head(self, tokens: Sequence[int]) -> Linear:
        """In floats: a byte would round the gradient of all but the likeliest tokens to nothing."""
        head = published.head_weight(self.backbone, tokens)
        return Product(head if self.rotation is None else head @ self.rotation, self.runtime, self.is_trained)

    def adapted(self, adapters: Mapping[str, Changes]) -> LanguageModel:
        model, turn = copy.copy(self), self.rotation
        model.adapters = adapters if turn is None else {name: turned(own, turn) for name, own in adapters.items()}
        return model

    def run(self, requests: Sequence[Request]) -> list[Output]:
        """The requests share every product, and each has its own attention."""
        sizes = [len(request.x) for request in requests]
        x, positions = (torch.cat(column) for column in zip(*(request[:2] for request in requests), strict=True))
        gates = {
            name: torch.cat([x.new_full((len(request.x), 1), request.adapter == name) for request in requests])
            for name in dict.fromkeys(request.adapter for request in requests)
            if name
        }
        angles = positions[:, None, None] * self.frequencies
        cos, sin = torch.cat([angles.cos()] * 2, dim=-1), torch.cat([-angles.sin(), angles.sin()], dim=-1)
        masks, memories = [self.mask(request.sees) for request in requests], [list[Any]() for _ in requests]
        x = middle = x if self.rotation is None else x @ self.rotation
        for depth, layer in enumerate(self.layers):
            changes = [(own[depth], gate) for name, gate in gates.items() if depth in (own := self.adapters[name])]
            product = partial(self._product, layer, changes)
            qkv = product("qkv", x).unflatten(-1, (-1, self.head_width))
            placed, value = qkv.split([self.heads + self.shared_heads, self.shared_heads], 1)
            placed = torch.addcmul(placed * cos, placed.roll(self.head_width // 2, -1), sin)
            own = zip(placed.split(sizes), value.split(sizes), masks, requests, memories, strict=True)
            x = x + product("out", torch.cat([self._attend(*parts) for parts in own]))
            gated, up = product("expand", x).chunk(2, dim=-1)
            x = x + product("contract", F.silu(gated) * up)
            if depth == self.middle_depth:
                middle = x
                if all(request.to_middle for request in requests):
                    break
        middle = middle if self.rotation is None else middle @ self.rotation.T
        outputs = zip(x.split(sizes), middle.split(sizes), memories, strict=True)
        return [Output(self._norm(final), self._norm(middle), memory) for final, middle, memory in outputs]

    def _attend(self, placed: Tensor, value: Tensor, mask: Tensor, request: Request, memory: Memory) -> Tensor:
        """Adds this layer's keys and values to `memory`."""
        (query, key), value = placed.transpose(0, 1).split([self.heads, self.shared_heads]), value.transpose(0, 1)
        if request.memory:
            key, value = (torch.cat(pair, 1) for pair in zip(request.memory[len(memory)], (key, value), strict=True))
        memory.append((key, value))
        query = query.reshape(1, self.shared_heads, -1, self.head_width)
        mixed = F.scaled_dot_product_attention(query, key[None], value[None], mask).float()
        return mixed.reshape(self.heads, len(placed), -1).transpose(0, 1).flatten(1)

    def _product(
        self, layer: Mapping[str, Product], changes: list[tuple[LowRank, Tensor]], name: str, x: Tensor
    ) -> Tensor:
        def multiply(x: Tensor, *gates: Tensor) -> Tensor:
            x = self._norm(x) if name in READERS else x
            y = layer[name](x)
            for (change, _), gate in zip(changes, gates, strict=True):
                y = torch.addmm(y, x @ change[name][0] * gate, change[name][1]).float()
            return y

        columns = x, *(gate for _, gate in changes)
        if self.tile is None:
            return multiply(*columns)
        tiles = (F.pad(rows, (0, 0, 0, -len(rows) % self.tile)).split(self.tile) for rows in columns)
        return torch.cat(list(map(multiply, *tiles)))[: len(x)]

    def _remember(self, tokens: Sequence[int]) -> Memory:
        positions = torch.arange(len(tokens), device=self.device)
        return self.run([Request(self.embed(tokens), positions, positions[:, None] >= positions, [], None)])[0].memory

    def _norm(self, x: Tensor) -> Tensor:
        """Its gain is folded into the weights that follow."""
        return F.rms_norm(x, x.shape[-1:], eps=self.epsilon)


def quantised(backbone: Backbone, opening: Sequence[int]) -> QuantisedWeights:
    def exact_opening() -> Tensor:
        exact = LanguageModel(backbone, Runtime(torch.device("cpu"), torch.float32), opening, [0], only_opening=True)
        return torch.stack([torch.stack(pair) for pair in exact.opening])

    return QuantisedWeights(backbone, exact_opening)


def turned(changes: Changes, turn: Tensor) -> Changes:
    """An adapter is stored for the stream as published, so that it serves in every number format."""
    return {
        depth: {name: (turn.T @ a, b) if name in READERS else (a, b @ turn) for name, (a, b) in change.items()}
        for depth, change in changes.items()
    }
