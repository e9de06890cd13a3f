"""All that the pipeline asks of a decoder, and the order of a graph's nodes, to which every alignment refers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, Protocol

from diverse_asg.graph import Graph, start_index
from diverse_asg.metrics.ngrams import Words
from diverse_asg.models.verifier import Verifier
from diverse_asg.options import Options
from diverse_asg.photo import Photo
from diverse_asg.result import Role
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
    max_refusals: int | None = None  # of banned words, after which a beam gives up
    may_give_up: bool = False  # once nearly all the other searches of its batch have ended


@dataclass(frozen=True)
class LabelSlot:
    """A labelled object. The search must say it, by the first of the `stand_ins` that the decoder can say."""

    object: int  # its position in the graph
    stand_ins: tuple[tuple[str, ...], ...]  # the label's own noun, if that is a known one; then nouns for the box
    rivals: frozenset[str]  # what the decoder might call it by itself


@dataclass(frozen=True)
class Limits:
    """What the captions of one graph must say, and must not."""

    banned: frozenset[str] = frozenset()
    banned_pairs: frozenset[tuple[str, str]] = frozenset()
    slots: tuple[LabelSlot, ...] = ()
    names: tuple[str | None, ...] = ()  # the noun for each of the graph's objects, where it has one
    opening: tuple[str, ...] = ()  # its first words, which are never banned
    quotes: bool = False  # whether to ask for the word `QUOTE`, which is banned otherwise
    # These two are for a decoder that is told its limits in words.
    options: Options = field(default_factory=Options)
    correction: str = ""  # of the last answer to this request

    def first_banned(self, words: Sequence[str], after: Sequence[str] = ()) -> str | None:
        """A banned word, part of a word or pair among `words`. Those that they come `after` count only for a pair."""
        parts = (part for word in words for part in word.split("-"))
        pairs = (" ".join(pair) for pair in pairwise((*after[-1:], *words)) if pair in self.banned_pairs)
        return next(chain(filter(self.banned.__contains__, chain(words, parts)), pairs), None)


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
    lone: Search | None = None  # for one object by itself, where its facts are wanted or too few captions are sound
    # Without a graph. The things that they name become regions, and where the user steers nothing they are candidates.
    unguided: tuple[Search, ...] = ()
    close: tuple[Search, ...] = ()  # the same for each close look
    further: tuple[Search, ...] = ()  # for each look again, without the names of the regions so far
    offers_unguided: bool = True  # if not, candidates are only compared with them
    lone_share: float = 0.0  # of sampled graphs that are one object with its attributes
    requires_names: bool = False  # whether the search makes a caption name every object of its graph
    error_pattern: str = ""  # a regular expression for the mistakes that are this decoder's own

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


class DecoderState(Protocol):
    """What a decoder computed of one scene, such as its KV cache."""

    @property
    def verifier(self) -> Verifier | None: ...

    def generate(self, requests: Sequence[CaptionRequest], seed: int = 0) -> list[list[Sentence]]:
        """For each request, its captions. Many requests in one call cost less than each alone."""

    def rate(self, captions: Sequence[Words]) -> list[list[float]]:
        """For each caption, the log-probability of each word and then of stopping, without a graph."""


class Decoder(Protocol):
    tuning: Tuning
    kind: str  # "lm" or "lstm": which of the judge's fits suits it
    revision: str | None  # of its verifier, if it has one
    writer: Writer | None

    def encode_image(self, scene: Scene) -> DecoderState: ...

    def verifier(self, photo: Photo) -> Verifier | None:
        """The one that `encode_image` would give, without the cost of a scene."""


class Node(NamedTuple):
    role: Role
    objects: tuple[int, ...]  # positions of the object itself, of an attribute's owner, or of a relation's two ends
    number: int = 0  # of an attribute among its owner's, or of a relation among the graph's


def node_order(attribute_counts: Sequence[int], links: Sequence[tuple[int, int]]) -> list[Node]:
    """The picture, then the objects, then their attributes, then the relations."""
    return [
        Node("picture", ()),
        *(Node("object", (at,)) for at in range(len(attribute_counts))),
        *(Node("attribute", (at,), number) for at, count in enumerate(attribute_counts) for number in range(count)),
        *(Node("relation", link, number) for number, link in enumerate(links)),
    ]


def nodes_of(graph: Graph) -> list[Node]:
    return node_order([entry.attributes for entry in graph.objects], graph.links)


def speaking_order(count: int, links: Sequence[tuple[int, int]]) -> list[tuple[int | None, int, int]]:
    """Depth first from the start: each relation's number and ends. A new piece opens with (None, root, root)."""
    steps: list[tuple[int | None, int, int]] = []
    seen: set[int] = set()

    def visit(at: int) -> None:
        seen.add(at)
        for number, (subject, target) in enumerate(links):
            if subject == at:
                steps.append((number, subject, target))
                if target not in seen:
                    visit(target)

    targets = {target for _, target in links}
    for root in [start_index(count, links), *sorted(range(count), key=targets.__contains__)]:
        if root not in seen:
            steps.append((None, root, root))
            visit(root)
    return steps


def naming_order(count: int, links: Sequence[tuple[int, int]]) -> list[int]:
    """The objects, in the order in which a caption names them."""
    return list(dict.fromkeys(target for _, _, target in speaking_order(count, links)))
