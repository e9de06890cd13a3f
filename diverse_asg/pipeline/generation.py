"""Has the decoder say a photo's graphs, and has the judge rate what it said."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from diverse_asg.decoders.protocol import CaptionRequest, DecoderState, Search, Sentence
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import DEFAULT_DIVERSITY, USUAL_COUNT, Options
from diverse_asg.pipeline.candidates import Candidate, candidates_of, text_in
from diverse_asg.pipeline.evidence import Evidence, extended
from diverse_asg.pipeline.facts import facts_of
from diverse_asg.pipeline.judge import LIKELY_TRUE
from diverse_asg.pipeline.limits import UNKNOWN_THING, fits, is_allowed, limits_for, within_range
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.regions import Regions
from diverse_asg.pipeline.selection import IDLE_PENALTY, Pool
from diverse_asg.result import Caption
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.close_looks import choose_look, plan_looks

WORDS_A_NODE = 3  # at most, in the caption of a sampled graph
# The text alone, and with more.
QUOTING = (Search(beam=2, keep=2, max_words=7, insist=True), Search(beam=2, keep=2, max_words=18))
FIRST_TRUTH = 0.5  # of the usual weight of the confidence, which mostly favours the barest sentence
SURE_SUBJECT = 0.9  # SigLIP's chance
MAX_TRIES = 4  # candidates for each caption that is wanted, after which a picture has run out of true ones


class CandidateGenerator:
    """For one scene and one set of options. It keeps every different candidate that it has found."""

    def __init__(self, state: DecoderState, ranker: Ranker, regions: Regions, options: Options) -> None:
        self.state, self.ranker, self.tuning, self.options = state, ranker, ranker.tuning, options
        self.regions, self.scene, self.taught = regions, regions.scene, ranker.judge.taught
        self.quotes, self.looks = is_allowed(text_in(state), options), list[Box]()
        self._found, self._evidence, self._expected = dict[str, Candidate](), Evidence(), list[Candidate]()
        self._first: tuple[int, float] | None = None
        self._ranked: Pool | None = None  # of `_found`, until more are taken

    def overview(self, is_shown: bool) -> tuple[list[Caption], Pool] | None:
        """Captions the whole picture without a graph. What the believed captions name becomes a region.

        With `is_shown` they are candidates, and are returned if one is believed. That one is then the first caption,
        so that a single caption costs no close look.
        """
        if self.options.focus and self.tuning.close:
            return None
        is_shown, regions = is_shown and self.tuning.offers_unguided, self.regions
        requests = [self._without_graph(search, None) for search in self.tuning.unguided]
        requests += [self._without_graph(search, None, quotes=True) for search in QUOTING if self.quotes and is_shown]
        # Samples seldom count, and say "a bed" of two.
        groups = regions.groups() if is_shown else []
        requests += [
            self._request(Graph(objects=(regions.graph_object(key, 1),)), Search(1), (), False) for key in groups
        ]
        generated = self._generate(requests, self.options.seed + 1)
        self._expected = [one for one in generated if not one.shown.steered]
        self._explore(generated, is_shown)
        if not (is_shown and self._found):
            return None
        captions, pool = self._rated()
        # The decoder's samples can agree on a turtle where SigLIP is sure of a snake.
        evidence = pool.evidence
        names_subject = (evidence["subject"] >= SURE_SUBJECT) & (evidence["confidence"] >= pool.least_confidence)
        penalty = IDLE_PENALTY * (names_subject.any() & ~names_subject)
        first = replace(pool, truth=FIRST_TRUTH * pool.truth, predicted_cider=pool.predicted_cider - penalty)
        [(at, score)] = first.select(1, 0)
        if pool.evidence["confidence"][at] < pool.least_confidence or captions[at].steered:
            return None
        self._first = at, score
        return captions, replace(pool, first=self._first)

    def look_closer(self, is_shown: bool) -> None:
        """The same for each close look, and again with the names of the regions so far banned."""
        tuning, is_shown = self.tuning, is_shown and self.tuning.offers_unguided
        self.looks = self.regions.looks() if tuning.close else []
        known, looks = self.regions.nouns(), list[Box | None](self.looks) or [None]
        repeated = [] if self.options.focus else looks
        requests = [self._without_graph(search, look) for look in self.looks for search in tuning.close]
        requests += [self._without_graph(search, look, known) for look in repeated for search in tuning.further]
        generated = self._generate(requests, self.options.seed + 2)
        self._expected = self._expected or generated
        self._explore(generated, is_shown)

    def _explore(self, generated: list[Candidate], is_shown: bool) -> None:
        known = len(self._found)
        self._take(one for one in generated if fits(one.shown, self.options) or not is_shown)
        if len(self._found) > known:
            found, pool = list(self._found.values()), self._pool()
            is_believed = (pool.evidence["confidence"] >= LIKELY_TRUE) & (pool.evidence["grammar_errors"] == 0)
            ranked = [at for at in np.argsort(-pool.merit, kind="stable") if at >= known and is_believed[at]]
            self.regions.believe([found[at].spoken for at in ranked], is_shown)
        if not is_shown:
            self._found, self._evidence = {}, Evidence()

    def from_graphs(self, graphs: Sequence[Graph], for_facts: bool = False) -> tuple[list[Caption], Pool]:
        """Takes a further search only while too few candidates are sound. Facts need more words for each lone thing.

        The text is seldom on a graph's own objects, so graphs quote it only where nothing else is a candidate.
        """
        wanted, graphs = max(self.options.n, USUAL_COUNT), list(filter(self._has_names, graphs)) or graphs
        (first, *further), lone = self.tuning.searches, self.tuning.lone
        self._say([(graph, lone if lone and for_facts and not graph.relations else first) for graph in graphs])
        if lone and not (for_facts or self.options.steers) and self._count_chosen(wanted)[1] < wanted:
            # One thing with one attribute is the likeliest of all graphs to come out true, and the quickest to say.
            things = {one.id: one.model_copy(update={"attributes": 1}) for graph in graphs for one in graph.objects}
            self._say([(Graph(objects=(one,)), lone) for one in things.values() if one.name])
        for is_later, search in enumerate(further):
            chosen, sound = self._count_chosen(wanted)
            if sound >= wanted or (is_later and (chosen >= wanted or len(self._found) >= MAX_TRIES * wanted)):
                break
            # With few graphs, each is sampled several times to fill the pool.
            times = 1 if search.top_p is None else max(1, self.tuning.graph_count(self.options.n) // len(graphs))
            self._say([(graph, search) for graph in graphs] * times)
        return self._rated()

    def _say(self, searches: Sequence[tuple[Graph, Search]]) -> None:
        requests = [
            self._request(graph, search, self.looks, self.options.steers and at % 3 == 0)
            for at, (graph, search) in enumerate(searches)
        ]
        self._take(self._fitting(self._generate(requests, self.options.seed)))

    def _count_chosen(self, wanted: int) -> tuple[int, int]:
        """How many candidates selection would take, and how many of those are sound."""
        if not self._found:
            return 0, 0
        chosen = [at for at, _ in self._pool().select(wanted + self.tuning.spare_captions, DEFAULT_DIVERSITY)]
        return len(chosen), int((self._evidence["grammar_errors"][chosen] == 0).sum())

    def from_samples(self, samples: Sequence[Sentence]) -> tuple[list[Caption], Pool]:
        """The same selection with no graphs and no close looks, as a baseline."""
        self._expected = self._candidates([self._without_graph(Search(), None)], [list(samples)], self.regions)
        self._take(self._fitting(self._expected))
        return self._rated()

    def sample(self, search: Search, seed: int) -> list[Sentence]:
        return self.state.generate([self._without_graph(search, None)], seed)[0]

    def drawn(self, graph: Graph) -> Caption:
        """The beam's best caption that the judge believes or, failing that, its best of all."""
        looks = plan_looks(self._boxes(graph), 1, 0.0)
        usual = self.tuning.drawn
        for search in (usual, replace(usual, beam=4 * usual.beam, keep=4 * usual.keep, strict=True)):
            requests = [self._request(graph, search, looks, quotes) for quotes in {False, self.quotes}]
            if found := self._fitting(self._candidates(requests, self.state.generate(requests), None)):
                evidence = self.ranker.weigh(self.state, self.scene, found)
                sure, enough = evidence["confidence"].tolist(), self.ranker.judge.least_believed(self.state)
                lacks = [len(facts_of(one.spoken.words, self.scene.names)) < graph.node_count for one in found]
                best = min(
                    range(len(found)), key=lambda at: (evidence["grammar_errors"][at], sure[at] < enough, lacks[at])
                )
                return replace(found[best].shown, confidence=sure[best])
        raise InputError(f"{self.scene.name}: no whole caption was found for this graph; try fewer nodes or limits")

    def _has_names(self, graph: Graph) -> bool:
        return UNKNOWN_THING not in limits_for(self.scene, graph, self.options, self.taught).names

    def _boxes(self, graph: Graph) -> list[Box]:
        return [
            self.scene.fractions(entry.box) for entry in (graph.start, *(e for e in graph.objects if e != graph.start))
        ]

    def _request(self, graph: Graph, search: Search, looks: Sequence[Box], quotes: bool) -> CaptionRequest:
        """The picture's text was read in the whole, so a quotation needs no close look."""
        look = choose_look(looks, self._boxes(graph))
        limits = limits_for(self.scene, graph, self.options, self.taught)
        if self.tuning.requires_names and not search.insist:  # or it would wander before it comes to its last noun
            search = replace(search, max_words=min(search.max_words, WORDS_A_NODE * (graph.node_count + 1 + quotes)))
        limits = replace(limits, quotes=self.quotes and quotes and not (look and self.options.focus))
        return CaptionRequest(
            graph, within_range(search, graph, limits, self.options), limits, None if limits.quotes else look
        )

    def _without_graph(
        self, search: Search, look: Box | None, banned: frozenset[str] = frozenset(), quotes: bool = False
    ) -> CaptionRequest:
        limits = limits_for(self.scene, None, self.options, self.taught, look)
        return CaptionRequest(None, search, replace(limits, banned=limits.banned | banned, quotes=quotes), look)

    def _generate(self, requests: Sequence[CaptionRequest], seed: int) -> list[Candidate]:
        return self._candidates(requests, self.state.generate(requests, seed), self.regions)

    def _candidates(
        self, requests: Sequence[CaptionRequest], generated: list[list[Sentence]], regions: Regions | None
    ) -> list[Candidate]:
        return candidates_of(requests, generated, text_in(self.state), self.scene.names, self.taught, regions)

    def _fitting(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return sorted((one for one in candidates if fits(one.shown, self.options)), key=lambda one: -one.spoken.score)

    def _take(self, candidates: Iterable[Candidate]) -> None:
        known, self._ranked = len(self._found), None
        for candidate in candidates:
            self._found.setdefault(candidate.shown.text, candidate)
        if new := list(self._found.values())[known:]:
            self._evidence = extended(self._evidence, self.ranker.weigh(self.state, self.scene, new))

    def _pool(self) -> Pool:
        if self._ranked is None:
            found, expected = list(self._found.values()), [one.spoken.words for one in self._expected]
            self._ranked = self.ranker.pool(self.state, self.scene, found, self._evidence, expected, self.options)
        return replace(self._ranked, first=self._first)

    def _rated(self) -> tuple[list[Caption], Pool]:
        if not self._found:
            raise InputError(f"{self.scene.name}: no whole caption was found within the limits on its words")
        rated = zip(self._found.values(), self._evidence["confidence"].tolist(), strict=True)
        return [replace(candidate.shown, confidence=confidence) for candidate, confidence in rated], self._pool()
