"""The same language model as one int8 graph of ONNX Runtime, for captioning on a CPU.

A search gives it a few rows at a time. PyTorch then spends as long between its 2,000 operations as in them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from diverse_asg.models.llama import Changes, Linear, Llama, LowRank, Output, Request, quantised, turned
from diverse_asg.models.published import READERS
from diverse_asg.runtime import int8
from diverse_asg.runtime.onnx_graph import GraphBuilder
from diverse_asg.vision.backbone import Backbone


class CompiledModel(Llama):
    def __init__(
        self, backbone: Backbone, opening: Sequence[int], spoken: Sequence[int], changes: Changes, threads: int
    ) -> None:
        super().__init__(backbone, torch.device("cpu"), spoken)
        stored = quantised(backbone, opening)
        self.opening, changes = [(keys, values) for keys, values in stored.opening], turned(changes, stored.rotation)
        self.head, self.unspoken_head = (self._head(stored.head(own), threads) for own in (spoken, self.unspoken))

        graph = GraphBuilder()
        x, gate, mask = graph.input("rows", self.width), graph.input(), graph.input("queries", "tokens")
        turns = [graph.input(1, "rows", self.head_width // 2) for _ in ("cos", "sin")]
        x = middle = graph("MatMul", x, stored.rotation)
        memory: list[str] = []
        for depth in range(self.depth):
            product = partial(self._product, graph, stored.layer(depth), changes.get(depth, {}), gate)
            mixed, keys, values = self._attend(graph, product("qkv", x), turns, mask)
            x = graph("Add", x, product("out", mixed))
            gated, up = graph.several(2, "Split", product("expand", x), axis=1, num_outputs=2)
            x = graph("Add", x, product("contract", graph("Mul", graph("QuickGelu", gated, alpha=1.0), up)))
            middle = x if depth == self.middle_depth else middle
            memory += keys, values
        middle = graph("MatMul", middle, stored.rotation.T)
        outputs = [self._norm(graph, x), self._norm(graph, middle), *memory]
        self.program = graph.compile(outputs, threads)

    def _head(self, layer: int8.Quantised, threads: int) -> Linear:
        graph = GraphBuilder()
        program = graph.compile([graph.normed_product(graph.input("rows", self.width), layer)], threads)
        return lambda final: program(final)[0]

    def run(self, requests: Sequence[Request]) -> list[Output]:
        return list(map(self._run, requests))

    def _run(self, request: Request) -> Output:
        angles = request.positions[None, :, None] * self.frequencies
        steering = torch.tensor(float(request.adapted)), self.mask(request.sees), angles.cos(), angles.sin()
        earlier: list[Tensor] = [tensor for pair in request.memory for tensor in pair]
        final, middle, *memory = self.program(request.x, *steering, *earlier)
        return Output(final, middle, list(zip(memory[::2], memory[1::2], strict=True)))

    def _attend(self, graph: GraphBuilder, qkv: str, turns: list[str], mask: str) -> tuple[str, str, str]:
        """What attention mixes, and the keys and values of all tokens so far."""
        heads, shared, width = self.heads, self.shared_heads, self.head_width
        qkv = graph("Transpose", graph("Reshape", qkv, [1, -1, heads + 2 * shared, width]), perm=[0, 2, 1, 3])
        query, key, value = graph.several(3, "Split", qkv, [heads, shared, shared], axis=1)
        query, key = (graph("RotaryEmbedding", part, *turns) for part in (query, key))
        query, key, value = (graph("Reshape", part, [shared, -1, width]) for part in (query, key, value))
        keys, values = (graph("Concat", graph.input(shared, "earlier", width), new, axis=1) for new in (key, value))
        scores = graph("Add", graph("FusedMatMul", query, keys, transB=1, alpha=width**-0.5), mask)
        mixed = graph("Reshape", graph("MatMul", graph("Softmax", scores), values), [heads, -1, width])
        return graph("Reshape", graph("Transpose", mixed, perm=[1, 0, 2]), [-1, heads * width]), keys, values

    def _product(
        self, graph: GraphBuilder, layer: Mapping[str, int8.Quantised], change: LowRank, gate: str, name: str, x: str
    ) -> str:
        x = self._norm(graph, x) if name in READERS else x
        y = (graph.normed_product if name in READERS else graph.product)(x, layer[name])
        if not change:
            return y
        down, up = change[name]
        return graph("Gemm", graph("Mul", graph("MatMul", x, down), gate), up, y)

    def _norm(self, graph: GraphBuilder, x: str) -> str:
        return graph("SimplifiedLayerNormalization", x, torch.ones(self.width), epsilon=self.epsilon)
