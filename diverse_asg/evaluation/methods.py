"""The ways to get n captions that `evaluate diversity` compares. They share the pool size and the selection."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from diverse_asg.captioner import Captioner
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.decoder import LstmDecoder, unlinked
from diverse_asg.decoders.lstm.nodes import GraphBatch
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.lstm.weights import load_lstm
from diverse_asg.decoders.protocol import Search, Sentence
from diverse_asg.errors import InputError
from diverse_asg.metrics.ngrams import Words
from diverse_asg.options import Options
from diverse_asg.pipeline.evidence import Judge
from diverse_asg.vision.boxes import area, intersection
from diverse_asg.vision.scene import Scene


@dataclass(frozen=True)
class Method:
    name: str  # a sampler, `beam`, `nucleus P`, `region` or `people`
    diversity: float | None = None  # of the selection step; None is no selection
    uses_graphs: bool = False

    def __str__(self) -> str:
        return self.name if self.diversity is None else f"{self.name}, diversity {self.diversity:g}"


@dataclass(frozen=True)
class Said:
    method: Method
    captions: list[Words]
    with_relation: float | None = None  # the share whose graph has a relation


def by_graphs(captioner: Captioner, scene: Scene, options: Options, levels: Sequence[float]) -> Iterator[Said]:
    candidates, pool = captioner.candidates(scene, options)
    for level in levels:
        chosen = [candidates[at] for at, _ in pool.select(options.n, level)]
        captions: list[Words] = [caption.words for caption in chosen]
        related = sum(bool(caption.graph.relations) for caption in chosen) / len(chosen)
        yield Said(Method(options.sampler, level, uses_graphs=True), captions, related)


class Baselines:
    """A decoder trained without graphs. It gets as many candidates as the graphs give, and our selection step."""

    def __init__(self, folder: Path, captioner: Captioner, top_ps: Sequence[float]) -> None:
        lexicon, runtime = Lexicon.load(folder), captioner.vision.runtime
        if lexicon.fingerprint != captioner.lexicon.fingerprint:
            raise InputError(f"{folder}: the baseline has other words or backbones than the model")
        self.searcher, self.top_ps = Searcher(load_lstm(folder, lexicon), lexicon, runtime), top_ps
        self.decoder = LstmDecoder(self.searcher)
        self.judge = Judge(self.decoder.tuning, lexicon, captioner.frequencies, captioner.vision)

    def __call__(self, scene: Scene, options: Options, levels: Sequence[float]) -> Iterator[Said]:
        speaker, tuning = self.decoder.look(scene), self.decoder.tuning
        size = tuning.graph_count(options.n) * tuning.searches[0].keep
        searches = {"beam": Search(size, size)} | {f"nucleus {p:g}": Search(size, top_p=p) for p in self.top_ps}
        expected = speaker.sample(tuning.expected, options.seed + 1)
        for name, search in searches.items():
            drawn = speaker.sample(search, options.seed)
            plain = drawn if search.top_p else speaker.sample(replace(search, beam=options.n, keep=options.n))
            yield Said(Method(name), _best_first(plain[: options.n]))
            different = list({sentence.words: sentence for sentence in drawn}.values())
            pool = self.judge.rate(scene, different, expected, options)
            for level in levels:
                yield Said(Method(name, level), [different[at].words for at, _ in pool.select(options.n, level)])
        yield Said(Method("region"), _best_first(self._regions(scene, options.n)))

    def _regions(self, scene: Scene, n: int) -> list[Sentence]:
        """The paper's "Region": each proposal is captioned as if it were the whole picture."""
        boxes, crops = scene.proposals, []
        inside = intersection(boxes, boxes) > 0.7 * area(boxes)
        for index in range(1, len(boxes))[:n] or [0]:
            regions = np.append(scene.regions[index : index + 1], scene.regions[1:][inside[index, 1:]])
            low, high = np.tile(boxes[index, :2], 2), np.tile(boxes[index, 2:], 2)
            regions["box"] = ((regions["box"] - low) / (high - low).clip(1e-6)).clip(0, 1)
            crops.append(unlinked(self.searcher, regions))
        return [sentences[0] for sentences in self.searcher.say(GraphBatch.pad(crops), Search())]


def _best_first(sentences: list[Sentence]) -> list[Words]:
    return [sentence.words for sentence in sorted(sentences, key=lambda sentence: -sentence.log_probability)]
