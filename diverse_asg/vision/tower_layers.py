"""A vision transformer's layers: in PyTorch for floats, and in ONNX Runtime for int8."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from diverse_asg.runtime import int8
from diverse_asg.runtime.attention import attend
from diverse_asg.runtime.linear import Activation, for_rows
from diverse_asg.vision.tower_weights import Weights, layer_parts


class Layer:
    def __init__(self, weights: Weights, heads: int, tokens: int, quick_gelu: bool) -> None:
        self.heads, self.dtype, parts = heads, weights.runtime.dtype, layer_parts(weights, quick_gelu)

        def linear(name: str, activation: Activation = "none") -> Callable[[Tensor], Tensor]:
            weight, bias = parts[name]
            return for_rows(weight.to(self.dtype), bias.to(self.dtype), activation, tokens)

        self.qkv, self.out, self.contract = linear("qkv"), linear("out"), linear("contract")
        self.expand = linear("expand", "swish" if quick_gelu else "gelu")
        self.norm1, self.norm2 = weights.norm("layer_norm1"), weights.norm("layer_norm2")

    def __call__(self, x: Tensor) -> Tensor:
        """The residual stream `x` (photos, tokens, width) stays fp32 and is updated in place."""
        qkv = self.qkv(self.norm1(x).to(self.dtype))
        mixed = attend(*qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4))
        x += self.out(mixed.transpose(1, 2).flatten(2))
        x += self.contract(self.expand(self.norm2(x).to(self.dtype)))
        return x


def int8_layers(
    weights: Weights, layers: Iterable[Weights], heads: int, quick_gelu: bool
) -> Callable[[Tensor], Tensor]:
    """The same as a `Layer` for each of the tower's `layers`, in one graph of ONNX Runtime."""
    from diverse_asg.runtime.onnx_graph import GraphBuilder  # which no other number format needs to import

    graph, rotation = GraphBuilder(), weights["rotation"]

    def stored(layer: Weights, name: str) -> int8.Quantised:
        return int8.Quantised(*(layer.tensors[f"{layer.prefix}{name}.{part}"] for part in int8.Quantised._fields))

    def normed(x: str, layer: int8.Quantised) -> str:
        x = graph("LayerNormalization", x, torch.ones(len(rotation)), epsilon=weights.epsilon)
        return graph.normed_product(x, layer)

    x = graph("MatMul", graph.input("photos", "tokens", len(rotation)), rotation)
    for layer in layers:
        qkv = graph.several(3, "Split", normed(x, stored(layer, "qkv")), axis=2, num_outputs=3)
        x = graph("Add", x, graph.product(graph("MultiHeadAttention", *qkv, num_heads=heads), stored(layer, "out")))
        wide = normed(x, stored(layer, "expand"))
        wide = graph("QuickGelu", wide, alpha=1.0) if quick_gelu else graph("FastGelu", wide)
        x = graph("Add", x, graph.product(wide, stored(layer, "contract"), activated=True))
    program = graph.compile([graph("MatMul", x, rotation.T)], weights.runtime.threads)
    return lambda x: program(x)[0]
