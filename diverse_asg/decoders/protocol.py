"""All that the pipeline asks of a decoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from diverse_asg.graph import Graph
from diverse_asg.metrics.ngrams import Words
from diverse_asg.models.verifier import Verifier
from diverse_asg.options import Options
from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.close_looks import SHARED_LOOKS
from diverse_asg.vision.scene import Scene

COMMA = ","  # a word by itself, which only the writer says
NATURAL_END = -2.5  # the log-probability of stopping below which a caption counts as cut off
MIN_REPEAT_DISTANCE = 3  # a content word never returns within so many words: "white and white", "a plane with a plane"


@dataclass(frozen=True)
class Search:
    beam: int = 5
    keep: int = 1  # captions a graph, best first
    top_p: float | None = None  # if set, each beam is an independent sample, and all are kept
    max_words: int = 28
    min_words: int = 1
    insist: bool = False  # on a caption, even if none comes to an end by itself within `max_words`
    strict: bool = False  # whether a required noun that is late must come next, and is not only likelier
    spread: float = 0.0  # how far the language model shuns pairs of words that it used for other graphs


@dataclass(frozen=True)
class Slot:
    """A labelled object. The search must say it, by the first of the `stand_ins` that the decoder can say."""

    object: int  # its position in the graph
    stand_ins: tuple[tuple[str, ...], ...]  # the label's own noun, if that is a known one; then nouns for the box
    rivals: frozenset[str]  # what the decoder might call it by itself


@dataclass(frozen=True)
class Limits:
    """What the captions of one graph must say, and must not."""

    banned: frozenset[str] = frozenset()
    banned_pairs: frozenset[tuple[str, str]] = frozenset()
    slots: tuple[Slot, ...] = ()
    names: tuple[str | None, ...] = ()  # the noun for each of the graph's objects, where it has one
    opening: tuple[str, ...] = ()  # its first words, which are never banned
    quotes: bool = False  # whether to ask for the word `QUOTE`, which is banned otherwise
    # These two are for a decoder that is told its limits in words.
    options: Options = field(default_factory=Options)
    correction: str = ""  # of the last answer to this request


class CaptionRequest(NamedTuple):
    graph: Graph | None  # without one, any caption of the whole picture will do
    search: Search
    limits: Limits = Limits()
    look: Box | None = None  # a close look, in fractions, for a decoder that takes one


@dataclass(frozen=True)
class Sentence:
    words: tuple[str, ...]
    nodes: tuple[int, ...]  # for each word, its node's position in `node_order`; empty if the decoder cannot tell
    log_probability: float  # the mean over the decoder's tokens, the end token included
    spans: tuple[tuple[int, int], ...] = ()  # for each slot, the first of its words and the one after its last
    nouns: tuple[tuple[int, int] | None, ...] = ()  # the same for each object whose noun the search required
    chances: tuple[float, ...] = ()  # each word's log-probability
    fault: str = ""  # why a server's answer has no words


@dataclass(frozen=True)
class Tuning:
    """How the pipeline gets the best from one decoder; chosen on val."""

    least_graphs: int
    graphs_per_caption: float
    attribute_odds: float  # these two multiply the odds of each further one, at every `--detail`
    relation_odds: float
    spare_captions: int  # sound ones beyond n, so that selection has a choice
    searches: tuple[Search, ...]  # for sampled graphs; the next one runs only if too few sound captions were found
    drawn: Search
    # Without a graph. The things that they name become regions, and where the user steers nothing they are candidates.
    unguided: tuple[Search, ...] = ()
    close: tuple[Search, ...] = ()  # the same for each close look
    further: tuple[Search, ...] = ()  # for each look again, without the names of the regions so far
    offers_unguided: bool = True  # if not, candidates are only compared with them
    lone_share: float = 0.0  # of sampled graphs that are one object with its attributes
    requires_names: bool = False  # whether the search makes a caption name every object of its graph
    slips: str = ""  # a regular expression for the mistakes that are this decoder's own

    def graph_count(self, n: int) -> int:
        return max(self.least_graphs, round(self.graphs_per_caption * n))

    def candidate_count(self, n: int) -> int:
        searches = self.unguided * self.offers_unguided + (self.close + self.further) * SHARED_LOOKS
        unguided = sum(search.keep if search.top_p is None else search.beam for search in searches)
        return self.graph_count(n) * self.searches[0].keep + unguided


class WritingRequest(NamedTuple):
    prompt: str
    required: tuple[frozenset[str], ...]  # the sentence holds one word of each set, once
    optional: frozenset[str]  # and no other words than these


class Writer(Protocol):
    """Joins facts into a sentence, from their words alone."""

    def write(self, requests: Sequence[WritingRequest]) -> list[list[tuple[str, ...]]]:
        """For each request a few sentences, the best first."""


class SceneDecoder(Protocol):
    """A decoder that has looked at one scene."""

    @property
    def verifier(self) -> Verifier | None: ...

    def say(self, requests: Sequence[CaptionRequest], seed: int = 0) -> list[list[Sentence]]:
        """For each request, its captions. Many requests in one call cost less than each alone."""

    def rate(self, captions: Sequence[Words]) -> list[list[float]]:
        """For each caption, the log-probability of each word and then of stopping, without a graph."""


class Decoder(Protocol):
    tuning: Tuning
    kind: str  # "lm" or "lstm": which of the judge's fits suits it
    revision: str | None  # of its verifier, if it has one
    writer: Writer | None

    def look(self, scene: Scene) -> SceneDecoder: ...

    def verifier(self, photo: Photo) -> Verifier | None:
        """The one that `look` would give, without the cost of a scene."""
