"""The same language model as int8 graphs of ONNX Runtime, for captioning on a CPU.

A search gives it a few rows at a time. PyTorch then spends as long between its 2,000 operations as in them.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from diverse_asg.models.llama import Changes, Linear, Llama, Output, Request, quantised, turned
from diverse_asg.models.published import PRODUCTS, READERS, QuantisedWeights
from diverse_asg.runtime import int8
from diverse_asg.runtime.onnx_graph import GraphBuilder, Program
from diverse_asg.vision.backbone import Backbone


class CompiledModel(Llama):
    """One graph ends at the middle layer, where the judge can stop. An adapter's weights are inputs of both."""

    def __init__(
        self,
        backbone: Backbone,
        opening: Sequence[int],
        spoken: Sequence[int],
        adapters: Mapping[str, Changes],
        threads: int,
    ) -> None:
        super().__init__(backbone, torch.device("cpu"), spoken)
        stored = quantised(backbone, opening)
        self.opening = [(keys, values) for keys, values in stored.opening]
        self.head, self.unspoken_head = (self._head(stored.head(own), threads) for own in (spoken, self.unspoken))
        changes = {name: turned(own, stored.rotation) for name, own in adapters.items()}
        nothing = {
            depth: {name: (torch.zeros(len(down), 1), torch.zeros(1, up.shape[1])) for name, (down, up) in own.items()}
            for adapter in changes.values()
            for depth, own in adapter.items()
        }
        self.halves = range(self.middle_depth + 1), range(self.middle_depth + 1, self.depth)
        self.programs = [self._compile(stored, depths, nothing, threads) for depths in self.halves]
        self.adapters = {name: nothing | own for name, own in {None: {}, **changes}.items()}

    def _compile(self, stored: QuantisedWeights, depths: range, adapted: Container[int], threads: int) -> Program:
        graph, memory = GraphBuilder(), list[str]()
        x, mask = graph.input("rows", self.width), graph.input("queries", "tokens")
        turns = [graph.input(1, "rows", self.head_width // 2) for _ in ("cos", "sin")]
        earlier = [[graph.input(self.shared_heads, "earlier", self.head_width) for _ in "kv"] for _ in depths]
        x = x if depths.start else graph("MatMul", x, stored.rotation)
        for depth, known in zip(depths, earlier, strict=True):
            product = partial(self._product, graph, stored.layer(depth), depth in adapted)
            mixed, keys, values = self._attend(graph, product("qkv", x), known, turns, mask)
            x = graph("Add", x, product("out", mixed))
            gated, up = graph.several(2, "Split", product("expand", x), axis=1, num_outputs=2)
            x = graph("Add", x, product("contract", graph("Mul", graph("QuickGelu", gated, alpha=1.0), up)))
            memory += keys, values
        read = self._norm(graph, x if depths.start else graph("MatMul", x, stored.rotation.T))
        return graph.compile([graph("Identity", x), read, *memory], threads)

    def _head(self, layer: int8.Quantised, threads: int) -> Linear:
        graph = GraphBuilder()
        program = graph.compile([graph.normed_product(graph.input("rows", self.width), layer)], threads)
        return lambda final: program(final)[0]

    def run(self, requests: Sequence[Request]) -> list[Output]:
        return list(map(self._run, requests))

    def _run(self, request: Request) -> Output:
        angles = request.positions[None, :, None] * self.frequencies
        steering, changes = (self.mask(request.sees), angles.cos(), angles.sin()), self.adapters[request.adapter]
        x, read, memory = request.x, list[Tensor](), list[Tensor]()
        for program, depths in zip(self.programs[: 1 if request.to_middle else 2], self.halves, strict=False):
            earlier = (tensor for depth in depths for tensor in request.memory[depth])
            weights = (t for depth in depths if depth in changes for name in PRODUCTS for t in changes[depth][name])
            x, normed, *known = program(x, *steering, *earlier, *weights)
            read, memory = [*read, normed], memory + known
        return Output(read[-1], read[0], list(zip(memory[::2], memory[1::2], strict=True)))

    def _attend(
        self, graph: GraphBuilder, qkv: str, earlier: list[str], turns: list[str], mask: str
    ) -> tuple[str, str, str]:
        """What attention mixes, and the keys and values of all tokens so far."""
        heads, shared, width = self.heads, self.shared_heads, self.head_width
        qkv = graph("Transpose", graph("Reshape", qkv, [1, -1, heads + 2 * shared, width]), perm=[0, 2, 1, 3])
        query, key, value = graph.several(3, "Split", qkv, [heads, shared, shared], axis=1)
        query, key = (graph("RotaryEmbedding", part, *turns) for part in (query, key))
        query, key, value = (graph("Reshape", part, [shared, -1, width]) for part in (query, key, value))
        keys, values = (graph("Concat", *pair, axis=1) for pair in zip(earlier, (key, value), strict=True))
        scores = graph("Add", graph("FusedMatMul", query, keys, transB=1, alpha=width**-0.5), mask)
        mixed = graph("Reshape", graph("MatMul", graph("Softmax", scores), values), [heads, -1, width])
        return graph("Reshape", graph("Transpose", mixed, perm=[1, 0, 2]), [-1, heads * width]), keys, values

    def _product(
        self, graph: GraphBuilder, layer: Mapping[str, int8.Quantised], is_adapted: bool, name: str, x: str
    ) -> str:
        x = self._norm(graph, x) if name in READERS else x
        y = (graph.normed_product if name in READERS else graph.product)(x, layer[name])
        if not is_adapted:
            return y
        rank = f"rank {len(graph.inputs)}"
        down, up = graph.input(f"rows of {rank}", rank), graph.input(rank, f"columns of {rank}")
        return graph("Gemm", graph("MatMul", x, down), up, y)

    def _norm(self, graph: GraphBuilder, x: str) -> str:
        return graph("SimplifiedLayerNormalization", x, torch.ones(self.width), epsilon=self.epsilon)
