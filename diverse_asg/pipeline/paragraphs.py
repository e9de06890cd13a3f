"""`--long`: after a caption of the main subject, the decoder says graphs of the regions that are still unsaid.

A sentence that returns to the subject is made to open as "the fox is" or "the fox has". The decoder writes the rest,
and a pronoun takes the noun's place.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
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
from diverse_asg.text import COLOURS, FUNCTION_WORDS, plural, singular
from diverse_asg.vision.scene import Scene

TRIES = 4  # graphs for each further sentence
PATIENCE = 3  # rounds without a usable sentence, after which a paragraph stays short
WORTH_ADDING = 0.6  # the confidence of a sentence that a paragraph does not need for its length
SHORTEST_SENTENCE = 3
MIN_SCORE = 0.7  # of a region that is worth a sentence, and of a thing that may be named
MIN_LINK = 0.3  # of a relation between two regions that are not the subject
SETTING = "setting"  # the id of the whole picture, where the subject has its usual one


@dataclass
class _Paragraph:
    sentences: list[Caption] = field(default_factory=list)
    said: set[str] = field(default_factory=set)  # words that are not to return
    regions: set[str] = field(default_factory=set)
    failures: int = 0

    @property
    def length(self) -> int:
        return sum(len(sentence.text.split()) for sentence in self.sentences)

    def add(self, sentence: Caption) -> None:
        self.sentences.append(sentence)
        self.regions |= {entry.id for entry in sentence.graph.objects}
        for word in set(map(singular, set(sentence.words) - FUNCTION_WORDS)):
            synonyms = {other for other, meaning in SAME_AS.items() if meaning == SAME_AS.get(word)} | {word}
            self.said |= _with_plurals(synonyms)
            if word in people.PEOPLE:  # or the man would return as "a person"
                self.said |= people.PEOPLE


class ParagraphWriter:
    def __init__(self, speaker: Speaker, judge: Judge, scene: Scene, full: nx.DiGraph, options: Options) -> None:
        self.speaker, self.judge, self.scene, self.full, self.options = speaker, judge, scene, full, options
        self.least, most = options.word_range
        self.most = most or math.inf
        # With its subject banned, a decoder would call the fox a wolf.
        names, seen = scene.names, set[str]()
        for node in full.nodes.values():
            seen |= _with_plurals(node.get("name", "").split() if node["score"] >= MIN_SCORE else ())
        alive = {word for word, group in zip(names.words, names.groups, strict=True) if group in ("animal", "person")}
        # One false noun spoils a paragraph, and a decoder that has run out of things to say makes one up.
        doubtful = set(scene.survey.doubtful_things(MIN_SCORE)) - COLOURS
        self.absent = _with_plurals(alive | people.PEOPLE) - seen | _with_plurals(doubtful - seen)

    def write(self, openings: Sequence[Caption]) -> list[Caption]:
        """Each paragraph is written apart from the others, so that the first does not depend on their number."""
        return [_joined(self._continued(opening, rank)) for rank, opening in enumerate(openings)]

    def _continued(self, opening: Caption, rank: int) -> list[Caption]:
        paragraph, random = _Paragraph(), np.random.default_rng([self.options.seed % 2**63, rank])
        paragraph.add(opening)
        subject = opening.graph.start.model_copy(update={"attributes": 0, "label": None})
        while paragraph.failures < PATIENCE and self.most - paragraph.length >= SHORTEST_SENTENCE:
            unsaid, is_short = self._unsaid(paragraph), paragraph.length < self.least
            if not (unsaid or is_short):
                break
            graphs = [self._graph(subject, unsaid, random) for _ in range(TRIES)]
            best = self._best(subject, graphs, paragraph, int(random.integers(2**31)))
            if best and (is_short or (best.confidence or 0) >= WORTH_ADDING):
                paragraph.add(best)
            elif is_short:
                paragraph.failures += 1
            else:
                break
        return paragraph.sentences

    def _unsaid(self, paragraph: _Paragraph) -> list[str]:
        return [
            key
            for key, node in self.full.nodes.items()
            if key not in (SCENE, *paragraph.regions)
            and node["score"] >= MIN_SCORE
            and paragraph.said.isdisjoint(node.get("name", "").split()[-1:])
        ]

    def _graph(self, subject: GraphObject, unsaid: list[str], random: np.random.Generator) -> Graph:
        """From the subject to a likely region or, when all are said, to the setting; or between two regions."""

        def node(key: str) -> GraphObject:
            box = self.full.nodes[key]["box"] if key in self.full else (0, 0, self.scene.width, self.scene.height)
            return GraphObject(id=key, box=box, attributes=int(random.integers(3)))

        weights = np.array([self.full.nodes[key]["score"] for key in unsaid]) ** 3
        keys = random.choice(unsaid, min(2, len(unsaid)), False, weights / weights.sum()).tolist() if unsaid else []
        is_linked = len(keys) > 1 and self.full.edges[keys[1], keys[0]]["score"] >= MIN_LINK
        first = node(keys.pop()) if is_linked else subject
        second = node(keys[0] if keys else SETTING if subject.id == SCENE else SCENE)
        return Graph(objects=(first, second), relations=(Relation(subject=first.id, object=second.id),))

    def _best(self, subject: GraphObject, graphs: list[Graph], paragraph: _Paragraph, seed: int) -> Caption | None:
        tuning, (noun, pronoun, verbs) = self.judge.tuning, self._words_for(subject)
        search = tuning.searches[min(paragraph.failures, len(tuning.searches) - 1)]
        search = replace(search, min_words=5, max_words=int(min(search.max_words, self.most - paragraph.length)))
        limits: list[Limits] = []
        for number, graph in enumerate(graphs):
            own = limits_for(self.scene, graph, self.options)
            opening = ("the", noun, verbs[number % 2]) if graph.objects[0] is subject else ()
            limits.append(replace(own, banned=own.banned | paragraph.said | self.absent, opening=opening))
        room = MAX_NODES - sum(sentence.graph.node_count for sentence in paragraph.sentences)
        said = say(self.speaker, graphs, search, limits, seed)
        found = [one.spoken for own in said for one in own if one.spoken.graph.node_count <= room]
        if not found:
            return None
        confidences = self.judge.weigh(self.speaker, self.scene, found)["confidence"].tolist()
        best = int(
            np.argmax([sure - faults(self.scene, one, tuning) for one, sure in zip(found, confidences, strict=True)])
        )
        words, graph = list(found[best].alignment), found[best].graph
        if graph.objects[0].id == subject.id:
            words[:2] = [Word(pronoun, "object", (subject.id,))]
        return replace(caption_of(words, found[best].score, graph), confidence=confidences[best])

    def _words_for(self, subject: GraphObject) -> tuple[str, str, tuple[str, str]]:
        """A noun for the decoder, the pronoun for the reader, and the verbs that go with both."""
        region = self.scene.survey.region(self.scene.fractions(subject.box))
        noun, gender = (region.text or "picture").split()[-1], region.person and region.person.gender
        pronoun = "they" if noun == plural(noun) or region.person else "it"
        if gender and noun != plural(noun) and self.options.people != "neutral":
            pronoun = "he" if gender == "male" else "she"
        if pronoun == "they":
            return "people" if region.person else noun, pronoun, ("are", "have")
        return noun, pronoun, ("is", "has")


def _with_plurals(words: Collection[str]) -> set[str]:
    return {*words, *map(plural, words)}


def _joined(sentences: list[Caption]) -> Caption:
    words, objects, relations = list[Word](), dict[str, GraphObject](), dict[tuple[str, str], Relation]()
    for sentence in sentences:
        own = list(sentence.alignment)
        is_label = any(entry.label and sentence.text.startswith(entry.label) for entry in sentence.graph.objects)
        own[0] = own[0] if is_label else replace(own[0], word=own[0].word.capitalize())
        words += [*own[:-1], replace(own[-1], word=f"{own[-1].word}.")]
        for entry in sentence.graph.objects:
            known = objects.setdefault(entry.id, entry)
            objects[entry.id] = known.model_copy(update={"attributes": max(known.attributes, entry.attributes)})
        relations |= {(link.subject, link.object): link for link in sentence.graph.relations}
    graph = Graph(objects=tuple(objects.values()), relations=tuple(relations.values()))
    confidence = math.prod(sentence.confidence or 0 for sentence in sentences)
    return replace(caption_of(words, sentences[0].score, graph), confidence=confidence)
