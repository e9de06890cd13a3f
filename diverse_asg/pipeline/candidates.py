"""From a full graph to subgraphs, and from those to the sentences that selection chooses among."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import networkx as nx

import samplers
from diverse_asg.decoders.order import nodes_of
from diverse_asg.decoders.protocol import Sentence, Speaker, Tuning
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import Options
from diverse_asg.pipeline.full_graph import FOCUS
from diverse_asg.pipeline.grammar import slips
from diverse_asg.result import Caption, Word
from diverse_asg.text import detokenize


@dataclass(frozen=True)
class Candidate:
    sentence: Sentence
    graph: Graph

    def caption(self) -> Caption:
        """Scored by its mean log-probability."""
        nodes, ids = nodes_of(self.graph), [entry.id for entry in self.graph.objects]
        alignment = tuple(
            Word(word, nodes[node].role, tuple(ids[at] for at in nodes[node].objects))
            for word, node in zip(self.sentence.words, self.sentence.nodes, strict=True)
        )
        return Caption(detokenize(self.sentence.words), self.sentence.log_probability, self.graph, alignment)


def sample_graphs(full: nx.DiGraph, count: int, options: Options) -> list[Graph]:
    try:
        samplers.find(options.sampler)
    except LookupError as error:
        raise InputError(str(error)) from None
    wish = samplers.Wish(samplers.DETAILS[options.detail], options.focus and FOCUS)
    return [Graph.from_networkx(graph) for graph in samplers.sample(options.sampler, full, count, options.seed, wish)]


def say_all(speaker: Speaker, graphs: Sequence[Graph], tuning: Tuning, options: Options) -> list[Candidate]:
    """Every different sentence that the graphs give, each with the graph that made it likeliest."""
    found: dict[tuple[str, ...], Candidate] = {}
    for search in tuning.searches:
        said = zip(graphs, speaker.say(graphs, search, options.seed), strict=True)
        candidates = [Candidate(sentence, graph) for graph, sentences in said for sentence in sentences]
        for candidate in sorted(candidates, key=lambda candidate: -candidate.sentence.log_probability):
            found.setdefault(candidate.sentence.words, candidate)
        if sum(not slips(words, tuning.slips) for words in found) >= options.n + tuning.spare_captions:
            break
    return list(found.values())
