"""All that differs between a decoder that we search and a server that we can only ask."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from diverse_asg.decoders.protocol import DecoderState
from diverse_asg.options import MAX_WORDS, USUAL_COUNT, Options
from diverse_asg.pipeline.answer_rules import reads_as_english
from diverse_asg.pipeline.asking import AskingGenerator
from diverse_asg.pipeline.descriptions import Describer
from diverse_asg.pipeline.generation import CandidateGenerator
from diverse_asg.pipeline.ranking import Ranker
from diverse_asg.pipeline.regions import Regions
from diverse_asg.pipeline.results import notes_on_confidence
from diverse_asg.pipeline.selection import Pool
from diverse_asg.result import Caption
from diverse_asg.vision.scene import Scene

Rated = tuple[list[Caption], Pool]


class SearchStrategy:
    """Our decoders write single sentences, from whose facts we make paragraphs and alt text."""

    settings = ""  # what a caption depends on, beside the photo and our model

    def generator(self, state: DecoderState, ranker: Ranker, regions: Regions, options: Options) -> CandidateGenerator:
        return CandidateGenerator(state, ranker, regions, options)

    def decoding_options(self, options: Options) -> Options:
        """The user's limits on words are those of the whole paragraph."""
        if not options.long:
            return options
        most = options.max_words if (options.max_words or MAX_WORDS) < MAX_WORDS else None
        return replace(options, n=max(options.n, USUAL_COUNT), long=False, min_words=None, max_words=most)

    def paragraphs(self, describer: Describer, captions: list[Caption], facts: Callable[[], Rated]) -> list[Caption]:
        return describer.paragraphs(captions, *facts())

    def sentences(self, describer: Describer, captions: list[Caption], facts: Rated) -> list[Caption]:
        if describer.options.alt_text:
            return describer.alt_texts(captions, *facts)
        return describer.with_readings(captions)

    def doubts(self, scene: Scene, best: Caption, options: Options) -> list[str]:
        if len(scene.proposals) == 1 and scene.named.regions[0].text is None and options.focus is None:
            return ["nothing was detected, so the captions are guesses about the whole picture"]
        return notes_on_confidence(best)


@dataclass(frozen=True)
class AskingStrategy:
    """A server is asked for each form of text, so its answers stay as they are. It needs no region to see a thing."""

    is_plain_style: bool
    settings: str

    def generator(self, state: DecoderState, ranker: Ranker, regions: Regions, options: Options) -> AskingGenerator:
        return AskingGenerator(state, ranker, regions, options, self.is_plain_style)

    def decoding_options(self, options: Options) -> Options:
        return options

    def paragraphs(self, describer: Describer, captions: list[Caption], facts: Callable[[], Rated]) -> list[Caption]:
        return captions

    def sentences(self, describer: Describer, captions: list[Caption], facts: Rated) -> list[Caption]:
        return captions

    def doubts(self, scene: Scene, best: Caption, options: Options) -> list[str]:
        if not reads_as_english(best.text, self.is_plain_style):
            return ["the judge reads only English, so the confidence says little about these captions"]
        return notes_on_confidence(best)


Strategy = SearchStrategy | AskingStrategy
Generator = CandidateGenerator | AskingGenerator
