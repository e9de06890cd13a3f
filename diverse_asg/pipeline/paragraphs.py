"""`--long`: after a caption of the main subject, the decoder says graphs of the regions that are still unsaid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import networkx as nx
import numpy as np

from diverse_asg.decoders import people
from diverse_asg.decoders.protocol import Limits, Speaker
from diverse_asg.graph import MAX_NODES, Graph, GraphObject, Relation
from diverse_asg.options import Options
from diverse_asg.pipeline.candidates import caption_of, faults, say
from diverse_asg.pipeline.evidence import Judge
from diverse_asg.pipeline.full_graph import SCENE
from diverse_asg.pipeline.grammar import SAME_AS
from diverse_asg.pipeline.limits import limits_for
from diverse_asg.result import Caption, Word
from diverse_asg.text import plural, singular
from diverse_asg.vision.scene import Scene

TRIES = 3  # graphs for each further sentence
PATIENCE = 3  # rounds without a usable sentence, after which a paragraph stays short
WORTH_ADDING = 0.6  # the confidence of a sentence that a paragraph does not need for its length
SHORTEST_SENTENCE = 3


@dataclass
class _Paragraph:
    sentences: list[Caption]
    nouns: set[str] = field(default_factory=set)  # that are not to be said again
    tried: set[str] = field(default_factory=set)  # regions
    failures: int = 0

    @property
    def length(self) -> int:
        return sum(len(sentence.text.split()) for sentence in self.sentences)


class ParagraphWriter:
    def __init__(self, speaker: Speaker, judge: Judge, scene: Scene, full: nx.DiGraph, options: Options) -> None:
        self.speaker, self.judge, self.scene, self.full, self.options = speaker, judge, scene, full, options
        self.least, most = options.word_range
        self.most = most or math.inf

    def write(self, openings: Sequence[Caption]) -> list[Caption]:
        """Each paragraph is written apart from the others, so that the first does not depend on their number."""
        return [self._joined(self._continued(opening, rank)) for rank, opening in enumerate(openings)]

    def _continued(self, opening: Caption, rank: int) -> _Paragraph:
        paragraph, random = _Paragraph([]), np.random.default_rng([self.options.seed % 2**63, rank])
        self._add(paragraph, opening)
        while paragraph.failures < PATIENCE and self.most - paragraph.length >= SHORTEST_SENTENCE:
            unsaid, is_short = self._unsaid(paragraph), paragraph.length < self.least
            if not (unsaid or is_short):
                break
            graphs = [self._graph(unsaid, random) for _ in range(TRIES)]
            best = self._best(graphs, paragraph, int(random.integers(2**31)))
            if best and (is_short or (best.confidence or 0) >= WORTH_ADDING):
                self._add(paragraph, best)
            elif is_short:
                paragraph.failures += 1
            else:
                break
        return paragraph

    def _add(self, paragraph: _Paragraph, sentence: Caption) -> None:
        paragraph.sentences.append(sentence)
        paragraph.tried |= {entry.id for entry in sentence.graph.objects}
        for noun in self._nouns(sentence):
            synonyms = {word for word, meaning in SAME_AS.items() if meaning == SAME_AS.get(noun)} | {noun}
            paragraph.nouns |= synonyms | set(map(plural, synonyms))
            if noun in people.PEOPLE:  # or the man would return as "a person"
                paragraph.nouns |= people.PEOPLE

    def _nouns(self, sentence: Caption) -> list[str]:
        said = sentence.alignment
        heads = [a for a, b in zip(said, [*said[1:], None], strict=True) if b is None or b.role != "object"]
        known = [w for w in heads if w.role == "object" or (w.role == "picture" and w.word in self.scene.names.ids)]
        return [singular(word.word.lower()) for word in known]

    def _unsaid(self, paragraph: _Paragraph) -> list[str]:
        def is_new(key: str, name: str | None) -> bool:
            return key != SCENE and key not in paragraph.tried and not set((name or "").split()[-1:]) & paragraph.nouns

        return [key for key, name in self.full.nodes(data="name") if is_new(key, name)]

    def _graph(self, unsaid: list[str], random: np.random.Generator) -> Graph:
        """A likely region and its likeliest partner. When all regions are said, the setting is what is left."""
        keys = [SCENE]
        if unsaid:
            weights = np.array([self.full.nodes[key]["score"] for key in unsaid]) ** 3
            keys = [unsaid[random.choice(len(unsaid), p=weights / weights.sum())]]
            partners = [key for key in (*unsaid, SCENE) if self.full.has_edge(keys[0], key)]
            keys += [max(partners, key=lambda key: self.full.edges[keys[0], key]["score"] * random.random())][
                : len(partners)
            ]
        box = self.full.nodes[SCENE]["box"] if SCENE in self.full else (0, 0, self.scene.width, self.scene.height)
        objects = [
            GraphObject(
                id=key, box=self.full.nodes[key]["box"] if key != SCENE else box, attributes=int(random.integers(3))
            )
            for key in keys
        ]
        if not unsaid:
            objects.append(objects[0].model_copy(update={"id": f"{SCENE} 2", "attributes": 1}))
        return Graph(
            objects=tuple(objects), relations=tuple(Relation(subject=keys[0], object=o.id) for o in objects[1:])
        )

    def _best(self, graphs: list[Graph], paragraph: _Paragraph, seed: int) -> Caption | None:
        tuning = self.judge.tuning
        search = tuning.searches[min(paragraph.failures, len(tuning.searches) - 1)]
        search = replace(search, max_words=int(min(search.max_words, self.most - paragraph.length)))
        limits = [self._limits(graph, paragraph) for graph in graphs]
        found = [one.spoken for own in say(self.speaker, graphs, search, limits, seed) for one in own]
        nodes = sum(sentence.graph.node_count for sentence in paragraph.sentences)
        found = [one for one in found if self._nouns(one) and nodes + one.graph.node_count <= MAX_NODES]
        if not found:
            return None
        confidences = self.judge.weigh(self.speaker, self.scene, found)["confidence"].tolist()
        rated = [replace(one, confidence=confidence) for one, confidence in zip(found, confidences, strict=True)]
        return max(rated, key=lambda one: (one.confidence or 0) - faults(self.scene, one, tuning))

    def _limits(self, graph: Graph, paragraph: _Paragraph) -> Limits:
        limits = limits_for(self.scene, graph, self.options)
        return replace(limits, banned=limits.banned | paragraph.nouns)

    def _joined(self, paragraph: _Paragraph) -> Caption:
        words, objects, relations = list[Word](), dict[str, GraphObject](), dict[tuple[str, str], Relation]()
        for sentence in paragraph.sentences:
            own = list(sentence.alignment)
            is_label = any(entry.label and sentence.text.startswith(entry.label) for entry in sentence.graph.objects)
            own[0] = own[0] if is_label else replace(own[0], word=own[0].word.capitalize())
            words += [*own[:-1], replace(own[-1], word=f"{own[-1].word}.")]
            for entry in sentence.graph.objects:
                known = objects.setdefault(entry.id, entry)
                objects[entry.id] = known.model_copy(update={"attributes": max(known.attributes, entry.attributes)})
            relations |= {(link.subject, link.object): link for link in sentence.graph.relations}
        graph = Graph(objects=tuple(objects.values()), relations=tuple(relations.values()))
        confidence = math.prod(sentence.confidence or 0 for sentence in paragraph.sentences)
        return replace(caption_of(words, paragraph.sentences[0].score, graph), confidence=confidence)
