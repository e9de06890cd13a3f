"""The pipeline: photo, full graph, subgraphs, decoder, selection."""

from __future__ import annotations

import logging
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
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
from diverse_asg.options import FAST, MAX_WORDS, Options
from diverse_asg.photo import Photo, PhotoSource, load_ahead, load_photo
from diverse_asg.pipeline import full_graph
from diverse_asg.pipeline.candidates import fits, sample_graphs, say_all, say_drawn
from diverse_asg.pipeline.chosen import recalled, recorded
from diverse_asg.pipeline.classifier import load_classifier
from diverse_asg.pipeline.evidence import Judge
from diverse_asg.pipeline.notes import notes_on
from diverse_asg.pipeline.paragraphs import ParagraphWriter
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption, Result, Word
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.lanes import Lanes
from diverse_asg.vision.backbone import Unavailable
from diverse_asg.vision.detector import Detector
from diverse_asg.vision.scene import Scene, Vision
from relclassifier import RelationClassifier

log = logging.getLogger(__name__)

Graphs = Graph | dict[str, Any] | Sequence[Graph | dict[str, Any]]


class Captioner:
    def __init__(self, choice: Choice, lexicon: Lexicon, decoder: Decoder, vision: Vision, lanes: Lanes) -> None:
        self.choice, self.folder = choice, choice.folder
        self.lexicon, self.decoder, self.vision, self.lanes = lexicon, decoder, vision, lanes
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
        # A detector of the caller's may not be safe in threads.
        is_shared = runtime.device.type == "cpu" and isinstance(detector, str | None)
        lanes = Lanes.choose() if is_shared else Lanes.choose(1)
        runtime, lexicon = replace(runtime, threads=lanes.pool), Lexicon.load(choice.folder)
        vision = Vision(lexicon, runtime, encoder, detector, cache, choice.folder)
        try:
            decoder = load_decoder(choice, lexicon, runtime, language_model)
        except Unavailable:
            if model or language_model:
                raise
            log.warning("note: no network to download the default model, so the fast one is used")
            decoder = load_decoder(choice := choose_model(FAST), lexicon, runtime)
        return cls(choice, lexicon, decoder, vision, lanes)

    @cached_property
    def classifier(self) -> RelationClassifier:
        return load_classifier(self.folder, self.lexicon)

    def see(self, image: PhotoSource | Scene) -> Scene:
        """Runs the backbones. Pass the scene in place of the image to caption it again at little cost."""
        return image if isinstance(image, Scene) else self.vision.see([load_photo(image)], self.lanes.map)[0]

    def graph(self, image: PhotoSource | Scene) -> Graph:
        """The full graph with its scores, cut to the likeliest relations."""
        scene = self.see(image)
        with self.lanes.one():
            return full_graph.likeliest(full_graph.link(self.classifier, scene))

    def caption(
        self, image: PhotoSource | Scene, n: int = 10, seed: int = 0, *, graph: Graphs | None = None, **options: Any
    ) -> Result:
        """`n` captions, best first, or one for each `graph` given, in order. `options` are those of `Options`."""
        settings, scene = Options(n, seed, **options), self.see(image)
        with self.lanes.one():
            if graph is None:
                return self._sampled(scene, settings)
            graphs = [graph] if isinstance(graph, Graph | dict) else graph
            return self._result(scene, [self._say_drawn(scene, entry, settings) for entry in graphs], [], settings)

    def caption_many(self, images: Iterable[PhotoSource], **options: Any) -> Iterator[Result | InputError]:
        """In order, as `caption` would. A photo that fails gives its error in place of a result."""
        if self.lanes.count > 1:
            yield from self.lanes.map(partial(self._attempt, options), images)
            return
        for loaded in load_ahead(images, self.vision.batch_size):
            with self.lanes.one():
                scenes = self.vision.see([photo for photo in loaded if isinstance(photo, Photo)])
            outcomes = iter(self.decoder.together([partial(self._attempt, options, scene) for scene in scenes]))
            yield from (next(outcomes) if isinstance(photo, Photo) else photo for photo in loaded)

    def candidates(self, scene: Scene, options: Options) -> tuple[list[Caption], Pool]:
        """Every different caption that the sampled graphs give, and their rating."""
        speaker, graphs = self.look(scene), self.sample(scene, options)
        if not (found := say_all(speaker, scene, graphs, self.decoder.tuning, _for_sentences(options))):
            raise InputError(f"{scene.name}: no whole caption was found within the limits on its words")
        pool = self.judge.rate(speaker, scene, [candidate.spoken for candidate in found], options)
        rated = zip(found, pool.evidence["confidence"].tolist(), strict=True)
        return [replace(candidate.shown, confidence=confidence) for candidate, confidence in rated], pool

    def sample(self, scene: Scene, options: Options) -> list[Graph]:
        full = full_graph.link(self.classifier, scene, options.focus)
        if graphs := sample_graphs(full, scene.survey.plainness, self.decoder.tuning, options):
            return graphs
        raise InputError(f"{scene.name}: the sampler {options.sampler} gave no graph")

    def look(self, scene: Scene) -> Speaker:
        """The decoder looks at a scene once, and what it saw lives as long as the scene."""
        if scene not in self._speakers:
            self._speakers[scene] = self.decoder.look(weakref.proxy(scene))
        return self._speakers[scene]

    def _attempt(self, options: dict[str, Any], image: PhotoSource | Scene) -> Result | InputError:
        try:
            return self.caption(image, **options)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds on to the pixels

    def _sampled(self, scene: Scene, options: Options) -> Result:
        candidates, pool = self.candidates(scene, options)
        captions = [replace(candidates[at], score=score) for at, score in pool.select(options.n, options.diversity)]
        notes = notes_on(scene, captions, options)
        if options.long:
            captions = self._paragraphs(scene, captions, options)
        return self._result(scene, [recorded(one, self._source(scene)) for one in captions], notes, options)

    def _say_drawn(self, scene: Scene, given: Graph | dict[str, Any], options: Options) -> Caption:
        """One by one, so that a graph's caption never depends on the others in its file."""
        graph = given if isinstance(given, Graph) else Graph.from_dict(given)
        graph = graph.clipped(scene.width, scene.height, scene.name).with_subject(options.subject)
        if caption := recalled(graph, self._source(scene), options):
            return caption
        graph = graph.model_copy(update={"chosen": None})
        found = say_drawn(self.look(scene), scene, graph, self.decoder.tuning, _for_sentences(options))
        [confidence] = self.judge.weigh(self.look(scene), scene, [found.spoken])["confidence"].tolist()
        caption = replace(found.shown, confidence=confidence)
        return self._paragraphs(scene, [caption], options)[0] if options.long else caption

    def _source(self, scene: Scene) -> str:
        return scene.digest + self.choice.digest

    def _paragraphs(self, scene: Scene, openings: list[Caption], options: Options) -> list[Caption]:
        full = full_graph.link(self.classifier, scene, options.focus)
        return ParagraphWriter(self.look(scene), self.judge, scene, full, options).write(openings)

    def _result(self, scene: Scene, captions: list[Caption], notes: list[str], options: Options) -> Result:
        diversity = measure_diversity([caption.words for caption in captions], self.frequencies)
        if short := sum(not fits(caption, options) for caption in captions):
            notes.append(f"{short} paragraphs have under {options.word_range[0]} words, since no more could be said")
        captions = [_prefixed(one, options.prefix) for one in captions]
        return Result(scene.name, scene.width, scene.height, tuple(captions), diversity, tuple(notes))


def _for_sentences(options: Options) -> Options:
    """The limits on a paragraph's words are not those of its first sentence."""
    if not options.long:
        return options
    return replace(options, long=False, min_words=None, max_words=min(options.max_words or MAX_WORDS, MAX_WORDS))


def _prefixed(caption: Caption, prefix: str) -> Caption:
    if not (prefix := prefix.strip()):
        return caption
    return replace(
        caption, text=f"{prefix} {caption.text}", alignment=(Word(prefix, "picture", ()), *caption.alignment)
    )
