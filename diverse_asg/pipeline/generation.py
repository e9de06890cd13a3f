"""Has the decoder say a photo's graphs, and has the judge rate what it said."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from diverse_asg.decoders.protocol import CaptionRequest, Limits, SceneDecoder, Search, Sentence
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import USUAL_COUNT, Options
from diverse_asg.pipeline.alignment import aligned
from diverse_asg.pipeline.candidates import Candidate, fits, makes_guess, of_graphs, say, text_in
from diverse_asg.pipeline.evidence import Evidence, extended
from diverse_asg.pipeline.limits import limits_for, may_quote, within_range
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption
from diverse_asg.vision.scene import Scene

MAX_TRIES = 3  # candidates for each caption that is wanted, after which a picture has run out of true ones


class CandidateGenerator:
    """For one scene and one set of options."""

    def __init__(self, view: SceneDecoder, ranker: Ranker, scene: Scene, options: Options) -> None:
        self.view, self.ranker, self.tuning, self.scene, self.options = view, ranker, ranker.tuning, scene, options
        self.quotes = may_quote(text_in(view), options)

    def from_graphs(self, graphs: Sequence[Graph], full: nx.DiGraph) -> tuple[list[Caption], Pool]:
        """Where the user steers nothing, the samples without a graph are candidates too."""
        unguided = () if self.options.steers else self.tuning.unguided
        return self._pool(self._searches(graphs, unguided, full))

    def from_samples(self, samples: Sequence[Sentence], full: nx.DiGraph) -> tuple[list[Caption], Pool]:
        """The same selection with no graphs at all, as a baseline."""
        return self._pool([self._aligned(samples, full)])

    def sample(self, search: Search, seed: int) -> list[Sentence]:
        return self.view.say([self._without_graph(search)], seed)[0]

    def drawn(self, graph: Graph) -> Caption:
        """The beam's best caption that the judge believes or, failing that, its best of all."""
        limits = limits_for(self.scene, graph, self.options)
        search = within_range(self.tuning.drawn, graph, limits, self.options)
        both = [limits, replace(limits, quotes=True)][: 1 + self.quotes]
        for width in (1, 4):
            wide = replace(search, beam=search.beam * width, keep=search.keep * width)
            if found := self._fitting(say(self.view, [CaptionRequest(graph, wide, own) for own in both])):
                evidence = self.ranker.weigh(self.view, self.scene, [one.spoken for one in found])
                sure, enough = evidence["confidence"].tolist(), self.ranker.judge.least_believed(self.view)
                best = min(range(len(found)), key=lambda at: (evidence["slips"][at], sure[at] < enough))
                return replace(found[best].shown, confidence=sure[best])
        raise InputError(f"{self.scene.name}: no whole caption was found for this graph; try fewer nodes or limits")

    def _without_graph(self, search: Search, quotes: bool = False) -> CaptionRequest:
        return CaptionRequest(None, search, replace(limits_for(self.scene, None, self.options), quotes=quotes))

    def _searches(
        self, graphs: Sequence[Graph], unguided: Sequence[Search], full: nx.DiGraph
    ) -> Iterator[list[Candidate]]:
        """What each of the decoder's searches gives. Every third graph is asked to quote the picture's text."""
        options, limits = self.options, [limits_for(self.scene, graph, self.options) for graph in graphs]
        free = [self._without_graph(search, self.quotes and search.top_p is None) for search in unguided]
        for search in self.tuning.searches:
            # With few graphs, each is sampled several times to fill the pool.
            times = 1 if search.top_p is None else max(1, self.tuning.graph_count(options.n) // len(graphs))
            search, asked = within_range(search, graphs[0], limits[0], options), [*zip(graphs, limits, strict=True)]
            guided = [CaptionRequest(g, search, self._quoting(own, at)) for at, (g, own) in enumerate(asked * times)]
            said = self.view.say([*guided, *free], options.seed)
            found = sorted(of_graphs(guided, said[: len(guided)], text_in(self.view)), key=_by_score)
            yield [*found, *self._aligned([one for own in said[len(guided) :] for one in own], full)]
            free = []

    def _quoting(self, limits: Limits, at: int) -> Limits:
        return replace(limits, quotes=self.quotes and at % 3 == 0)

    def _aligned(self, samples: Sequence[Sentence], full: nx.DiGraph) -> list[Candidate]:
        return [
            Candidate.of(*aligned(one, self.scene, full), text_in(self.view)) for one in samples if not makes_guess(one)
        ]

    def _fitting(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return sorted((one for one in candidates if fits(one.shown, self.options)), key=_by_score)

    def _pool(self, rounds: Iterable[list[Candidate]]) -> tuple[list[Caption], Pool]:
        """Takes further rounds only while too few of the different candidates are sound."""
        found, evidence = dict[str, Candidate](), Evidence()
        wanted, least = max(self.options.n, USUAL_COUNT), self.ranker.least_confidence(self.view)
        for number, candidates in enumerate(rounds):
            known = len(found)
            for candidate in candidates:
                if fits(candidate.shown, self.options):
                    found.setdefault(candidate.shown.text, candidate)
            if new := [candidate.spoken for candidate in list(found.values())[known:]]:
                evidence = extended(evidence, self.ranker.weigh(self.view, self.scene, new))
                sound = np.count_nonzero((evidence["slips"] == 0) & (evidence["confidence"] >= least))
                if sound >= wanted + self.tuning.spare_captions or (number and len(found) >= MAX_TRIES * wanted):
                    break
        if not found:
            raise InputError(f"{self.scene.name}: no whole caption was found within the limits on its words")
        samples = self.sample(self.tuning.expected, self.options.seed + 1) if self.tuning.expected else []
        spoken, expected = [one.spoken for one in found.values()], [sample.words for sample in samples]
        pool = self.ranker.pool(self.view, self.scene, spoken, evidence, expected, self.options)
        rated = zip(found.values(), evidence["confidence"].tolist(), strict=True)
        return [replace(candidate.shown, confidence=confidence) for candidate, confidence in rated], pool


def _by_score(candidate: Candidate) -> float:
    return -candidate.spoken.score
