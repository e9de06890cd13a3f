"""Gets candidates from a decoder that cannot be held to limits: it asks, checks each answer, and asks again."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import networkx as nx
import numpy as np

from diverse_asg.decoders.protocol import CaptionRequest, SceneDecoder, Search, Sentence
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import Options
from diverse_asg.pipeline.answer_rules import AnswerRules, BrokenRule, reads_as_english
from diverse_asg.pipeline.candidates import Candidate, caption_of
from diverse_asg.pipeline.evidence import Evidence, extended
from diverse_asg.pipeline.free_text import TextAligner
from diverse_asg.pipeline.limits import limits_for
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption
from diverse_asg.text import split_sentences, tokenize
from diverse_asg.vision.scene import Scene

# Requests for each caption that is wanted: at first, so that selection has a choice, and in all.
FIRST_REQUESTS, MAX_REQUESTS = 1.2, 1.5
LONE_TRIES = 2  # for a single caption, which could otherwise never be asked for again


class AskingGenerator:
    """A `CandidateGenerator` for a server. The judge knows only the plain style, and rules out nothing in another."""

    def __init__(
        self, view: SceneDecoder, ranker: Ranker, scene: Scene, options: Options, is_plain_style: bool
    ) -> None:
        self.view, self.ranker, self.tuning, self.scene, self.options = view, ranker, ranker.tuning, scene, options
        self.is_plain_style, self.is_plain_sentence = is_plain_style, is_plain_style and not options.long
        self.least_confidence = ranker.least_confidence(view) * self.is_plain_sentence
        self._found: dict[tuple[str, ...], Candidate] = {}  # by its words
        self._evidence, self._faults = Evidence(), Counter[str]()

    def from_graphs(self, graphs: Sequence[Graph], full: nx.DiGraph) -> tuple[list[Caption], Pool]:
        """Where the user steers nothing, the first request is for the picture as a whole."""
        n, fresh = self.options.n, map(self._request, cycle(graphs))
        waiting = deque([] if self.options.steers else [self._request(None)])
        spent, count = 0, int(FIRST_REQUESTS * n)
        while count > 0:
            waiting.extend(islice(fresh, max(0, count - len(waiting))))
            waiting.extend(self._ask([waiting.popleft() for _ in range(count)], full, spent))
            spent += count
            budget = max(int(MAX_REQUESTS * n), 0 if self._found else LONE_TRIES)
            sound = np.count_nonzero(self._evidence["confidence"] >= self.least_confidence) if self._found else 0
            count = min(budget - spent, n - int(sound))
        return self._pool()

    def from_samples(self, samples: Sequence[Sentence], full: nx.DiGraph) -> tuple[list[Caption], Pool]:
        """The same selection with no graphs at all, as a baseline."""
        self._found, self._evidence = {}, Evidence()
        self._take([(self._request(None), sample) for sample in samples], full)
        return self._pool()

    def sample(self, search: Search, seed: int) -> list[Sentence]:
        return self.view.say([self._request(None)._replace(search=search)], seed)[0]

    def drawn(self, graph: Graph) -> Caption:
        requests = [self._request(graph)]
        for spent in range(LONE_TRIES):
            requests = requests and self._ask(requests, None, spent)
        return self._rated()[0]

    def _request(self, graph: Graph | None) -> CaptionRequest:
        limits = limits_for(self.scene, graph, self.options)
        return CaptionRequest(graph, self.tuning.drawn, replace(limits, options=self.options))

    def _ask(self, requests: list[CaptionRequest], full: nx.DiGraph | None, spent: int) -> list[CaptionRequest]:
        said = self.view.say(requests, 1000 * self.options.seed + spent)
        return self._take([(request, own[0]) for request, own in zip(requests, said, strict=True)], full)

    def _take(self, answers: list[tuple[CaptionRequest, Sentence]], full: nx.DiGraph | None) -> list[CaptionRequest]:
        """Keeps the new answers that break no rule, and returns the requests to make again."""
        known, again = len(self._found), []
        for request, answer in answers:
            try:
                candidate = self._candidate(request, answer, full)
            except BrokenRule as broken:
                self._faults[broken.fault] += 1
                correction = f"{request.limits.correction} {broken.correction}".strip()
                again.append(request._replace(limits=replace(request.limits, correction=correction)))
            else:
                self._found.setdefault(tuple(candidate.shown.words), candidate)
        if new := [candidate.spoken for candidate in list(self._found.values())[known:]]:
            self._evidence = extended(self._evidence, self._weigh(new))
        return again

    def _candidate(self, request: CaptionRequest, answer: Sentence, full: nx.DiGraph | None) -> Candidate:
        if answer.fault:
            raise BrokenRule(answer.fault)
        text, aligner = " ".join(answer.words), TextAligner(self.scene, request.graph, full, self.options.steers)
        is_english = reads_as_english(aligner.without_labels(text), self.is_plain_style)
        text = AnswerRules(request.limits, aligner, is_english, self.is_plain_style).caption(text)
        words, graph = aligner.align(text, is_english)
        return Candidate(Caption(aligner.without_labels(text), 0.0, graph), caption_of(words, 0.0, graph))

    def _weigh(self, captions: Sequence[Caption]) -> Evidence:
        """That of each one's first sentence, but the confidence is that all of its sentences are true."""
        split = [list(filter(tokenize, split_sentences(caption.text))) for caption in captions]
        sentences = [replace(one, text=text) for one, own in zip(captions, split, strict=True) for text in own]
        evidence, firsts = self.ranker.weigh(self.view, self.scene, sentences), np.cumsum([0, *map(len, split[:-1])])
        return {kind: own[firsts] for kind, own in evidence.items()} | {
            "confidence": np.multiply.reduceat(evidence["confidence"], firsts),
            "slips": evidence["slips"][firsts] * self.is_plain_style,
        }

    def _rated(self) -> list[Caption]:
        if not self._found:
            faults = ", or ".join(fault for fault, _ in self._faults.most_common(3))
            raise InputError(f"{self.scene.name}: each of the server's {self._faults.total()} answers {faults}")
        rated = zip(self._found.values(), self._evidence["confidence"].tolist(), strict=True)
        return [replace(candidate.shown, confidence=confidence) for candidate, confidence in rated]

    def _pool(self) -> tuple[list[Caption], Pool]:
        captions, spoken = self._rated(), [candidate.spoken for candidate in self._found.values()]
        pool = self.ranker.pool(self.view, self.scene, spoken, self._evidence, [], self.options)
        return captions, replace(pool, least_confidence=self.least_confidence)
