"""Gives a graph to a sentence that was said without one, by matching its nouns with the regions' names."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import networkx as nx

from diverse_asg.decoders.order import Node, nodes_of
from diverse_asg.decoders.protocol import Sentence
from diverse_asg.graph import Graph, GraphObject, Relation
from diverse_asg.pipeline.full_graph import SCENE
from diverse_asg.pipeline.nouns import NounPhrase, noun_phrases
from diverse_asg.text import DETERMINERS, FUNCTION_WORDS, QUOTE
from diverse_asg.vision.scene import Scene


def aligned(sentence: Sentence, scene: Scene, full: nx.DiGraph) -> tuple[Sentence, Graph]:
    """Each region is linked to the next one that is named. Words of no region speak of the whole picture."""
    words, named = sentence.words, _named_regions(sentence, scene, full)
    objects, spoken_of = [], dict[int, Node]()
    for position, (key, phrase) in enumerate(named.items()):
        modifiers = [at for at in range(phrase.start, phrase.noun) if words[at] not in FUNCTION_WORDS]
        spoken_of |= {at: Node("attribute", (position,), number) for number, at in enumerate(modifiers)}
        spoken_of |= dict.fromkeys(range(phrase.noun, phrase.end), Node("object", (position,)))
        objects.append(GraphObject(id=key, box=full.nodes[key]["box"], attributes=len(modifiers)))
    for position, (first, second) in enumerate(pairwise(named.values())):
        between = [at for at in range(first.end, second.start) if words[at] not in (*DETERMINERS, QUOTE)]
        spoken_of |= dict.fromkeys(between, Node("relation", (position, position + 1), position))
    relations = tuple(Relation(subject=subject, object=target) for subject, target in pairwise(named))
    graph = Graph(objects=tuple(objects) or (GraphObject(id=SCENE, box=scene.photo.box),), relations=relations)
    order = nodes_of(graph)
    nodes = tuple(order.index(spoken_of[at]) if at in spoken_of else 0 for at in range(len(words)))
    return replace(sentence, nodes=nodes), graph


def _named_regions(sentence: Sentence, scene: Scene, full: nx.DiGraph) -> dict[str, NounPhrase]:
    """In speaking order. Of several regions that fit a noun, it gets the likeliest start."""
    names, named = scene.names, dict[str, NounPhrase]()
    by_start = sorted(full.nodes.items(), key=lambda item: -item[1]["start"])
    seen = {key: names.find(node["name"].split()) for key, node in by_start if "name" in node}
    for phrase in noun_phrases(sentence.words, names):
        for key, name in seen.items():
            if key not in named and name is not None and names.could_be_one(name, phrase.name):
                named[key] = phrase
                break
    return named
