"""The ways to get n captions that `evaluate diversity` compares. They share the pool size and the selection."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from diverse_asg.captioner import Captioner
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.decoder import LstmDecoder, unlinked
from diverse_asg.decoders.lstm.network import load_lstm
from diverse_asg.decoders.lstm.nodes import GraphBatch
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import Search, Sentence
from diverse_asg.errors import InputError
from diverse_asg.io.console import tracked
from diverse_asg.metrics.ngrams import Words
from diverse_asg.options import Options
from diverse_asg.pipeline.generation import CandidateGenerator
from diverse_asg.pipeline.judge import Judge
from diverse_asg.pipeline.judge_files import TaughtWords
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.regions import Regions
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption
from diverse_asg.vision.boxes import area, intersection
from diverse_asg.vision.scene import Scene
from samplers import Sampler


@dataclass(frozen=True)
class Method:
    name: str  # a sampler, `beam`, `nucleus P`, `region` or `people`
    diversity: float | None = None  # of the selection step; None is no selection
    uses_graphs: bool = False
    model: str = ""  # as the user named it

    def __str__(self) -> str:
        return self.name if self.diversity is None else f"{self.name}, diversity {self.diversity:g}"


@dataclass(frozen=True)
class CaptionSet:
    """One method's captions of one photo, best first."""

    method: Method
    captions: list[Words]
    with_relation: float | None = None  # the share whose graph has a relation
    confidence: float | None = None  # of the first caption
    aligned: Sequence[Caption] = ()  # the same captions, where they have graphs
    size: tuple[float, float] = (1, 1)  # of the photo that their boxes refer to


def _selected(method: Method, candidates: list[Caption], pool: Pool, scene: Scene, n: int) -> CaptionSet:
    places = [at for at, _ in pool.select(n, method.diversity or 0)]
    related = fmean(bool(candidates[at].graph.relations) for at in places) if method.uses_graphs else None
    chosen, confidence = [candidates[at] for at in places], pool.evidence["confidence"][places[0]]
    return CaptionSet(method, [one.words for one in chosen], related, confidence, chosen, (scene.width, scene.height))


class WordSampling:
    """The captioner's own decoder without graphs. It gets as many candidates as the graphs give."""

    def __init__(self, captioner: Captioner, top_ps: Sequence[float]) -> None:
        self.captioner, self.top_ps = captioner, top_ps

    def __call__(self, scene: Scene, options: Options, levels: Sequence[float]) -> Iterator[CaptionSet]:
        for top_p in self.top_ps:
            generator = self.captioner.generator(scene, options)
            search = Search(generator.tuning.candidate_count(options.n), top_p=top_p)
            captions, pool = generator.from_samples(generator.sample(search, options.seed))
            for level in levels:
                yield _selected(Method(f"no graphs, nucleus {top_p:g}", level), captions, pool, scene, options.n)


class BaselineLstm:
    """An LSTM that was trained without graphs. It gets as many candidates as the graphs give, and our selection."""

    def __init__(self, folder: Path, captioner: Captioner, top_ps: Sequence[float]) -> None:
        lexicon, runtime = Lexicon.load(folder), captioner.vision.runtime
        if lexicon.fingerprint != captioner.lexicon.fingerprint:
            raise InputError(f"{folder}: the baseline has other words or backbones than the model")
        self.searcher, self.top_ps = Searcher(load_lstm(folder, lexicon), lexicon, runtime), top_ps
        self.decoder = LstmDecoder(self.searcher)
        self.captioner, judge = captioner, Judge(captioner.judge.weights, self.decoder.kind, TaughtWords())
        self.ranker = Ranker(judge, self.decoder.tuning, captioner.frequencies, captioner.vision)

    def __call__(self, scene: Scene, options: Options, levels: Sequence[float]) -> Iterator[CaptionSet]:
        state, size = self.decoder.encode_image(scene), self.decoder.tuning.candidate_count(options.n)
        searches = {"beam": Search(size, size)} | {f"nucleus {p:g}": Search(size, top_p=p) for p in self.top_ps}
        for name, search in searches.items():
            generator = CandidateGenerator(state, self.ranker, Regions(scene), options)
            drawn = generator.sample(search, options.seed)
            captions, pool = generator.from_samples(drawn)
            plain = drawn if search.top_p else generator.sample(Search(options.n, options.n), 0)
            yield CaptionSet(Method(name), _best_first(plain[: options.n]))
            for level in levels:
                yield _selected(Method(name, level), captions, pool, scene, options.n)
        yield CaptionSet(Method("region"), _best_first(self._regions(scene, options.n)))

    def _regions(self, scene: Scene, n: int) -> list[Sentence]:
        """After the paper's "Region": each proposal is captioned as if it were the whole picture."""
        boxes, crops = scene.proposals, []
        inside = intersection(boxes, boxes) > 0.7 * area(boxes)
        for index in range(1, len(boxes))[:n] or [0]:
            regions = np.append(scene.regions[index : index + 1], scene.regions[1:][inside[index, 1:]])
            low, high = np.tile(boxes[index, :2], 2), np.tile(boxes[index, 2:], 2)
            regions["box"] = ((regions["box"] - low) / (high - low).clip(1e-6)).clip(0, 1)
            crops.append(unlinked(self.searcher, regions))
        return [sentences[0] for sentences in self.searcher.generate(GraphBatch.pad(crops), Search())]


def _best_first(sentences: list[Sentence]) -> list[Words]:
    return [sentence.words for sentence in sorted(sentences, key=lambda sentence: -sentence.log_probability)]


@dataclass(frozen=True)
class Experiment:
    """The methods to run with one loaded model."""

    captioner: Captioner
    model: str
    options: Options
    samplers: Mapping[str, str | Sampler]  # by the name that the user gave
    levels: Sequence[float]  # of `--diversity`
    baselines: Sequence[tuple[str, WordSampling | BaselineLstm]] = ()  # each with its model's name

    def run(self, images: Sequence[str]) -> dict[Method, list[CaptionSet]]:
        found = defaultdict[Method, list[CaptionSet]](list)
        by_photo = self.captioner.scheduler.map(lambda image: list(self._caption(image)), images)
        for sets in tracked("evaluating", by_photo, "photos", len(images)):
            for model, caption_set in sets:
                found[replace(caption_set.method, model=model)].append(caption_set)
        return found

    def _caption(self, image: str) -> Iterator[tuple[str, CaptionSet]]:
        scene = self.captioner.see(image)
        for name, sampler in self.samplers.items():
            candidates, pool = self.captioner.candidates(scene, replace(self.options, sampler=sampler))
            for level in self.levels:
                method = Method(name, level, uses_graphs=True)
                yield self.model, _selected(method, candidates, pool, scene, self.options.n)
        for model, baseline in self.baselines:
            yield from ((model, caption_set) for caption_set in baseline(scene, self.options, self.levels))


def run_experiments(
    loaders: Sequence[Callable[[], Experiment]], images: Sequence[str]
) -> dict[Method, list[CaptionSet]]:
    """Each method's captions of each image. Models are loaded in turn, so that they need not fit in memory together."""
    return {method: sets for load in loaders for method, sets in load().run(images).items()}
