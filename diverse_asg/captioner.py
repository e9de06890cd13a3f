"""The pipeline: photo, full graph, subgraphs, decoder, selection."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import networkx as nx

import samplers
from diverse_asg.decoders.checkpoint import load_captioner, load_classifier
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.search import Search, Speaker
from diverse_asg.decoders.lstm.voice import say
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.options import SHIPPED_MODEL, Options
from diverse_asg.photo import Photo, PhotoSource, load_ahead, load_photo
from diverse_asg.pipeline import full_graph
from diverse_asg.pipeline.selection import Judge, Pool, slips
from diverse_asg.result import Caption, Result
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import tokenize
from diverse_asg.vision.detector import Detector
from diverse_asg.vision.scene import Scene, Vision
from relclassifier import RelationClassifier

DRAWN_SEARCH = Search(beam=5, max_words=60)
SAMPLED_SEARCH = Search(beam=2, keep=2)
WIDE_SEARCH = Search(beam=8, keep=8)  # for a photo with too few graphs to give n sound captions
SPARE_CAPTIONS = 10  # beyond n, so that selection has a choice
MIN_GRAPHS = 48
GRAPHS_PER_CAPTION = 3

Graphs = Graph | dict[str, Any] | Sequence[Graph | dict[str, Any]]


class Captioner:
    def __init__(self, folder: Path, lexicon: Lexicon, speaker: Speaker, vision: Vision) -> None:
        self.folder, self.lexicon, self.speaker, self.vision = folder, lexicon, speaker, vision
        self.frequencies = Frequencies.load(folder)
        self.judge = Judge(speaker, self.frequencies, vision.encoder_backbone, speaker.runtime)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        encoder: str | None = None,
        detector: str | Detector | None = None,
        cache: Path | None = None,
    ) -> Captioner:
        """`model` is a folder that `train` wrote; `encoder` and `detector` are folders of the backbones."""
        runtime, folder = Runtime.choose(device, precision), Path(model or SHIPPED_MODEL)
        lexicon = Lexicon.load(folder)
        speaker = Speaker(load_captioner(folder, lexicon), lexicon, runtime)
        if not speaker.config.graph:
            raise InputError(f"{folder}: was trained without graphs; it serves as `evaluate diversity --baseline`")
        return cls(folder, lexicon, speaker, Vision(lexicon, runtime, encoder, detector, cache))

    @cached_property
    def classifier(self) -> RelationClassifier:
        return load_classifier(self.folder, self.lexicon)

    def see(self, image: PhotoSource | Scene) -> Scene:
        """Runs the backbones. Pass the scene in place of the image to caption it again at little cost."""
        return image if isinstance(image, Scene) else self.vision.see([load_photo(image)])[0]

    def graph(self, image: PhotoSource | Scene) -> Graph:
        """The full graph with its scores, cut to the likeliest relations."""
        return full_graph.likeliest(full_graph.link(self.classifier, self.see(image)))

    def caption(
        self, image: PhotoSource | Scene, n: int = 10, seed: int = 0, *, graph: Graphs | None = None, **options: Any
    ) -> Result:
        """`n` captions, best first, or one for each `graph` given, in order. `options` are those of `Options`."""
        settings, scene = Options(n, seed, **options), self.see(image)
        if graph is not None:
            return self._result(scene, self._say_drawn(scene, graph), [])
        candidates, pool = self.candidates(scene, settings)
        captions = [replace(candidates[at], score=score) for at, score in pool.select(n, settings.diversity)]
        notes = []
        if len(scene.proposals) == 1 and settings.focus is None:
            notes.append("nothing was detected, so the captions are guesses about the whole picture")
        if len(captions) < n:
            notes.append(f"only {len(captions)} different captions were found, not {n}")
        return self._result(scene, captions, notes)

    def caption_many(self, images: Iterable[PhotoSource], **options: Any) -> Iterator[Result | InputError]:
        """In order, as `caption` would. A photo that fails gives its error in place of a result."""
        for loaded in load_ahead(images, self.vision.batch_size):
            scenes = iter(self.vision.see([photo for photo in loaded if isinstance(photo, Photo)]))
            for photo in loaded:
                try:
                    yield self.caption(next(scenes), **options) if isinstance(photo, Photo) else photo
                except InputError as error:
                    yield error

    def candidates(self, scene: Scene, options: Options) -> tuple[list[Caption], Pool]:
        """Every different caption that the sampled graphs give, and their rating."""
        graphs = self.sample(scene, options)
        found: dict[tuple[str, ...], Caption] = {}
        for search in (SAMPLED_SEARCH, WIDE_SEARCH):
            said = [caption for captions in say(self.speaker, scene, graphs, search) for caption in captions]
            for caption in sorted(said, key=lambda caption: -caption.score):
                found.setdefault(tuple(word.word for word in caption.alignment), caption)
            if sum(not slips(words) for words in found) >= options.n + SPARE_CAPTIONS:
                break
        scores = {words: caption.score for words, caption in found.items()}
        return list(found.values()), self.judge.rate(scene, scores, self.judge.expect(scene, options.seed), options)

    def sample(self, scene: Scene, options: Options) -> list[Graph]:
        full = full_graph.link(self.classifier, scene, options.focus)
        wish = samplers.Wish(samplers.DETAILS[options.detail], options.focus and full_graph.FOCUS)
        count = max(MIN_GRAPHS, GRAPHS_PER_CAPTION * options.n)
        try:
            samplers.find(options.sampler)
        except LookupError as error:
            raise InputError(str(error)) from None
        graphs: list[nx.DiGraph] = samplers.sample(options.sampler, full, count, options.seed, wish)
        if not graphs:
            raise InputError(f"{scene.name}: the sampler {options.sampler} gave no graph")
        return [Graph.from_networkx(graph) for graph in graphs]

    def _say_drawn(self, scene: Scene, given: Graphs) -> list[Caption]:
        """One by one, so that a graph's caption never depends on the others in its file."""
        captions = []
        for entry in [given] if isinstance(given, Graph | dict) else given:
            graph = entry if isinstance(entry, Graph) else Graph.from_dict(entry)
            clipped = graph.clipped(scene.width, scene.height, scene.name)
            captions += say(self.speaker, scene, [clipped], DRAWN_SEARCH)[0]
        return captions

    def _result(self, scene: Scene, captions: list[Caption], notes: list[str]) -> Result:
        diversity = measure_diversity([tokenize(caption.text) for caption in captions], self.frequencies)
        return Result(scene.name, scene.width, scene.height, tuple(captions), diversity, tuple(notes))
