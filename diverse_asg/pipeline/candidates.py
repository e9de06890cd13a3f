"""From a full graph to subgraphs, and from those to the captions that selection chooses among."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import networkx as nx

import samplers
from diverse_asg.decoders.order import nodes_of
from diverse_asg.decoders.people import guesses_origin
from diverse_asg.decoders.protocol import Sentence, Speaker, Tuning
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import Options
from diverse_asg.pipeline.checks import banned_words, check
from diverse_asg.pipeline.full_graph import FOCUS
from diverse_asg.pipeline.grammar import slips
from diverse_asg.result import Caption, Word
from diverse_asg.text import detokenize
from diverse_asg.vision.scene import Scene


def sample_graphs(full: nx.DiGraph, tuning: Tuning, options: Options) -> list[Graph]:
    try:
        samplers.find(options.sampler)
    except LookupError as error:
        raise InputError(str(error)) from None
    detail, count = samplers.DETAILS[options.detail], tuning.graph_count(options.n)
    detail = replace(detail, attribute_odds=detail.attribute_odds * tuning.attribute_odds)
    wish = samplers.Wish(detail, options.focus and FOCUS)
    return [Graph.from_networkx(graph) for graph in samplers.sample(options.sampler, full, count, options.seed, wish)]


def say_all(speaker: Speaker, scene: Scene, graphs: Sequence[Graph], tuning: Tuning, options: Options) -> list[Caption]:
    """Every different caption that the graphs give, each with the graph that made it likeliest."""
    found, sound = dict[str, Caption](), 0
    banned = [banned_words(scene, graph) for graph in graphs]
    for search in tuning.searches:
        # Few graphs are each said more often.
        times = 1 if search.top_p is None else max(1, tuning.graph_count(options.n) // len(graphs))
        said = zip([*graphs] * times, speaker.say([*graphs] * times, search, banned * times, options.seed), strict=True)
        captions = [to_caption(sentence, graph) for graph, sentences in said for sentence in sentences]
        for caption in sorted(captions, key=lambda caption: -caption.score):
            if caption.text not in found and not guesses_origin(caption.words):
                found[caption.text] = caption
                sound += not _faults(scene, caption, tuning)
        if sound >= options.n + tuning.spare_captions:
            break
    return list(found.values())


def say_drawn(speaker: Speaker, scene: Scene, graph: Graph, tuning: Tuning) -> Caption:
    """The beam's best caption among those with the fewest faults."""
    [sentences] = speaker.say([graph], tuning.drawn, [banned_words(scene, graph)])
    captions = [to_caption(sentence, graph) for sentence in sentences if not guesses_origin(sentence.words)]
    if not captions:
        raise InputError(f"{scene.name}: the decoder found no whole caption for this graph; try a smaller one")
    return min(captions, key=lambda caption: _faults(scene, caption, tuning))


def to_caption(sentence: Sentence, graph: Graph) -> Caption:
    """Scored by its mean log-probability."""
    nodes, ids = nodes_of(graph), [entry.id for entry in graph.objects]
    alignment = tuple(
        Word(word, nodes[node].role, tuple(ids[at] for at in nodes[node].objects))
        for word, node in zip(sentence.words, sentence.nodes, strict=True)
    )
    return Caption(detokenize(sentence.words), sentence.log_probability, graph, alignment)


def _faults(scene: Scene, caption: Caption, tuning: Tuning) -> int:
    return slips(caption.words, tuning.slips) + check(scene, caption).faults
