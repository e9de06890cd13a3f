"""Beam search and nucleus sampling over all graphs at once, and the rating of given captions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.decoders.lexicon import END, PAD, START, Lexicon
from diverse_asg.decoders.lstm.logit_filters import BANNED, LimitsFilter, WordFilter, choose_stand_ins
from diverse_asg.decoders.lstm.network import Asg2Caption, Encoded, State
from diverse_asg.decoders.lstm.nodes import GraphBatch
from diverse_asg.decoders.protocol import NATURAL_END, Limits, Search, Sentence
from diverse_asg.metrics.ngrams import Words
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import freeze
from diverse_asg.text import agree_articles

NUCLEUS_WORDS = 64  # the nucleus is cut from so many likeliest words
Tensors = TypeVar("Tensors", Encoded, State, LimitsFilter, "_Beams", "_Finished")


class _Beams(NamedTuple):
    words: Tensor  # (graphs, beams, length), from the start token
    nodes: Tensor
    total: Tensor
    in_phrase: Tensor


class _Finished(NamedTuple):
    words: Tensor  # (graphs, keep, max_words + 1)
    nodes: Tensor
    total: Tensor
    mean: Tensor


class Searcher:
    """A model made ready for inference."""

    def __init__(self, model: Asg2Caption, lexicon: Lexicon, runtime: Runtime) -> None:
        self.lexicon, self.runtime, self.config = lexicon, runtime, model.config
        self.model = freeze(model, runtime)
        self.word_filter = WordFilter(lexicon, runtime.device)

    @torch.inference_mode()
    def generate(
        self, graphs: GraphBatch, search: Search, seed: int = 0, limits: Sequence[Limits] = ()
    ) -> list[list[Sentence]]:
        count = len(graphs.role)
        generator = torch.Generator().manual_seed(seed % 2**63)
        draws = torch.rand(count, search.beam, search.max_words + 1, generator=generator)
        limits = limits or [Limits()] * count
        stand_ins = [choose_stand_ins(request, self.word_filter) for request in limits]
        limit_filter = LimitsFilter.of(limits, stand_ins, self.word_filter)
        device = self.runtime.device
        found = self._search(
            search, draws.to(device), LimitsFilter(*(t.to(device) for t in limit_filter)), graphs.to(device)
        )
        words, nodes, _, means = (tensor.tolist() for tensor in found)
        return [
            [self._sentence(*beam, stand_ins=wanted) for beam in zip(a, b, c, strict=True) if beam[2] > BANNED / 100]
            for a, b, c, wanted in zip(words, nodes, means, stand_ins, strict=True)
        ]

    @torch.inference_mode()
    def log_probabilities(self, graph: GraphBatch, captions: Sequence[Words]) -> list[list[float]]:
        """The log-probability of each word and of the end, for one graph. Captions that begin alike share a beam."""
        ids, device = [[*self.lexicon.encode(list(words)), END] for words in captions], self.runtime.device
        encoded, state = self.model.encode(graph.to(device), self.runtime.dtype)
        by_caption: list[list[float]] = [[] for _ in ids]
        beam_of, last = dict.fromkeys(range(len(ids)), 0), torch.tensor([[START]], device=device)
        for length in range(max(map(len, ids), default=0)):
            state = self.model.step(encoded, state, self.model.embed(last))
            scores = self.model.logits(encoded, state.language, state.attention)[0].log_softmax(-1, dtype=torch.float32)
            words, beams = [ids[at][length] for at in beam_of], dict[tuple[int, int], int]()
            for at, score in zip(beam_of, scores[0, list(beam_of.values()), words].tolist(), strict=True):
                by_caption[at].append(score)
            going_on = {at: (beam, ids[at][length]) for at, beam in beam_of.items() if length + 1 < len(ids[at])}
            if beam_of := {at: beams.setdefault(step, len(beams)) for at, step in going_on.items()}:
                parents, last = torch.tensor(list(beams), device=device).T[:, None]
                state = _follow(self.model.update_graph(state), parents)
        return by_caption

    def _sentence(self, words: list[int], nodes: list[int], mean: float, stand_ins: list[int]) -> Sentence:
        """The penalty for repeats steers the search, and is no part of the score."""
        caption = agree_articles([self.lexicon.words[word] for word in words[1:] if word != PAD])
        mean -= self.word_filter.penalty(words) / (len(caption) + 1)
        spans = tuple((words.index(word) - 1, words.index(word)) for word in stand_ins)
        return Sentence(caption, tuple(nodes[1 : 1 + len(caption)]), mean, spans)

    def _search(self, search: Search, draws: Tensor, limit_filter: LimitsFilter, graphs: GraphBatch) -> _Finished:
        encoded, state = self.model.encode(graphs, self.runtime.dtype)
        if search.top_p is None:
            return self._advance(search, encoded, state, draws, limit_filter)
        # Each sample gets a row of its own, so that it is dropped as soon as it ends.
        rows = torch.arange(len(draws) * search.beam, device=draws.device) // search.beam
        found = self._advance(
            search, _rows(encoded, rows), _rows(state, rows), draws.flatten(0, 1)[:, None], _rows(limit_filter, rows)
        )
        return _Finished(*(tensor[:, 0].unflatten(0, draws.shape[:2]) for tensor in found))

    def _advance(
        self, search: Search, encoded: Encoded, state: State, draws: Tensor, limit_filter: LimitsFilter
    ) -> _Finished:
        count, device = len(draws), draws.device
        start = torch.full((count, 1, 1), START, device=device)
        beams = _Beams(start, start * 0, torch.zeros(count, 1, device=device), start[..., 0] < 0)
        shape = count, search.keep if search.top_p is None else 1
        blank = torch.zeros(*shape, search.max_words + 1, dtype=torch.long, device=device)
        results = finished = _Finished(blank, blank.clone(), *torch.full((2, *shape), BANNED, device=device))
        alive = torch.arange(count, device=device)

        for length in range(search.max_words + 1):
            state = self.model.step(encoded, state, self.model.embed(beams.words[..., -1]))
            logits, _ = self.model.logits(encoded, state.language, state.attention)
            scores = logits.log_softmax(-1, dtype=torch.float32)
            attended = state.attention.argmax(-1)
            scores, is_owing = limit_filter.apply(scores, beams.words, attended, self.word_filter.noun)
            scores, stop = self.word_filter.apply(scores, beams.words, beams.in_phrase, length == search.max_words - 1)
            is_cut = (stop < NATURAL_END) & (length == search.max_words and not search.insist)
            stop = stop + BANNED * (is_owing | is_cut | (length < search.min_words))
            if search.top_p is None:
                finished = _keep_best(finished, _finish(beams, stop, search))
                parents, words, total = _extend_best(beams.total, scores, search.beam)
                # A total can only fall, so no caption of a live beam has a better mean than this.
                done = finished.mean.amin(1) >= total[:, 0] / (search.max_words + 1)
            else:
                scores[..., END] = stop if length < search.max_words else stop - BANNED / 2
                parents, words, total = _extend_at_random(beams.total, scores, search.top_p, draws[alive, :, length])
                finished = _keep_stopped(finished, _finish(beams, stop, search), words == END)
                done = (finished.total > BANNED).all(1)

            beams = _follow(beams._replace(nodes=torch.cat([beams.nodes, attended[..., None]], dim=-1)), parents)
            in_phrase = self.word_filter.in_phrase(beams.in_phrase, words)
            beams = _Beams(torch.cat([beams.words, words[..., None]], dim=-1), beams.nodes, total, in_phrase)
            if done.any():
                for result, found in zip(results, finished, strict=True):
                    result[alive[done]] = found[done]
                if done.all():
                    return results
                rest = (~done).nonzero()[:, 0]
                encoded, state, beams = _rows(encoded, rest), _rows(state, rest), _rows(beams, rest)
                limit_filter = _rows(limit_filter, rest)
                finished, alive, parents = _rows(finished, rest), alive[rest], parents[rest]
            state = _follow(self.model.update_graph(state), parents)
        for result, found in zip(results, finished, strict=True):
            result[alive] = found
        return results


def _finish(beams: _Beams, stop: Tensor, search: Search) -> _Finished:
    length = beams.words.shape[-1]
    words, nodes = (F.pad(history, (0, search.max_words + 1 - length)) for history in (beams.words, beams.nodes))
    return _Finished(words, nodes, beams.total + stop, (beams.total + stop) / length)


def _keep_best(finished: _Finished, new: _Finished) -> _Finished:
    both = _Finished(*(torch.cat(pair, dim=1) for pair in zip(finished, new, strict=True)))
    return _follow(both, both.mean.topk(finished.mean.shape[1]).indices)


def _keep_stopped(finished: _Finished, new: _Finished, stops: Tensor) -> _Finished:
    fresh = stops & (finished.total == BANNED)
    return _Finished(
        *(b.where(fresh if a.ndim == 2 else fresh[..., None], a) for a, b in zip(finished, new, strict=True))
    )


def _likeliest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A quicker `topk`: the best words lie in the columns that have the best maxima."""
    words = scores.shape[-1]
    if (depth := math.isqrt(words // count)) < 4:
        return scores.topk(min(count, words))
    columns = words // depth
    best = scores[..., : depth * columns].unflatten(-1, (depth, columns)).amax(-2).topk(count).indices
    places = (best[..., None] + torch.arange(0, depth * columns, columns, device=scores.device)).flatten(-2)
    rest = torch.arange(depth * columns, words, device=scores.device).expand(*places.shape[:-1], -1)
    places = torch.cat([places, rest], dim=-1)
    values, found = scores.gather(-1, places).topk(count)
    return values, places.gather(-1, found)


def _extend_best(totals: Tensor, scores: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """The parent, next word and total log-probability of each new beam."""
    best, words = _likeliest(scores, beam)
    total, places = (totals[..., None] + best).flatten(1).topk(min(beam, best[0].numel()))
    return places // words.shape[-1], words.flatten(1).gather(1, places), total


def _extend_at_random(totals: Tensor, scores: Tensor, top_p: float, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    best, words = _likeliest(scores, NUCLEUS_WORDS)
    chances = best.softmax(-1)
    reach = (chances * (chances.cumsum(-1) - chances < top_p)).cumsum(-1)
    places = (reach < draws[..., None] * reach[..., -1:]).sum(-1, keepdim=True)
    parents = torch.zeros_like(places[..., 0])
    return parents, words.take_along_dim(places, -1)[..., 0], totals + best.take_along_dim(places, -1)[..., 0]


def _follow(tensors: Tensors, parents: Tensor) -> Tensors:
    """For each new beam, its parent's slice of every tensor."""
    flat = (parents + tensors[0].shape[1] * torch.arange(len(parents), device=parents.device)[:, None]).flatten()
    return type(tensors)(*(t.flatten(0, 1).index_select(0, flat).unflatten(0, parents.shape) for t in tensors))


def _rows(tensors: Tensors, rows: Tensor) -> Tensors:
    return type(tensors)(*(tensor.index_select(0, rows) for tensor in tensors))
