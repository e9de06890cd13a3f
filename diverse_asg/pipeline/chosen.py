"""One graph can be said in many ways, so a sampled graph records the sentence that was chosen for it."""

from __future__ import annotations

import hashlib
from dataclasses import replace

from diverse_asg.decoders.order import nodes_of
from diverse_asg.graph import Chosen, Graph
from diverse_asg.options import Options
from diverse_asg.pipeline.candidates import caption_of, fits
from diverse_asg.pipeline.limits import breaks, users_limits
from diverse_asg.result import Caption, Role, Word


def recorded(caption: Caption, source: str) -> Caption:
    """`source` stands for the photo and the model, with either of which the sentence would be another."""
    graph, words = caption.graph, [word.word for word in caption.alignment]
    places = {node: at for at, node in reversed(list(enumerate(_nodes(graph))))}
    nodes = tuple(places[word.role, word.objects] for word in caption.alignment)
    scores = round(caption.score, 4), round(caption.confidence or 0, 3)
    chosen = Chosen(
        text=" ".join(words), of=_seal(graph, source, words, nodes), nodes=nodes, scores=scores, steered=caption.steered
    )
    return replace(caption, graph=graph.model_copy(update={"chosen": chosen}))


def recalled(graph: Graph, source: str, options: Options) -> Caption | None:
    """None if anything was changed since, or if the sentence is not within the user's limits."""
    if (chosen := graph.chosen) is None or chosen.of != _seal(graph, source, chosen.text.split(), chosen.nodes):
        return None
    nodes = _nodes(graph)
    words = [Word(word, *nodes[at]) for word, at in zip(chosen.text.split(), chosen.nodes, strict=True)]
    caption = replace(caption_of(words, chosen.scores[0], graph), confidence=chosen.scores[1], steered=chosen.steered)
    is_allowed = fits(caption, options) and not breaks(users_limits(options.avoid, options.people), caption.words)
    return caption if is_allowed else None


def _nodes(graph: Graph) -> list[tuple[Role, tuple[str, ...]]]:
    return [(node.role, tuple(graph.objects[at].id for at in node.objects)) for node in nodes_of(graph)]


def _seal(graph: Graph, source: str, words: list[str], nodes: tuple[int, ...]) -> str:
    return hashlib.sha256(repr((graph.fingerprint, source, words, nodes)).encode()).hexdigest()[:12]
