"""The pipeline: photo, regions, full graph, subgraphs, decoder, judge, selection, and the form of the text."""

from __future__ import annotations

import logging
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import networkx as nx

from diverse_asg.decoders.checkpoint import choose_model
from diverse_asg.decoders.protocol import DecoderState
from diverse_asg.decoders.server.choice import ServerChoice, choose_server
from diverse_asg.errors import InputError, ServerError
from diverse_asg.graph import Graph, wording_of
from diverse_asg.loading import Models, load_models
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.options import USUAL_COUNT, Options
from diverse_asg.photo import Photo, PhotoSource, load_photo
from diverse_asg.pipeline import full_graph, results
from diverse_asg.pipeline.aggregation import Clauses
from diverse_asg.pipeline.box_names import BoxNames
from diverse_asg.pipeline.clauses import Clause
from diverse_asg.pipeline.descriptions import Describer
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.pipeline.judge import Judge, check_texts
from diverse_asg.pipeline.judge_files import JudgeWeights, TaughtWords
from diverse_asg.pipeline.limits import UNKNOWN_THING
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.regions import Regions
from diverse_asg.pipeline.strategies import Generator, Rated
from diverse_asg.pipeline.subgraphs import fact_graphs, sample_graphs
from diverse_asg.pipeline.tags import as_tags
from diverse_asg.result import Caption, Result
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.boxes import Box, area, as_boxes
from diverse_asg.vision.detector import Detector
from diverse_asg.vision.scene import Scene
from relclassifier import RelationClassifier

log = logging.getLogger(__name__)

NO_JUDGE = (
    "note: no judge was fitted for the base model of %s, so a weak one rates its captions; "
    "`python scripts/fit_judge.py DATA WORK --model %s` fits one (see docs/training.md)"
)
Graphs = Graph | dict[str, Any] | Sequence[Graph | dict[str, Any]]


class Captioner:
    def __init__(self, models: Models) -> None:
        self.choice, self.folder, self.lexicon = models.choice, models.choice.folder, models.lexicon
        self.vision, self.decoder = models.vision, models.decoder
        self.strategy, self.scheduler = models.strategy, models.scheduler
        self.frequencies = Frequencies.load(self.folder)
        self.judge = Judge(JudgeWeights.load(self.folder), self.decoder.kind, TaughtWords.load(self.folder))
        self.ranker = Ranker(self.judge, self.decoder.tuning, self.frequencies, self.vision)
        if self.decoder.revision and self.decoder.revision not in self.judge.weights.verified:
            log.warning(NO_JUDGE, self.folder, self.folder)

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
        one_at_a_time: bool = False,
        server: str | ServerChoice | None = None,
        server_model: str | None = None,
        instruction: str | os.PathLike[str] | None = None,
        server_requests: int | None = None,
        server_timeout: float | None = None,
    ) -> Captioner:
        """`model` is "shipped", "fast", or a folder that `train` wrote. The other three can be given as folders.

        With the address of a `server`, its model writes the captions, and `model` judges them.
        `one_at_a_time` gives a single photo more cores, and the same captions. `caption_many` is then slower.
        """
        if not isinstance(server, ServerChoice):
            server = choose_server(server, server_model, instruction, server_requests, server_timeout)
        runtime, choice = Runtime.choose(device, precision), choose_model(model)
        return cls(load_models(choice, runtime, server, encoder, detector, language_model, cache, one_at_a_time))

    @cached_property
    def classifier(self) -> RelationClassifier:
        return full_graph.load_classifier(self.choice.classifier_folder, self.lexicon)

    def see(self, image: PhotoSource | Scene) -> Scene:
        """Runs the backbones. Pass the scene in place of the image to caption it again at little cost."""
        return image if isinstance(image, Scene) else self.vision.see([load_photo(image)], self.scheduler.map)[0]

    def graph(self, image: PhotoSource | Scene) -> Graph:
        """The full graph with its scores, cut to the likeliest relations."""
        scene = self.see(image)
        with self.scheduler.as_worker():
            return full_graph.likeliest(self.full_graph(scene))

    def caption(
        self, image: PhotoSource | Scene, n: int = 10, seed: int = 0, *, graph: Graphs | None = None, **options: Any
    ) -> Result:
        """`n` captions, best first, or one for each `graph` given, in order. `options` are those of `Options`."""
        given = [graph] if isinstance(graph, Graph | dict) else graph or []
        graphs = [entry if isinstance(entry, Graph) else Graph.from_dict(entry) for entry in given]
        settings, scene = Options(n, seed, **wording_of(graphs) | options), self.see(image)
        with self.scheduler.as_worker():
            if graph is None:
                return self._caption_sampled(scene, settings)
            captions = [self._caption_drawn(scene, entry, settings) for entry in graphs]
            return self._result(scene, captions, results.notes_on_names(captions), settings)

    def caption_many(self, images: Iterable[PhotoSource], **options: Any) -> Iterator[Result | InputError]:
        """In order, as `caption` would. A photo that fails gives its error in place of a result."""
        unfinished: Any = InputError("a photo was left unfinished, since the run stopped")
        return self.scheduler.map(partial(self._attempt, options), images, unfinished)

    def check(self, image: PhotoSource | Scene, texts: Sequence[str]) -> list[float]:
        """For each of anyone's captions, the chance that all of it is true of the picture."""
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InputError("texts must be a list of strings")
        seen = image if isinstance(image, Scene) else load_photo(image)

        def weigh(sentences: list[str]) -> Evidence:
            has_fit = self.decoder.revision in self.judge.weights.verified
            if isinstance(seen, Photo) and has_fit and (verifier := self.decoder.verifier(seen)):
                return self.judge.verify(verifier, self.vision.names, sentences)
            scene = self.see(seen)
            return self.judge.weigh(self.encode_image(scene), scene, sentences)

        with self.scheduler.as_worker():
            return check_texts(texts, weigh, seen.name)

    def _caption_sampled(self, scene: Scene, options: Options) -> Result:
        describer, decoding = self._describer(scene, options), self._decoding_options(options)
        if plain := describer.decoration():
            return self._result(
                scene, [results.recorded(plain, self._source(scene))], [results.LOOKS_DECORATIVE], options
            )

        generator = self.generator(scene, decoding)
        overview = generator.overview(is_shown=not decoding.steers)
        if overview and decoding.n == 1:
            candidates, pool = overview
        else:
            candidates, pool = self._from_graphs(generator, for_facts=options.long or options.tags)
        captions = [replace(candidates[at], score=score) for at, score in pool.select(decoding.n, options.diversity)]

        notes = results.notes_on_names(captions[:1]) + self.strategy.doubts(scene, captions[0], options)
        notes += describer.notes()
        if options.tags:
            return self._result(scene, [describer.tags(captions[0], candidates, pool)], notes, options)
        if options.long:
            is_of_subject = options.subject and not options.focus
            facts = partial(self._facts, scene, decoding) if is_of_subject else lambda: (candidates, pool)
            captions = self.strategy.paragraphs(describer, captions, facts)
        else:
            captions = self.strategy.sentences(describer, captions, overview or (candidates, pool))
        notes += results.notes_on_count(captions, options)
        return self._result(scene, [results.recorded(one, self._source(scene)) for one in captions], notes, options)

    def _caption_drawn(self, scene: Scene, graph: Graph, options: Options) -> Caption:
        """One by one, so that a graph's caption never depends on the others in its file."""
        graph = graph.clipped(scene.width, scene.height, scene.name).with_subject(options.subject)
        decoding = self._decoding_options(options)
        if not (caption := results.recalled(graph, self._source(scene), decoding if options.tags else options)):
            graph = self.box_names(scene).graph(graph.model_copy(update={"chosen": None}))
            caption = self.generator(scene, decoding, Regions(scene)).drawn(graph)
            if options.long:
                facts = partial(self._facts, scene, decoding)
                [caption] = self.strategy.paragraphs(self._describer(scene, options, is_drawn=True), [caption], facts)
        if options.tags:
            return as_tags(Clauses([Clause.of(caption, scene.names)], scene.names), (), caption, options.max_words)
        return caption

    # The stages, in their order.

    def encode_image(self, scene: Scene) -> DecoderState:
        """The scene keeps the state. That does not keep the scene, so both are freed as soon as the user lets go."""
        if self.decoder not in scene.decoder_states:
            scene.decoder_states[self.decoder] = self.decoder.encode_image(weakref.proxy(scene))
        state: DecoderState = scene.decoder_states[self.decoder]
        return state

    def regions(self, scene: Scene, focus: Box | None = None) -> Regions:
        """The detector's, as the judge sees them. `focus` is a further box, in pixels."""
        judge = self.judge.of_regions(self.encode_image(scene), scene.names)
        if focus is None:
            return Regions(scene, judge)
        if area(as_boxes(box := scene.fractions(focus)))[0] <= 0:
            extent = f"photo at {scene.photo.box}" if scene.photo.canvas else f"{scene.width}x{scene.height} picture"
            raise InputError(f"{scene.name}: the focus lies outside the {extent}")
        region = self.box_names(scene).region(box)
        return Regions(scene, judge, replace(region, box=box, text=region.text or UNKNOWN_THING, confidence=1.0))

    def box_names(self, scene: Scene) -> BoxNames:
        state = self.encode_image(scene)
        return BoxNames(scene, state.verifier, self.judge.fit_for(state).naming)

    def generator(self, scene: Scene, options: Options, regions: Regions | None = None) -> Generator:
        state, regions = self.encode_image(scene), regions or self.regions(scene, options.focus)
        return self.strategy.generator(state, self.ranker, regions, options)

    def full_graph(self, scene: Scene, focus: Box | None = None) -> nx.DiGraph:
        generator = self.generator(scene, Options(focus=focus))
        generator.overview(is_shown=False)
        generator.look_closer(is_shown=False)
        return full_graph.link(self.classifier, generator.regions)

    def candidates(self, scene: Scene, options: Options, for_facts: bool = False) -> Rated:
        """Every different caption that was found, and their rating."""
        generator = self.generator(scene, options)
        generator.overview(is_shown=not options.steers)
        return self._from_graphs(generator, for_facts)

    def _from_graphs(self, generator: Generator, for_facts: bool) -> Rated:
        generator.look_closer(is_shown=not generator.options.steers)
        full, sample = full_graph.link(self.classifier, generator.regions), fact_graphs if for_facts else sample_graphs
        return generator.from_graphs(sample(full, generator.scene, self.decoder.tuning, generator.options), for_facts)

    def _describer(self, scene: Scene, options: Options, is_drawn: bool = False) -> Describer:
        return Describer(scene, self.encode_image(scene), self.judge, self.decoder.writer, options, is_drawn)

    def _facts(self, scene: Scene, options: Options) -> Rated:
        """Captions of all the picture, whatever the opening of a paragraph is about."""
        return self.candidates(scene, replace(options, subject=None, focus=None), for_facts=True)

    def _result(self, scene: Scene, captions: list[Caption], notes: list[str], options: Options) -> Result:
        return results.result_of(scene, captions, notes, options, self.frequencies)

    def _decoding_options(self, options: Options) -> Options:
        """Tags are made of the usual sentences, and the limits on words are those of the whole line."""
        if options.tags:
            return replace(options, n=USUAL_COUNT, min_words=None, max_words=None)
        return self.strategy.decoding_options(options)

    def _source(self, scene: Scene) -> str:
        return scene.digest + self.choice.digest + self.strategy.settings

    def _attempt(self, options: dict[str, Any], image: PhotoSource | Scene) -> Result | InputError:
        try:
            return self.caption(image, **options)
        except ServerError:
            raise
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds on to the pixels
