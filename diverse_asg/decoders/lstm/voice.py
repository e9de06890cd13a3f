"""Has the decoder say graphs about a scene, and traces each word back to its node."""

from __future__ import annotations

from collections.abc import Sequence

from diverse_asg.decoders.lstm.nodes import GraphBatch, Node, lay_out
from diverse_asg.decoders.lstm.search import Search, Sentence, Speaker
from diverse_asg.graph import Graph
from diverse_asg.result import Caption, Word
from diverse_asg.text import detokenize
from diverse_asg.vision.boxes import Box, to_fractions, union
from diverse_asg.vision.regions import RegionTable
from diverse_asg.vision.scene import Scene

GRAPHS_AT_ONCE = 64


def say(speaker: Speaker, scene: Scene, graphs: Sequence[Graph], search: Search) -> list[list[Caption]]:
    """For each graph, its captions, scored by their mean log-probability."""
    captions = []
    for first in range(0, len(graphs), GRAPHS_AT_ONCE):
        batch = graphs[first : first + GRAPHS_AT_ONCE]
        for graph, sentences in zip(batch, speaker.say(to_tensors(scene, batch), search), strict=True):
            captions.append([_caption(graph, sentence) for sentence in sentences])
    return captions


def to_tensors(scene: Scene, graphs: Sequence[Graph]) -> GraphBatch:
    """A box that several graphs share is described once."""
    rows: dict[Box, int] = {}
    laid_out = []
    for graph in graphs:
        counts, links = [entry.attributes for entry in graph.objects], graph.links
        boxes = [entry.box for entry in graph.objects]
        boxes += [entry.box for entry in graph.objects for _ in range(entry.attributes)]
        boxes += [union([boxes[subject], boxes[target]]) for subject, target in links]
        places = [rows.setdefault(box, len(rows)) for box in ((0, 0, scene.width, scene.height), *boxes)]
        laid_out.append((lay_out(counts, links), places))
    regions = scene.describe(to_fractions(list(rows), scene.width, scene.height))
    return GraphBatch.pad([(nodes, regions[places]) for nodes, places in laid_out])


def without_graph(speaker: Speaker, regions: RegionTable) -> GraphBatch:
    return GraphBatch.pad([unlinked(speaker, regions)])


def unlinked(speaker: Speaker, regions: RegionTable) -> tuple[list[Node], RegionTable]:
    """The input that asks for any caption of `regions[0]`. A decoder trained without graphs also gets the others."""
    regions = regions[:1] if speaker.config.graph else regions
    return lay_out([0] * (len(regions) - 1), []), regions


def _caption(graph: Graph, sentence: Sentence) -> Caption:
    nodes = [Word("", "picture", ()), *(Word("", "object", (entry.id,)) for entry in graph.objects)]
    nodes += [Word("", "attribute", (entry.id,)) for entry in graph.objects for _ in range(entry.attributes)]
    nodes += [Word("", "relation", (relation.subject, relation.object)) for relation in graph.relations]
    attended = zip(sentence.words, sentence.nodes, strict=True)
    alignment = tuple(Word(word, nodes[node].role, nodes[node].objects) for word, node in attended)
    return Caption(detokenize(sentence.words), sentence.log_probability, graph, alignment)
