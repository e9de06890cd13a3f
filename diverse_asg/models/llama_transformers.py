"""The language model in the layers of `transformers`: for GPUs, for fp32 and bf16, and for all training.

Several photos' tokens are packed into one sequence, so nothing is padded. Only attention takes them apart.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.models.backbone import Backbone, import_transformers
from diverse_asg.models.kv_cache import KVCache, block_of, joined
from diverse_asg.models.language_model import (
    NORMS,
    PROJECTIONS,
    LanguageModel,
    LoraLayer,
    LoraWeights,
    ModelInput,
    ModelOutput,
    head_weight,
    layer_weights,
    rotate_lora_weights,
)
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import Int8Linear, Linear
from diverse_asg.runtime.scheduler import batched

ATTENTION = "diverse_asg_packed"
_lora = ContextVar[LoraLayer | None]("lora")  # of the layer that this thread is running


class LoraProjection(nn.Module):
    """A frozen projection from and to fp32, plus these `columns` of the adapter's fused one.

    `peft` would hold the active adapter in the module, where two threads cannot each have their own.
    """

    def __init__(self, weight: Tensor | int8.Quantised, name: str, columns: slice, runtime: Runtime) -> None:
        super().__init__()
        self.name, self.columns, self.dtype = name, columns, runtime.dtype
        self.frozen: Linear
        if isinstance(weight, int8.Quantised):
            self.frozen = Int8Linear(int8.Quantised(*(part[..., columns] for part in weight)), runtime.threads)
        else:
            self.frozen = partial(F.linear, weight=weight[columns].to(runtime.device, runtime.dtype))

    def forward(self, x: Tensor) -> Tensor:
        y = self.frozen(x.to(self.dtype)).float()
        if (lora := _lora.get()) is None:
            return y
        down, up = lora[self.name]
        return torch.addmm(y[0], x[0] @ down, up[:, self.columns]).float()[None]


class LayerCaches:
    """One input's keys and values as attention takes them, (KV heads, tokens, head width), layer after layer."""

    def __init__(self, cache: KVCache) -> None:
        self.earlier = joined(cache).transpose(2, 3).unbind() if cache else ()
        self.new = list[tuple[Tensor, Tensor]]()

    def update(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the next layer's of the new tokens, and gives those of all tokens."""
        self.new.append((keys, values))
        if not self.earlier:
            return keys, values
        earlier_keys, earlier_values = self.earlier[len(self.new) - 1]
        return torch.cat([earlier_keys, keys], 1), torch.cat([earlier_values, values], 1)


class TransformersLlama(LanguageModel):
    """Gradients reach the weights of its adapters. In int8, which is for training, the projections stay in int8."""

    def __init__(
        self, backbone: Backbone, runtime: Runtime, prefix: Sequence[int], caption_vocab: Sequence[int]
    ) -> None:
        super().__init__(backbone, runtime.device, caption_vocab)
        self.runtime, self.rotation, stored = runtime, None, None
        self.adapters: Mapping[str, LoraWeights] = {}
        if runtime.int8:
            from diverse_asg.models.llama_onnx import Int8Weights  # which no other number format needs to import

            stored = Int8Weights(backbone, prefix)
            self.rotation = stored.rotation
        transformers = import_transformers()
        transformers.AttentionInterface.register(ATTENTION, partial(_attend, transformers.AttentionInterface()["sdpa"]))
        config = transformers.AutoConfig.from_pretrained(backbone.folder).text_config
        build = transformers.AutoModel.from_config  # imported before the meta device is on, as for the towers
        with torch.device("meta"):
            model = build(config, attn_implementation=ATTENTION).eval()
        self.layers, self.rope = model.layers, type(model.rotary_emb)(config).to(self.device)
        self.norm = nn.RMSNorm(self.width, config.rms_norm_eps, elementwise_affine=False)
        for depth, layer in enumerate(self.layers):
            self._fill(layer, stored.layer(depth) if stored else layer_weights(backbone, depth))
        self.head = self._head(caption_vocab)
        self.prefix_block = stored.prefix_block if stored else self._run_prefix(prefix)

    @cached_property
    def other_logits(self) -> Linear:  # type: ignore[override]
        return self._head(self.other_vocab)

    def adapted(self, adapters: Mapping[str, LoraWeights]) -> TransformersLlama:
        """A model with these adapters, which shares the frozen weights."""
        model, rotation = copy.copy(self), self.rotation
        model.adapters = {
            name: lora if rotation is None else rotate_lora_weights(lora, rotation) for name, lora in adapters.items()
        }
        return model

    def run(self, inputs: Sequence[ModelInput]) -> list[ModelOutput]:
        return batched(self._run, inputs) if self.runtime.batch > 1 else self._run(inputs)

    def _run(self, inputs: Sequence[ModelInput]) -> list[ModelOutput]:
        outputs = dict[int, ModelOutput]()
        for adapter in dict.fromkeys(one.adapter for one in inputs):
            group = {at: one for at, one in enumerate(inputs) if one.adapter == adapter}
            lora = {} if adapter is None else self.adapters[adapter]
            outputs.update(zip(group, self._forward(list(group.values()), lora), strict=True))
        return [outputs[at] for at in range(len(inputs))]

    def _forward(self, inputs: Sequence[ModelInput], lora: LoraWeights) -> list[ModelOutput]:
        x = torch.cat([one.embeddings for one in inputs])[None]
        x = middle = x if self.rotation is None else x @ self.rotation
        rope = self.rope(x, torch.cat([one.positions for one in inputs])[None])
        caches = [LayerCaches(one.kv_cache) for one in inputs]
        for depth, layer in enumerate(self.layers):
            _lora.set(lora.get(depth))
            x = layer(x, position_embeddings=rope, packed=list(zip(inputs, caches, strict=True)))
            if depth == self.middle_depth:
                middle = x if self.rotation is None else x @ self.rotation.T
                if all(one.to_middle for one in inputs):
                    break
        sizes = [len(one.embeddings) for one in inputs]
        parts = zip(inputs, self.norm(x[0]).split(sizes), self.norm(middle[0]).split(sizes), caches, strict=True)
        return [ModelOutput(final[one.read], middle[one.read], block_of(own.new)) for one, final, middle, own in parts]

    def _fill(self, layer: nn.Module, weights: Mapping[str, Tensor | int8.Quantised]) -> None:
        for name, paths in PROJECTIONS.items():
            end = 0
            for path in paths:
                columns = slice(end, end := end + layer.get_parameter(f"{path}.weight").shape[0])
                layer.set_submodule(path, LoraProjection(weights[name], name, columns, self.runtime))
        for path in NORMS.values():
            layer.set_submodule(path, self.norm)

    def _head(self, tokens: Sequence[int]) -> Linear:
        """In fp32: bf16 would round the judge's log-odds, and int8 the gradient of all but the likeliest tokens."""
        weight = head_weight(self.backbone, tokens).to(self.device)
        return partial(F.linear, weight=weight if self.rotation is None else weight @ self.rotation)

    def _run_prefix(self, tokens: Sequence[int]) -> Tensor:
        positions = torch.arange(len(tokens), device=self.device)
        given = ModelInput(self.embed(tokens), positions, positions[:, None] >= positions, (), None)
        return self._forward([given], {})[0].kv_block


def _attend(
    sdpa: Any,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    packed: Sequence[tuple[ModelInput, LayerCaches]],
    **_: object,
) -> tuple[Tensor, None]:
    """The library's attention for each input, with its own mask and KV cache."""
    sizes, outputs = [len(given.embeddings) for given, _ in packed], []
    for (given, cache), q, k, v in zip(packed, *(t[0].split(sizes, 1) for t in (query, key, value)), strict=True):
        k, v = cache.update(k, v)
        outputs.append(sdpa(module, q[None], k[None], v[None], given.attention_mask[None, None])[0])
    return torch.cat(outputs, 1), None
