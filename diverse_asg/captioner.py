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

import networkx as nx

from diverse_asg.decoders.choice import ModelChoice, choose_model
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.loading import connect, load_decoder
from diverse_asg.decoders.protocol import Decoder, SceneDecoder
from diverse_asg.decoders.server.choice import ServerChoice, choose_server
from diverse_asg.errors import InputError, ServerError
from diverse_asg.graph import Graph, wording_of
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.models.hub import Unavailable
from diverse_asg.models.vision import Vision
from diverse_asg.options import MAX_WORDS, USUAL_COUNT, Options
from diverse_asg.photo import Photo, PhotoSource, load_photo
from diverse_asg.pipeline import full_graph
from diverse_asg.pipeline.alt_text import as_sentence
from diverse_asg.pipeline.answer_rules import reads_as_english
from diverse_asg.pipeline.asking import AskingGenerator
from diverse_asg.pipeline.box_names import BoxNames
from diverse_asg.pipeline.candidates import fits, with_words
from diverse_asg.pipeline.chosen import recalled, recorded
from diverse_asg.pipeline.classifier import load_classifier
from diverse_asg.pipeline.descriptions import Describer
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.pipeline.generation import CandidateGenerator
from diverse_asg.pipeline.judge import Judge, check_texts
from diverse_asg.pipeline.judge_weights import JudgeWeights
from diverse_asg.pipeline.limits import UNKNOWN_THING
from diverse_asg.pipeline.notes import (
    LOOKS_DECORATIVE,
    notes_on_answer,
    notes_on_count,
    notes_on_doubt,
    notes_on_names,
    notes_on_phrases,
)
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.regions import Regions
from diverse_asg.pipeline.selection import Pool
from diverse_asg.pipeline.subgraphs import bare_graphs, sample_graphs
from diverse_asg.pipeline.tags import as_tags
from diverse_asg.pipeline.taught_words import TaughtWords
from diverse_asg.result import Caption, Result, Word
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.scheduler import Scheduler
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
Generator = CandidateGenerator | AskingGenerator


class Captioner:
    def __init__(
        self,
        choice: ModelChoice,
        lexicon: Lexicon,
        decoder: Decoder,
        vision: Vision,
        scheduler: Scheduler,
        server: ServerChoice | None = None,
    ) -> None:
        self.choice, self.folder, self.server = choice, choice.folder, server
        self.lexicon, self.decoder, self.vision, self.scheduler = lexicon, decoder, vision, scheduler
        self.frequencies = Frequencies.load(self.folder)
        self.judge = Judge(JudgeWeights.load(self.folder), decoder.kind, TaughtWords.load(self.folder))
        self.ranker = Ranker(self.judge, decoder.tuning, self.frequencies, vision)
        self._views = weakref.WeakKeyDictionary[Scene, SceneDecoder]()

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
        around_local = connect(server) if server else None  # first, so that a wrong address does not wait for models
        runtime, choice = Runtime.choose(device, precision), choose_model(model)
        # Neither MPS nor a detector of the caller's need be safe in threads.
        is_shared = runtime.device.type != "mps" and isinstance(detector, str | None)
        scheduler = Scheduler.choose(under_way=runtime.batch) if is_shared else Scheduler.choose(1)
        scheduler = scheduler.for_one_photo() if one_at_a_time and runtime.int8 else scheduler
        runtime, lexicon = replace(runtime, threads=scheduler.onnx_threads), Lexicon.load(choice.folder)
        vision = Vision(lexicon, runtime, encoder, detector, cache, choice.folder)
        if choice.classifier_folder != choice.folder:
            own, lacks = (choice.classifier_folder, "decoder") if choice.is_shipped else (choice.folder, "classifier")
            log.warning("note: %s holds no %s, so the shipped one is used", own, lacks)
        try:
            decoder = load_decoder(choice, lexicon, vision.names.words, runtime, language_model, cache)
        except Unavailable as error:
            remedy = "run `diverse-asg download` with a network; or pass --model fast, which knows far fewer things"
            raise Unavailable(f"{error}; or {remedy}") from None
        if server and around_local:
            decoder, scheduler = around_local(decoder), replace(scheduler, waiting=scheduler.waiting + server.requests)
        captioner = cls(choice, lexicon, decoder, vision, scheduler, server)
        if decoder.revision and decoder.revision not in captioner.judge.weights.verified:
            log.warning(NO_JUDGE, choice.folder, choice.folder)
        return captioner

    @cached_property
    def classifier(self) -> RelationClassifier:
        return load_classifier(self.choice.classifier_folder, self.lexicon)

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
                return self._sampled(scene, settings)
            captions = [self._say_drawn(scene, entry, settings) for entry in graphs]
            return self._result(scene, captions, notes_on_names(captions), settings)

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
            return self.judge.weigh(self.look(scene), scene, sentences)

        with self.scheduler.as_worker():
            return check_texts(texts, weigh, seen.name)

    def regions(self, scene: Scene, focus: Box | None = None) -> Regions:
        """The detector's, as the judge sees them. `focus` is a further box, in pixels."""
        judge = self.judge.of_regions(self.look(scene), scene.names)
        if focus is None:
            return Regions(scene, judge)
        if area(as_boxes(box := scene.fractions(focus)))[0] <= 0:
            place = f"photo at {scene.photo.box}" if scene.photo.canvas else f"{scene.width}x{scene.height} picture"
            raise InputError(f"{scene.name}: the focus lies outside the {place}")
        region = self.box_names(scene).region(box)
        return Regions(scene, judge, replace(region, box=box, text=region.text or UNKNOWN_THING, confidence=1.0))

    def box_names(self, scene: Scene) -> BoxNames:
        view = self.look(scene)
        return BoxNames(scene, view.verifier, self.judge.fit_for(view).naming)

    def full_graph(self, scene: Scene, focus: Box | None = None) -> nx.DiGraph:
        generator = self.generator(scene, Options(focus=focus))
        generator.overview(is_shown=False)
        generator.look_closer(is_shown=False)
        return full_graph.link(self.classifier, generator.regions)

    def candidates(self, scene: Scene, options: Options, with_bare: bool = False) -> tuple[list[Caption], Pool]:
        """Every different caption that was found, and their rating."""
        generator = self.generator(scene, options)
        generator.overview(is_shown=not options.steers)
        return self._from_graphs(generator, with_bare)

    def generator(self, scene: Scene, options: Options, regions: Regions | None = None) -> Generator:
        view, regions = self.look(scene), regions or self.regions(scene, options.focus)
        if self.server:
            return AskingGenerator(view, self.ranker, regions, options, self.server.instruction.is_shipped)
        return CandidateGenerator(view, self.ranker, regions, options)

    def look(self, scene: Scene) -> SceneDecoder:
        """The decoder looks at a scene once, and what it saw lives as long as the scene."""
        if scene not in self._views:
            self._views[scene] = self.decoder.look(weakref.proxy(scene))
        return self._views[scene]

    def _attempt(self, options: dict[str, Any], image: PhotoSource | Scene) -> Result | InputError:
        try:
            return self.caption(image, **options)
        except ServerError:
            raise
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds on to the pixels

    def _from_graphs(self, generator: Generator, with_bare: bool) -> tuple[list[Caption], Pool]:
        generator.look_closer(is_shown=not generator.options.steers)
        full = full_graph.link(self.classifier, generator.regions)
        graphs = sample_graphs(full, generator.scene, tuning := self.decoder.tuning, generator.options)
        return generator.from_graphs([*graphs, *(bare_graphs(full) if with_bare and tuning.requires_names else ())])

    def _sampled(self, scene: Scene, options: Options) -> Result:
        describer, wanted = self._describer(scene, options), self._for_sentences(options)
        if plain := describer.decoration():
            return self._result(scene, [plain], [LOOKS_DECORATIVE], options)
        generator = self.generator(scene, wanted)
        overview = generator.overview(is_shown=not wanted.steers)
        candidates, pool = (
            overview if overview and wanted.n == 1 else self._from_graphs(generator, options.long or options.tags)
        )
        captions = [replace(candidates[at], score=score) for at, score in pool.select(wanted.n, options.diversity)]
        notes = [*notes_on_names(captions[:1]), *self._doubts(scene, captions[0], options), *describer.notes()]
        if options.tags:
            return self._result(scene, [describer.tags(captions[0], candidates, pool)], notes, options)
        if options.long and not self.server:
            facts = self._facts(scene, wanted) if options.subject and not options.focus else (candidates, pool)
            captions = describer.paragraphs(captions, *facts)
        elif options.alt_text and not self.server:
            captions = describer.alt_texts(captions, *(overview or ([], None)))
        elif not self.server:
            captions = describer.with_readings(captions)
        notes += notes_on_count(captions, options)
        return self._result(scene, [recorded(one, self._source(scene)) for one in captions], notes, options)

    def _say_drawn(self, scene: Scene, graph: Graph, options: Options) -> Caption:
        """One by one, so that a graph's caption never depends on the others in its file."""
        graph = graph.clipped(scene.width, scene.height, scene.name).with_subject(options.subject)
        wanted = self._for_sentences(options)
        if not (caption := recalled(graph, self._source(scene), wanted if options.tags else options)):
            graph = self.box_names(scene).graph(graph.model_copy(update={"chosen": None}))
            caption = self.generator(scene, wanted, Regions(scene)).drawn(graph)
            if options.long and not self.server:
                [caption] = self._describer(scene, options).paragraphs([caption], *self._facts(scene, wanted))
        return as_tags([caption], (), scene.names, options.max_words) if options.tags else caption

    def _describer(self, scene: Scene, options: Options) -> Describer:
        view = self.look(scene)
        return Describer(scene, view.verifier, self.decoder.writer, self.judge.verifies(view), options)

    def _facts(self, scene: Scene, options: Options) -> tuple[list[Caption], Pool]:
        """Captions of all the picture, whatever the opening of a paragraph is about."""
        return self.candidates(scene, replace(options, subject=None, focus=None), with_bare=True)

    def _for_sentences(self, options: Options) -> Options:
        """Tags and our paragraphs are made of the usual sentences, and the limits on words are those of the whole."""
        if options.tags:
            return replace(options, n=USUAL_COUNT, min_words=None, max_words=None)
        if not options.long or self.server:
            return options
        most = options.max_words if (options.max_words or MAX_WORDS) < MAX_WORDS else None
        return replace(options, n=max(options.n, USUAL_COUNT), long=False, min_words=None, max_words=most)

    def _doubts(self, scene: Scene, best: Caption, options: Options) -> list[str]:
        if self.server:
            return notes_on_answer(best, reads_as_english(best.text, self.server.instruction.is_shipped))
        return notes_on_doubt(scene, best, options)

    def _source(self, scene: Scene) -> str:
        return scene.digest + self.choice.digest + (repr(self.server.settings) if self.server else "")

    def _result(self, scene: Scene, captions: list[Caption], notes: list[str], options: Options) -> Result:
        diversity = measure_diversity([caption.words for caption in captions], self.frequencies)
        if short := sum(not fits(caption, options) for caption in captions):
            kind = "lines of tags" if options.tags else "paragraphs" if options.long else "captions"
            notes.append(f"{short} {kind} have under {options.word_range[0]} words, since no more could be said")
        notes += notes_on_phrases(scene, options)
        if options.alt_text:
            captions = [with_words(caption, as_sentence(caption)) for caption in captions]
        captions = [_prefixed(one, options.prefix) for one in captions]
        return Result(scene.name, scene.width, scene.height, tuple(captions), diversity, tuple(notes))


def _prefixed(caption: Caption, prefix: str) -> Caption:
    if not (prefix := prefix.strip()):
        return caption
    return replace(
        caption, text=f"{prefix} {caption.text}", alignment=(Word(prefix, "picture", ()), *caption.alignment)
    )
