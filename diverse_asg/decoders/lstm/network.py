"""The whole model, and its files in a model folder. Training and every search call the same `step`.

Equations are ASG2Caption's. docs/papers.md lists where the model departs from the papers.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diverse_asg.decoders.checkpoint import LSTM, load_part, save_part
from diverse_asg.decoders.lexicon import PAD, START, Lexicon
from diverse_asg.decoders.lstm.attention import GatedUpdate, GraphAttention, SentinelUpdate
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.encoder import GraphEncoder, RegionEmbedding
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRole
from diverse_asg.errors import InputError

SIMILARITY_THRESHOLD = 0.2


class WordHead(nn.Module):
    """ASG2Caption eq. 5 or, with `fusion_constraint`, IANR eqs. 19 to 22.

    The papers have a free matrix W_p. Ours is a projection followed by the table of input embeddings.
    A gate adds the attended nodes' labels, so that a noun can be said although training rarely showed it.
    """

    def __init__(self, config: ModelConfig, words: int) -> None:
        super().__init__()
        width = config.width
        self.project, self.words = nn.Linear(width, width), nn.Linear(width, words)
        nn.init.normal_(self.words.weight, std=width**-0.5)
        self.label_gate = nn.Linear(width, 1) if config.labels else None
        self.second = nn.Linear(width, words) if config.fusion_constraint else None
        if self.second is not None:
            nn.init.ones_(self.second.bias)  # the product starts out as the first factor

    def forward(self, language: Tensor, labels: Tensor, among: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The logits of all words, or of those `among`; with the fusion constraint, also the similarity loss."""
        hidden = self.project(language)
        if self.label_gate is not None:
            hidden = torch.addcmul(hidden, self.label_gate(language).sigmoid(), labels, value=0.5)
        first = _scores(self.words, hidden, among)
        if self.second is None:
            return first, None
        second = _scores(self.second, language, among)
        return first * second, (
            F.cosine_similarity(first.float(), second.float(), dim=-1) - SIMILARITY_THRESHOLD
        ).relu()


def _scores(layer: nn.Linear, x: Tensor, among: Tensor | None) -> Tensor:
    return layer(x) if among is None else F.linear(x, layer.weight.index_select(0, among), layer.bias[among])


class Encoded(NamedTuple):
    """What no step and no beam changes; every tensor is (graphs, ...)."""

    global_gates: Tensor  # the global embedding's share of the attention LSTM's gates
    nodes: Tensor  # before any update, as are their keys
    keys: Tensor
    labels: Tensor
    mask: Tensor
    flows: Tensor


class State(NamedTuple):
    """Every tensor is (graphs, beams, ...)."""

    query: Tensor
    query_cell: Tensor
    language: Tensor
    language_cell: Tensor
    attention: Tensor
    context: Tensor
    nodes: Tensor  # as updated so far, as are their keys; both are empty in a model without the update
    keys: Tensor


class Scored(NamedTuple):
    """Of given captions; (captions, words, ...)."""

    log_probabilities: Tensor  # 0 on padding
    mean_log_probabilities: Tensor  # over the vocabulary, for label smoothing
    attention: Tensor
    similarity_loss: Tensor | None


class SampledVocabulary(NamedTuple):
    """A sample of the vocabulary that stands in for all of it in training's softmax."""

    words: Tensor  # ascending, and holding every word of the batch
    weights: Tensor  # how many words each one stands for


class Asg2Caption(nn.Module):
    def __init__(self, config: ModelConfig, lexicon: Lexicon, feature_width: int) -> None:
        super().__init__()
        self.config, self.feature_width, width = config, feature_width, config.width
        self.regions, self.encoder = RegionEmbedding(config, lexicon, feature_width), GraphEncoder(config)
        self.global_gates = nn.Linear(width, 4 * width, bias=False)
        self.attention_lstm, self.language_lstm = nn.Linear(3 * width, 4 * width), nn.Linear(3 * width, 4 * width)
        self.attention = GraphAttention(config)
        self.update = (
            None if config.update == "none" else {"asg": SentinelUpdate, "ianr": GatedUpdate}[config.update](width)
        )
        self.head = WordHead(config, len(lexicon.words))
        self.dropout = nn.Dropout(config.dropout)

    def encode(self, graphs: GraphBatch, dtype: torch.dtype = torch.float32) -> tuple[Encoded, State]:
        """The state has one beam. `dtype` is that of the nodes and hidden states; cells and attention stay fp32."""
        nodes, labels = self.regions(graphs, self.head.words.weight)
        nodes, whole = self.encoder(nodes, graphs)
        nodes = self.dropout(nodes)[:, None].to(dtype)
        mask = torch.where(graphs.role == NodeRole.PADDING, -torch.inf, 0.0)[:, None]
        flow = graphs.flow()
        stay = torch.eye(flow.shape[-1], device=flow.device).expand_as(flow)
        flows = torch.stack([stay, flow, (flow[..., None] * flow[:, None]).sum(2)], dim=1)
        gates = self.global_gates(self.dropout(whole))[:, None]
        hidden = torch.zeros_like(nodes[:, :, 0])
        keys = self.attention.keys(nodes)
        changing = (nodes[:, :, :0],) * 2 if self.update is None else (nodes, keys)
        state = State(hidden, hidden.float(), hidden, hidden.float(), stay[:, :1], hidden, *changing)
        return Encoded(gates, nodes, keys, labels.to(dtype), mask, flows), state

    def embed(self, words: Tensor) -> Tensor:
        return self.dropout(F.embedding(words, self.head.words.weight) * self.config.width**0.5)

    def step(self, encoded: Encoded, state: State, word: Tensor) -> State:
        """Reads the last word's embedding. The nodes of the result are still those before `update_graph`."""
        dtype = state.nodes.dtype
        gates = self.attention_lstm(torch.cat([word.to(dtype), state.language, state.query], dim=-1))
        query, query_cell = _lstm(gates + encoded.global_gates, state.query_cell, dtype)  # eq. 3
        keys = encoded.keys if self.update is None else state.keys
        attention = self.attention(query, keys, encoded.mask, encoded.flows, state.attention, state.context)
        weights = attention.to(dtype)
        context = weights @ encoded.nodes[:, 0] if self.update is None else (weights[:, :, None] @ state.nodes)[:, :, 0]
        gates = self.language_lstm(torch.cat([context, query, state.language], dim=-1))
        language, language_cell = _lstm(gates, state.language_cell, dtype)  # eq. 4
        return State(query, query_cell, language, language_cell, attention, context, state.nodes, state.keys)

    def update_graph(self, state: State) -> State:
        if self.update is None:
            return state
        if not 0 < self.config.updated_nodes < state.nodes.shape[2]:
            nodes = self.update(state.nodes, state.language, state.attention, state.context)
            return state._replace(nodes=nodes, keys=self.attention.keys(nodes))
        attention, places = state.attention.topk(self.config.updated_nodes)
        places = places[..., None].expand(-1, -1, -1, self.config.width)
        nodes = self.update(state.nodes.gather(2, places), state.language, attention, state.context)
        keys = self.attention.keys(nodes).to(state.keys.dtype)
        return state._replace(
            nodes=state.nodes.scatter(2, places, nodes.to(state.nodes.dtype)), keys=state.keys.scatter(2, places, keys)
        )

    def logits(
        self, encoded: Encoded, language: Tensor, attention: Tensor, among: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        return self.head(self.dropout(language), attention.to(encoded.labels.dtype) @ encoded.labels, among)

    def forward(
        self,
        graphs: GraphBatch,
        words: Tensor,
        dtype: torch.dtype = torch.float32,
        vocabulary: SampledVocabulary | None = None,
    ) -> Scored:
        """`words` (captions, length) end with the end token and are padded."""
        encoded, state = self.encode(graphs, dtype)
        states: list[State] = []
        for word in self.embed(F.pad(words[:, :-1], (1, 0), value=START)).to(dtype).split(1, dim=1):
            state = self.step(encoded, self.update_graph(state) if states else state, word)
            states.append(state)
        attention = torch.cat([state.attention for state in states], dim=1)
        language, is_word = torch.cat([state.language for state in states], dim=1), words != PAD
        logits, similarity = self.logits(encoded, language, attention, vocabulary and vocabulary.words)
        chosen, mean = _log_probabilities(logits, words, vocabulary)
        return Scored(chosen * is_word, mean * is_word, attention, similarity)


def _log_probabilities(logits: Tensor, words: Tensor, vocabulary: SampledVocabulary | None) -> tuple[Tensor, Tensor]:
    """Of `words`, and the mean over the vocabulary."""
    if vocabulary is None:
        everything = logits.log_softmax(-1, dtype=torch.float32)
        return everything.gather(-1, words[..., None])[..., 0], everything.mean(-1)
    boosts, shares = vocabulary.weights.log(), vocabulary.weights / vocabulary.weights.sum()
    everything = (logits + boosts).log_softmax(-1, dtype=torch.float32)
    chosen = everything.gather(-1, torch.searchsorted(vocabulary.words, words.contiguous())[..., None])[..., 0]
    with torch.autocast(logits.device.type, enabled=False):
        return chosen, everything @ shares - boosts @ shares


def _lstm(gates: Tensor, cell: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    gated, candidate = gates.float().split([3 * cell.shape[-1], cell.shape[-1]], dim=-1)
    write, keep, read = gated.sigmoid().chunk(3, dim=-1)
    cell = torch.addcmul(keep * cell, write, candidate.tanh())
    return (read * cell.tanh()).to(dtype), cell


def save_lstm(model: Asg2Caption, lexicon: Lexicon, folder: Path) -> None:
    about = {"lexicon": lexicon.fingerprint, "feature_width": model.feature_width, "config": model.config.model_dump()}
    save_part(folder, LSTM, model, about)


def load_lstm(folder: Path, lexicon: Lexicon) -> Asg2Caption:
    def build(content: dict[str, Any]) -> Asg2Caption:
        if content["lexicon"] != lexicon.fingerprint:
            raise InputError(f"{folder / LSTM}.json: was trained with other words or backbones than in lexicon.json")
        return Asg2Caption(ModelConfig(**content["config"]), lexicon, content["feature_width"])

    return load_part(folder, LSTM, build)
