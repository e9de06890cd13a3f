"""The language model as int8 graphs of ONNX Runtime, for captioning on an x86 CPU.

A search gives it a few rows at a time. PyTorch then spends as long between its 2,000 operations as in them.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.io.console import tracked
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.kv_cache import KVBuffer, block_of
from diverse_asg.models.language_model import (
    EMBEDDINGS,
    NORMS,
    PROJECTIONS,
    LanguageModel,
    LoraWeights,
    ModelInput,
    ModelOutput,
    head_weight,
    layer_weights,
    rotate_lora_weights,
    text_config,
)
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime, release_free_memory
from diverse_asg.runtime.linear import Linear
from diverse_asg.runtime.onnx_graph import GraphBuilder, Session
from diverse_asg.runtime.tensor_files import row_reader

HEAD_ROWS = 4096  # converted at once


class OnnxLlama(LanguageModel):
    """One graph ends at the middle layer, where the judge can stop. An adapter's weights are inputs of both."""

    def __init__(
        self,
        backbone: Backbone,
        runtime: Runtime,
        prefix: Sequence[int],
        caption_vocab: Sequence[int],
        adapters: Mapping[str, LoraWeights],
    ) -> None:
        super().__init__(backbone, runtime.device, caption_vocab)
        self.heads, self.kv_heads, self.head_width = _attention_sizes(self.config)
        self.frequencies, self.threads = _frequencies(self.config), runtime.threads
        stored = Int8Weights(backbone, prefix)
        self.prefix_block, self.rotation, self.buffer = stored.prefix_block, stored.rotation, KVBuffer()
        self.head, self.other_logits = (self._head(stored.head(own)) for own in (caption_vocab, self.other_vocab))
        self.zeros = {
            depth: {name: (torch.zeros(len(down), 1), torch.zeros(1, up.shape[1])) for name, (down, up) in own.items()}
            for lora in adapters.values()
            for depth, own in lora.items()
        }
        self.halves = range(self.middle_depth + 1), range(self.middle_depth + 1, self.depth)
        self.sessions = [self._compile(stored, depths, self.zeros) for depths in self.halves]
        self.adapters, self._rotated = adapters, dict[str | None, LoraWeights]({None: self.zeros})

    def run(self, inputs: Sequence[ModelInput]) -> list[ModelOutput]:
        return list(map(self._run, inputs))

    def _run(self, given: ModelInput) -> ModelOutput:
        angles, lora = given.positions[None, :, None] * self.frequencies, self._lora(given.adapter)
        shared = _additive_mask(given.attention_mask, self.heads // self.kv_heads), angles.cos(), angles.sin()
        x, rows, states, new = given.embeddings, torch.arange(len(given.embeddings)), list[Tensor](), list[Tensor]()
        earlier = self.buffer.joined(given.kv_cache)
        kept = [rows[given.read]] if given.to_middle else [rows, rows[given.read]]
        for session, depths, own in zip(self.sessions, self.halves, kept, strict=False):
            past = earlier[depths.start : depths.stop].flatten(0, 1)
            weights = (t for depth in depths if depth in lora for name in PROJECTIONS for t in lora[depth][name])
            x, *present = session(x, own, *shared, *past, *weights)
            states, new = [*states, x], new + present
        middle = (x if given.to_middle else states[0][given.read]) @ self.rotation.T
        middle = F.rms_norm(middle, [self.width], eps=self.config["rms_norm_eps"])
        return ModelOutput(middle if given.to_middle else x, middle, torch.stack(new).unflatten(0, (-1, 2)))

    def _lora(self, adapter: str | None) -> LoraWeights:
        """Rotated on first use, since few runs need every adapter."""
        if adapter and adapter not in self._rotated:
            self._rotated[adapter] = {**self.zeros, **rotate_lora_weights(self.adapters[adapter], self.rotation)}
        return self._rotated[adapter]

    def _compile(self, stored: Int8Weights, depths: range, adapted: Container[int]) -> Session:
        """Only the `kept` rows go on after the last layer's attention."""
        graph, cache = GraphBuilder(), list[str]()
        x, kept = graph.input("rows", self.width), graph.input("kept", dtype="int64")
        mask = graph.input("queries", "tokens")
        rope = [graph.input(1, "rows", self.head_width // 2) for _ in ("cos", "sin")]
        pasts = [[graph.input("earlier", self.kv_heads, self.head_width) for _ in "kv"] for _ in depths]
        x = x if depths.start else graph("MatMul", x, stored.rotation)
        for depth, past in zip(depths, pasts, strict=True):
            project = partial(self._project, graph, stored.layer(depth), depth in adapted)
            attended, keys, values = self._attend(graph, project("qkv", x), past, rope, mask)
            if depth == depths[-1]:
                x, attended = graph("Gather", x, kept), graph("Gather", attended, kept)
            x = graph("Add", x, project("out", attended))
            gate, up = graph.several(2, "Split", project("expand", x), axis=1, num_outputs=2)
            x = graph("Add", x, project("contract", graph("Mul", graph("QuickGelu", gate, alpha=1.0), up)))
            cache += keys, values
        x = x if depths else graph("Gather", x, kept)
        return graph.compile([self._norm(graph, x) if depths.start else x, *cache], self.threads)

    def _head(self, layer: int8.Quantised) -> Linear:
        graph = GraphBuilder()
        session = graph.compile([graph.normed_linear(graph.input("rows", self.width), layer)], self.threads)
        return lambda final: session(final)[0]

    def _attend(self, graph: GraphBuilder, qkv: str, past: list[str], rope: list[str], mask: str) -> tuple[str, ...]:
        """Attention's output, and the keys and values of the new tokens."""
        heads, kv_heads, width = self.heads, self.kv_heads, self.head_width
        qkv = graph("Transpose", graph("Reshape", qkv, [1, -1, heads + 2 * kv_heads, width]), perm=[0, 2, 1, 3])
        query, key, value = graph.several(3, "Split", qkv, [heads, kv_heads, kv_heads], axis=1)
        query, key = (graph("RotaryEmbedding", part, *rope) for part in (query, key))
        query, key, value = (graph("Reshape", part, [kv_heads, -1, width]) for part in (query, key, value))
        key, value = (graph("Transpose", part, perm=[1, 0, 2]) for part in (key, value))
        keys, values = (graph("Concat", *pair, axis=0) for pair in zip(past, (key, value), strict=True))
        scores = graph("Add", graph("FusedMatMul", query, keys, transB=1, transBatchB=1, alpha=width**-0.5), mask)
        attended = graph("FusedMatMul", graph("Softmax", scores), values, transBatchB=1)
        attended = graph("Transpose", graph("Reshape", attended, [heads, -1, width]), perm=[1, 0, 2])
        return graph("Reshape", attended, [-1, heads * width]), key, value

    def _project(
        self, graph: GraphBuilder, layer: Mapping[str, int8.Quantised], is_adapted: bool, name: str, x: str
    ) -> str:
        x = self._norm(graph, x) if name in NORMS else x
        y = (graph.normed_linear if name in NORMS else graph.linear)(x, layer[name])
        if not is_adapted:
            return y
        rank = f"rank {len(graph.inputs)}"
        down, up = graph.input(f"rows of {rank}", rank), graph.input(rank, f"columns of {rank}")
        return graph("Gemm", graph("MatMul", x, down), up, y)

    def _norm(self, graph: GraphBuilder, x: str) -> str:
        return graph("SimplifiedLayerNormalization", x, torch.ones(self.width), epsilon=self.config["rms_norm_eps"])


class Int8Weights:
    """Converted once on each machine, for a rotated residual stream; see `int8`."""

    def __init__(self, backbone: Backbone, prefix: Sequence[int]) -> None:
        self.stored = backbone.converted("text-int8", lambda: dict(_convert(backbone, prefix)))
        self.rotation = self.stored["rotation"].clone()
        self.prefix_block = block_of(self.stored["opening"])

    def layer(self, depth: int) -> Mapping[str, int8.Quantised]:
        return {name: self._linear(f"{depth}.{name}") for name in PROJECTIONS}

    def head(self, tokens: Sequence[int]) -> int8.Quantised:
        weight, *rest = self._linear("head")
        columns = torch.from_numpy(weight.numpy().take(tokens, 1))  # several times as fast as in PyTorch
        return int8.Quantised(columns, *(part[torch.tensor(tokens)] for part in rest))

    def _linear(self, name: str) -> int8.Quantised:
        weight, *rest = (self.stored[f"{name}.{part}"] for part in int8.Quantised._fields)
        # Kernels repack the weight, and the rest is copied, so that nothing keeps the mapped file in memory.
        return int8.Quantised(weight, *(tensor.clone() for tensor in rest))


def _convert(backbone: Backbone, prefix: Sequence[int]) -> Iterator[tuple[str, Tensor]]:
    config, caches = text_config(backbone), []
    rotation = int8.rotation(config["hidden_size"])
    linears, x = {"head": _convert_head(backbone, rotation)}, row_reader(backbone.files[EMBEDDINGS], EMBEDDINGS)(prefix)
    for depth in tracked("converting the language model to int8, once", range(config["num_hidden_layers"]), "layers"):
        weights = layer_weights(backbone, depth)
        x, cache = _run_prefix(x.float(), weights, config)
        caches.append(cache)
        for name, w in weights.items():
            linears[f"{depth}.{name}"] = int8.Quantised.of(w @ rotation if name in NORMS else rotation.T @ w, None)
        release_free_memory()
    yield from ((f"{name}.{part}", t) for name, linear in linears.items() for part, t in linear._asdict().items())
    yield from (("rotation", rotation), ("opening", torch.stack(caches)))


def _convert_head(backbone: Backbone, rotation: Tensor) -> int8.Quantised:
    head = head_weight(backbone, range(text_config(backbone)["vocab_size"]))
    head -= head.mean(0)  # what all tokens share shifts every logit alike, and would take most of a byte's range
    blocks = tracked("converting the output layer to int8, once", head.split(HEAD_ROWS), "blocks")
    parts = (int8.Quantised.of(rows @ rotation, None) for rows in blocks)
    return int8.Quantised(*(torch.cat(pieces, -1) for pieces in zip(*parts, strict=True)))


def _run_prefix(x: Tensor, weights: Mapping[str, Tensor], config: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """One layer in fp32: its output, and its keys and values.

    The first token's activations are far too large for a byte, and every later token attends to it.
    """

    def project(name: str, x: Tensor) -> Tensor:
        x = F.rms_norm(x, x.shape[-1:], eps=config["rms_norm_eps"]) if name in NORMS else x
        return F.linear(x, weights[name])

    (heads, kv_heads, width), positions = _attention_sizes(config), torch.arange(len(x))
    angles = positions[:, None] * _frequencies(config)
    cos, sin = torch.cat([angles.cos()] * 2, -1), torch.cat([-angles.sin(), angles.sin()], -1)
    qk, values = project("qkv", x).unflatten(-1, (-1, width)).transpose(0, 1).split([heads + kv_heads, kv_heads])
    queries, keys = torch.addcmul(qk * cos, qk.roll(width // 2, -1), sin).split([heads, kv_heads])
    mask = _additive_mask(positions[:, None] >= positions, heads // kv_heads)
    attended = F.scaled_dot_product_attention(queries.reshape(1, kv_heads, -1, width), keys[None], values[None], mask)
    x = x + project("out", attended.reshape(heads, len(x), -1).transpose(0, 1).flatten(1))
    gate, up = project("expand", x).chunk(2, dim=-1)
    return x + project("contract", F.silu(gate) * up), torch.stack([keys, values])


def _attention_sizes(config: Mapping[str, Any]) -> tuple[int, int, int]:
    return config["num_attention_heads"], config["num_key_value_heads"], config["head_dim"]


def _frequencies(config: Mapping[str, Any]) -> Tensor:
    return config["rope_theta"] ** -(torch.arange(0, config["head_dim"], 2) / config["head_dim"])


def _additive_mask(mask: Tensor, heads_per_group: int) -> Tensor:
    """The heads that share their keys count as one head with more queries."""
    return torch.where(mask, 0.0, -torch.inf).repeat(heads_per_group, 1)
