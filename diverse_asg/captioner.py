"""The pipeline: photo, full graph, subgraphs, decoder, selection."""

from __future__ import annotations

import logging
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from diverse_asg.decoders.choice import Choice, choose_model
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.loading import load_decoder
from diverse_asg.decoders.protocol import Decoder, Speaker
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.options import FAST, Options
from diverse_asg.photo import Photo, PhotoSource, load_ahead, load_photo
from diverse_asg.pipeline import full_graph
from diverse_asg.pipeline.candidates import sample_graphs, say_all, say_drawn
from diverse_asg.pipeline.classifier import load_classifier
from diverse_asg.pipeline.evidence import Judge
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption, Result
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.backbone import Unavailable
from diverse_asg.vision.detector import Detector
from diverse_asg.vision.scene import Scene, Vision
from relclassifier import RelationClassifier

log = logging.getLogger(__name__)

DOUBTFUL = 0.5  # a confidence below this gets a note
Graphs = Graph | dict[str, Any] | Sequence[Graph | dict[str, Any]]


class Captioner:
    def __init__(self, choice: Choice, lexicon: Lexicon, decoder: Decoder, vision: Vision) -> None:
        self.choice, self.folder = choice, choice.folder
        self.lexicon, self.decoder, self.vision = lexicon, decoder, vision
        self.frequencies = Frequencies.load(self.folder)
        self.judge = Judge(decoder.tuning, lexicon, self.frequencies, vision)
        self._speakers = weakref.WeakKeyDictionary[Scene, Speaker]()

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        encoder: str | None = None,
        detector: str | Detector | None = None,
        language_model: str | None = None,
        cache: Path | None = None,
    ) -> Captioner:
        """`model` is "fast", or a folder that `train` wrote. The other three models can be given as folders."""
        runtime, choice = Runtime.choose(device, precision), choose_model(model)
        lexicon = Lexicon.load(choice.folder)
        vision = Vision(lexicon, runtime, encoder, detector, cache, choice.folder)
        try:
            decoder = load_decoder(choice, lexicon, runtime, language_model, cache)
        except Unavailable:
            if model or language_model:
                raise
            log.warning("note: no network to download the default model, so the fast one is used")
            decoder = load_decoder(choice := choose_model(FAST), lexicon, runtime)
        return cls(choice, lexicon, decoder, vision)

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
        if len(scene.proposals) == 1 and scene.survey.regions[0].text is None and settings.focus is None:
            notes.append("nothing was detected, so the captions are guesses about the whole picture")
        elif (confidence := captions[0].confidence or 0) < DOUBTFUL:
            notes.append(f"the best caption is a guess (confidence {confidence:.2f}); check it against the picture")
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
        speaker = self.look(scene)
        if not (found := say_all(speaker, scene, self.sample(scene, options), self.decoder.tuning, options)):
            raise InputError(f"{scene.name}: the decoder found no whole caption")
        pool = self.judge.rate(speaker, scene, found, options)
        confidences = pool.evidence["confidence"].tolist()
        return [replace(caption, confidence=c) for caption, c in zip(found, confidences, strict=True)], pool

    def sample(self, scene: Scene, options: Options) -> list[Graph]:
        full = full_graph.link(self.classifier, scene, options.focus)
        if graphs := sample_graphs(full, self.decoder.tuning, options):
            return graphs
        raise InputError(f"{scene.name}: the sampler {options.sampler} gave no graph")

    def look(self, scene: Scene) -> Speaker:
        """The decoder looks at a scene once, and what it saw lives as long as the scene."""
        if scene not in self._speakers:
            self._speakers[scene] = self.decoder.look(weakref.proxy(scene))
        return self._speakers[scene]

    def _say_drawn(self, scene: Scene, given: Graphs) -> list[Caption]:
        """One by one, so that a graph's caption never depends on the others in its file."""
        captions = []
        for entry in [given] if isinstance(given, Graph | dict) else given:
            graph = entry if isinstance(entry, Graph) else Graph.from_dict(entry)
            graph = graph.clipped(scene.width, scene.height, scene.name)
            caption = say_drawn(self.look(scene), scene, graph, self.decoder.tuning)
            [confidence] = self.judge.weigh(self.look(scene), scene, [caption])["confidence"].tolist()
            captions.append(replace(caption, confidence=confidence))
        return captions

    def _result(self, scene: Scene, captions: list[Caption], notes: list[str]) -> Result:
        diversity = measure_diversity([caption.words for caption in captions], self.frequencies)
        return Result(scene.name, scene.width, scene.height, tuple(captions), diversity, tuple(notes))
