"""`--long`: after a caption of the main subject, the decoder says graphs of the regions that are still unsaid.

A sentence that returns to the subject is made to open as "the fox is" or "the fox has". The decoder writes the rest,
and a pronoun takes the noun's place. It ends when the judge believes none of the next sentences.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import networkx as nx
import numpy as np

from diverse_asg.decoders import people
from diverse_asg.decoders.protocol import CaptionRequest, SceneDecoder
from diverse_asg.graph import MAX_NODES, Graph, GraphObject, Relation
from diverse_asg.options import Options
from diverse_asg.pipeline.alt_text import as_sentence
from diverse_asg.pipeline.candidates import candidates_of, caption_of
from diverse_asg.pipeline.grammar import SAME_AS
from diverse_asg.pipeline.judge import HIGH_CONFIDENCE
from diverse_asg.pipeline.limits import limits_for
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.regions import SCENE
from diverse_asg.result import Caption, Word
from diverse_asg.text import FUNCTION_WORDS, plural, singular
from diverse_asg.vision.scene import Scene

TRIES = 4  # graphs for each further sentence
SHORTEST_SENTENCE = 5  # words, as the decoder says them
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
    def __init__(self, view: SceneDecoder, ranker: Ranker, scene: Scene, full: nx.DiGraph, options: Options) -> None:
        self.view, self.ranker, self.scene, self.full, self.options = view, ranker, scene, full, options
        self.least, most = options.word_range
        self.most = most or math.inf
        # With its subject banned, a decoder would call the fox a wolf.
        names, seen = scene.names, [word for _, name in full.nodes(data="name", default="") for word in name.split()]
        alive = {word for word, group in zip(names.words, names.groups, strict=True) if group in ("animal", "person")}
        self.absent = _with_plurals(alive | people.PEOPLE) - _with_plurals(seen)

    def write(self, openings: Sequence[Caption]) -> list[Caption]:
        """Each paragraph is written apart from the others, so that the first does not depend on their number."""
        least = self.ranker.judge.least_believed(self.view)
        believed = [one for rank, one in enumerate(openings) if not rank or (one.confidence or 0) >= least]
        return [_joined(self._continued(opening, rank)) for rank, opening in enumerate(believed)]

    def _continued(self, opening: Caption, rank: int) -> list[Caption]:
        paragraph, random = _Paragraph(), np.random.default_rng([self.options.seed % 2**63, rank])
        paragraph.add(opening)
        subject = opening.graph.start.model_copy(update={"attributes": 0, "label": None})
        while paragraph.failures < len(self.ranker.tuning.searches):
            if self.most - paragraph.length < SHORTEST_SENTENCE:
                break
            unsaid, is_short = self._unsaid(paragraph), paragraph.length < self.least
            graphs = [self._graph(subject, unsaid, random) for _ in range(TRIES)]
            best = self._best(subject, graphs, paragraph, int(random.integers(2**31)))
            if best and (is_short or (best.confidence or 0) >= HIGH_CONFIDENCE):
                paragraph.add(best)
            elif is_short:
                paragraph.failures += 1
            else:
                break
        return paragraph.sentences

    def _unsaid(self, paragraph: _Paragraph) -> list[str]:
        return [
            key
            for key, name in self.full.nodes(data="name", default="")
            if key not in (SCENE, *paragraph.regions) and paragraph.said.isdisjoint(name.split()[-1:])
        ]

    def _graph(self, subject: GraphObject, unsaid: list[str], random: np.random.Generator) -> Graph:
        """From the subject to a likely region or, when all are said, to the setting; or between two regions."""

        def node(key: str) -> GraphObject:
            known = self.full.nodes[key] if key in self.full else {"box": self.scene.photo.box}
            own: dict[str, Any] = {name: known[name] for name in ("box", "name", "parts") if name in known}
            return GraphObject(id=key, attributes=int(random.integers(3)), **own)

        weights = np.array([self.full.nodes[key]["score"] for key in unsaid]) ** 3
        keys = random.choice(unsaid, min(2, len(unsaid)), False, weights / weights.sum()).tolist() if unsaid else []
        is_linked = len(keys) > 1 and self.full.edges[keys[1], keys[0]]["score"] > random.random()
        first = node(keys.pop()) if is_linked else subject
        second = node(keys[0] if keys else SETTING if subject.id == SCENE else SCENE)
        return Graph(objects=(first, second), relations=(Relation(subject=first.id, object=second.id),))

    def _best(self, subject: GraphObject, graphs: list[Graph], paragraph: _Paragraph, seed: int) -> Caption | None:
        tuning, (noun, pronoun, verbs) = self.ranker.tuning, self._words_for(subject)
        search = tuning.searches[paragraph.failures]
        search = replace(
            search, min_words=SHORTEST_SENTENCE, max_words=int(min(search.max_words, self.most - paragraph.length))
        )
        requests, taught = [], self.ranker.judge.taught
        for number, graph in enumerate(graphs):
            own = limits_for(self.scene, graph, self.options, taught)
            opening = ("the", noun, verbs[number % 2]) if graph.objects[0] is subject else ()
            names = tuple(None if name and name.split()[-1] in paragraph.said else name for name in own.names)
            names = (own.names[0], *names[1:]) if opening else names
            limits = replace(own, banned=own.banned | paragraph.said | self.absent, opening=opening, names=names)
            requests.append(CaptionRequest(graph, search, limits))
        room = MAX_NODES - sum(sentence.graph.node_count for sentence in paragraph.sentences)
        said = candidates_of(requests, self.view.say(requests, seed), None, self.scene.names, taught)
        said = [
            one for one in said if one.spoken.graph.node_count <= room and all(map(self._is_known, one.spoken.words))
        ]
        if not (found := [one.spoken for one in said]):
            return None
        evidence = self.ranker.weigh(self.view, self.scene, said)
        best, confidences = int((evidence["confidence"] - evidence["slips"]).argmax()), evidence["confidence"].tolist()
        words, graph = list(found[best].alignment), found[best].graph
        if graph.objects[0].id == subject.id:
            words[:2] = [Word(pronoun, "object", (subject.id,))]
        return replace(caption_of(words, found[best].score, graph), confidence=confidences[best])

    def _is_known(self, word: str) -> bool:
        """Under so many bans, a decoder can be sure of a word that it made up."""
        known = self.ranker.frequencies.counts, self.scene.names.ids, self.ranker.judge.taught.meanings
        return any(form in words for words in known for form in (word, singular(word)))

    def _words_for(self, subject: GraphObject) -> tuple[str, str, tuple[str, str]]:
        """A noun for the decoder, the pronoun for the reader, and the verbs that go with both."""
        region = self.scene.named.region(self.scene.fractions(subject.box))
        noun, gender = (subject.name or "picture").split()[-1], region.person and region.person.gender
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
        words += as_sentence(sentence)
        for entry in sentence.graph.objects:
            known = objects.setdefault(entry.id, entry)
            objects[entry.id] = known.model_copy(update={"attributes": max(known.attributes, entry.attributes)})
        relations |= {(link.subject, link.object): link for link in sentence.graph.relations}
    graph = Graph(objects=tuple(objects.values()), relations=tuple(relations.values()))
    confidence = math.prod(sentence.confidence or 0 for sentence in sentences)
    return replace(caption_of(words, sentences[0].score, graph), confidence=confidence, steered=True)
