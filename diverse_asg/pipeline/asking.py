"""Gets candidates from a decoder that cannot be held to limits: it asks, checks each answer, and asks again."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from diverse_asg.decoders.protocol import CaptionRequest, DecoderState, Search, Sentence
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import Options
from diverse_asg.pipeline.answer_rules import AnswerRules, BrokenRule, reads_as_english
from diverse_asg.pipeline.candidates import Candidate, caption_of
from diverse_asg.pipeline.evidence import Evidence, extended
from diverse_asg.pipeline.free_text import TextAligner
from diverse_asg.pipeline.judge import LIKELY_TRUE, MAY_BE_TRUE
from diverse_asg.pipeline.judge_files import TaughtWords
from diverse_asg.pipeline.limits import limits_for
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.regions import Regions
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption
from diverse_asg.text import split_sentences, tokenize

# Requests for each caption that is wanted: at first, so that selection has a choice, and in all.
FIRST_REQUESTS, MAX_REQUESTS = 1.2, 1.5
LONE_TRIES = 2  # for a single caption, which could otherwise never be asked for again


class AskingGenerator:
    """A `CandidateGenerator` for a server. The judge knows only the plain style, and rules out nothing in another."""

    def __init__(
        self, state: DecoderState, ranker: Ranker, regions: Regions, options: Options, is_plain_style: bool
    ) -> None:
        self.state, self.ranker, self.tuning, self.options = state, ranker, ranker.tuning, options
        self.regions, self.scene = regions, regions.scene
        self.is_plain_style, self.is_plain_sentence = is_plain_style, is_plain_style and not options.long
        # Lower than for our own captions, since each answer costs a request.
        self.least_confidence = MAY_BE_TRUE * ranker.judge.verifies(state) * self.is_plain_sentence
        self._found: dict[tuple[str, ...], Candidate] = {}  # by its words
        self._evidence, self._faults = Evidence(), Counter[str]()
        self._again, self._spent = deque[CaptionRequest](), 0

    def overview(self, is_shown: bool) -> None:
        """If its answer may be shown, the first request is for the whole picture. What that names becomes regions."""
        if is_shown:
            self._ask([self._request(None)], self.regions)
        if self._found:
            self.regions.believe([one for one in self._rated() if (one.confidence or 0) >= LIKELY_TRUE], is_shown)

    def look_closer(self, is_shown: bool) -> None:
        """Each look would cost a request."""

    def from_graphs(self, graphs: Sequence[Graph], for_facts: bool = False) -> tuple[list[Caption], Pool]:
        """A server is asked alike `for_facts`."""
        n, fresh = self.options.n, map(self._request, cycle(graphs))
        count = int(FIRST_REQUESTS * n) - self._spent
        while (count := count or self._lacking()) > 0:
            self._again.extend(islice(fresh, max(0, count - len(self._again))))
            self._ask([self._again.popleft() for _ in range(count)], self.regions)
            count = 0
        return self._rated(), self._pool()

    def from_samples(self, samples: Sequence[Sentence]) -> tuple[list[Caption], Pool]:
        """The same selection with no graphs at all, as a baseline."""
        self._take([(self._request(None), sample) for sample in samples], self.regions)
        return self._rated(), self._pool()

    def sample(self, search: Search, seed: int) -> list[Sentence]:
        return self.state.generate([self._request(None)._replace(search=search)], seed)[0]

    def drawn(self, graph: Graph) -> Caption:
        self._again.append(self._request(graph))
        while self._again and self._spent < LONE_TRIES:
            self._ask([self._again.pop()], None)
        return self._rated()[0]

    def _lacking(self) -> int:
        """How many more requests to make."""
        n = self.options.n
        if not self._found:
            return min(n, max(int(MAX_REQUESTS * n), LONE_TRIES) - self._spent)
        chosen = [at for at, _ in self._pool().select(n, self.options.diversity)]
        sound = np.count_nonzero(self._evidence["confidence"][chosen] >= self.least_confidence)
        return min(int(MAX_REQUESTS * n) - self._spent, n - int(sound))

    def _request(self, graph: Graph | None) -> CaptionRequest:
        limits = limits_for(self.scene, graph, self.options, TaughtWords())
        return CaptionRequest(graph, self.tuning.drawn, replace(limits, options=self.options))

    def _ask(self, requests: list[CaptionRequest], regions: Regions | None) -> None:
        generated = self.state.generate(requests, 1000 * self.options.seed + self._spent)
        self._spent += len(requests)
        self._take([(request, answers[0]) for request, answers in zip(requests, generated, strict=True)], regions)

    def _take(self, answers: list[tuple[CaptionRequest, Sentence]], regions: Regions | None) -> None:
        """Keeps the new answers that break no rule. The other requests are to be made again."""
        known = len(self._found)
        for request, answer in answers:
            try:
                candidate = self._candidate(request, answer, regions)
            except BrokenRule as broken:
                self._faults[broken.fault] += 1
                correction = f"{request.limits.correction} {broken.correction}".strip()
                self._again.append(request._replace(limits=replace(request.limits, correction=correction)))
            else:
                self._found.setdefault(tuple(candidate.shown.words), candidate)
        if new := list(self._found.values())[known:]:
            self._evidence = extended(self._evidence, self._weigh(new))

    def _candidate(self, request: CaptionRequest, answer: Sentence, regions: Regions | None) -> Candidate:
        if answer.fault:
            raise BrokenRule(answer.fault)
        text, aligner = " ".join(answer.words), TextAligner(self.scene, request.graph, regions, self.options.steers)
        is_english = reads_as_english(aligner.without_labels(text), self.is_plain_style)
        text = AnswerRules(request.limits, aligner, is_english, self.is_plain_style).caption(text)
        words, graph = aligner.align(text, is_english)
        shown = replace(caption_of(words, 0.0, graph), steered=request.graph is not None)
        return Candidate(replace(shown, text=aligner.without_labels(text)), shown)

    def _weigh(self, candidates: Sequence[Candidate]) -> Evidence:
        """That of each one's first sentence, but the confidence is that all are true; a paragraph's is their mean."""
        split = [list(filter(tokenize, split_sentences(one.spoken.text))) for one in candidates]
        sentences = [
            replace(one, spoken=replace(one.spoken, text=text))
            for one, texts in zip(candidates, split, strict=True)
            for text in texts
        ]
        evidence, firsts = self.ranker.weigh(self.state, self.scene, sentences), np.cumsum([0, *map(len, split[:-1])])
        chances = np.split(evidence["confidence"], firsts[1:])
        return {kind: column[firsts] for kind, column in evidence.items()} | {
            "confidence": np.array([each.mean() if self.options.long else each.prod() for each in chances]),
            "grammar_errors": evidence["grammar_errors"][firsts] * self.is_plain_style,
        }

    def _rated(self) -> list[Caption]:
        if not self._found:
            faults = ", or ".join(fault for fault, _ in self._faults.most_common(3))
            raise InputError(f"{self.scene.name}: each of the server's {self._faults.total()} answers {faults}")
        rated = zip(self._found.values(), self._evidence["confidence"].tolist(), strict=True)
        return [replace(candidate.shown, confidence=confidence) for candidate, confidence in rated]

    def _pool(self) -> Pool:
        pool = self.ranker.pool(self.state, self.scene, list(self._found.values()), self._evidence, [], self.options)
        return replace(pool, least_confidence=self.least_confidence, fact_confidence=0.0)
