"""The adapted language model as a `Decoder`. Its searches were chosen on val."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path

import torch
from torch import Tensor

from diverse_asg.decoders.lm.adapter import CAPTIONS, WRITER, Adapter, JudgeAdapter, cells_of, load_shipped
from diverse_asg.decoders.lm.prompt import SETTING, UNNAMED, BoxEmbedder, Prompter
from diverse_asg.decoders.lm.search import END, Dictionary, Hypothesis, RequiredPhrase, SearchStart, TokenSearch
from diverse_asg.decoders.lm.writer import LmWriter
from diverse_asg.decoders.people import PEOPLE
from diverse_asg.decoders.protocol import CaptionRequest, Limits, Search, Sentence, Tuning, Writer, naming_order
from diverse_asg.graph import Graph
from diverse_asg.metrics.ngrams import Words
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.encoded_picture import EncodedPicture
from diverse_asg.models.language_model import LanguageModel, LoraWeights
from diverse_asg.models.llama_transformers import TransformersLlama
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.tree import Token, TokenTree
from diverse_asg.models.verifier import CHART_TITLE, JUDGE, BaseVerifier
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import QUOTE, agree_articles
from diverse_asg.vision.boxes import WHOLE, Box
from diverse_asg.vision.scene import Scene

TUNING = Tuning(
    least_graphs=16,
    graphs_per_caption=1.6,
    attribute_odds=0.9,
    relation_odds=0.06,
    spare_captions=0,
    searches=(
        Search(beam=1, may_give_up=True),
        Search(beam=1, top_p=0.8, spread=0.5, may_give_up=True),
        Search(beam=3, top_p=0.95, insist=True, strict=True),
    ),
    drawn=Search(beam=3, keep=3, max_words=60, insist=True),
    lone=Search(beam=3, keep=3, max_words=7, may_give_up=True),
    unguided=(Search(beam=4, keep=4, max_words=18), Search(beam=7, top_p=0.7, max_words=18, may_give_up=True)),
    close=(Search(beam=1, max_words=14, may_give_up=True), Search(beam=2, top_p=0.6, max_words=14, may_give_up=True)),
    # A beam that keeps trying other words for a known thing ends in nonsense, many steps after the others.
    further=(
        Search(beam=1, max_words=10, max_refusals=3, may_give_up=True),
        Search(beam=2, top_p=0.7, max_words=10, max_refusals=3, may_give_up=True),
    ),
    lone_share=0.4,
    requires_names=True,
)
ROWS_AT_ONCE = 64  # every token of a tree looks at all the others' keys, if only to mask them
OUT_OF_VOCABULARY = -20.0  # the log-probability of a token outside the spoken ones


class LmDecoder:
    kind = "lm"

    def __init__(
        self, adapter: Adapter, base: Backbone, runtime: Runtime, cache: Path | None = None, words: Iterable[str] = ()
    ) -> None:
        """`words` are known to be real ones."""
        self.tuning = TUNING if adapter.config.close_looks else replace(TUNING, close=(), further=())
        self.prompter, self.dictionary = Prompter(base), Dictionary(words)
        self.revision = base.revision if adapter.bridge is None else None
        self.adapter = adapter.to(runtime.device).requires_grad_(False)
        self.tower = PictureTower(base, runtime, adapter.config.grid, cache) if adapter.bridge is None else None
        self.judge, writer = load_shipped(JUDGE, JudgeAdapter, base), load_shipped(WRITER, Adapter, base)
        adapters = {CAPTIONS: adapter, JUDGE: self.judge, WRITER: writer}
        changes = {
            name: one.to(runtime.device).requires_grad_(False).changes() for name, one in adapters.items() if one
        }
        self.model = _engine(base, runtime.decoding, self.prompter, changes)
        self.writer: Writer | None = LmWriter(self.model, self.prompter) if writer else None
        self.box_embedder = BoxEmbedder(self.model, self.prompter)

    def encode_image(self, scene: Scene) -> LmState:
        return LmState(self, scene)

    def verifier(self, photo: Photo) -> BaseVerifier | None:
        if self.tower is None:
            return None
        picture = EncodedPicture(self.model, self.tower, self.prompter, photo)
        return BaseVerifier(picture, str(self.revision), self.judge.logits if self.judge else None)


def _engine(base: Backbone, runtime: Runtime, prompter: Prompter, adapters: Mapping[str, LoraWeights]) -> LanguageModel:
    tokens = prompter.opening, prompter.caption_vocab
    if runtime.int8:
        from diverse_asg.models.llama_onnx import OnnxLlama  # which no other number format needs to import

        return OnnxLlama(base, runtime, *tokens, adapters)
    return TransformersLlama(base, runtime, *tokens).adapted(adapters)


class LmState:
    @torch.inference_mode()
    def __init__(self, decoder: LmDecoder, scene: Scene) -> None:
        self.decoder, self.prompter, self.scene = decoder, decoder.prompter, scene
        self.verifier = decoder.verifier(scene.photo)
        if self.verifier:
            self.picture = picture = self.verifier.picture
            if scene.namer.overview.kind == "chart":  # asked for its largest text, the model gives a tick label
                self.verifier.text = self.verifier.read(CHART_TITLE)

            @cache
            def embed_box(box: Box) -> Tensor:
                return decoder.box_embedder(picture.tower.box_token(picture.patches, box), box, picture.tokens)

            self.tree = picture.tree()
            self.tree.embed_box = embed_box
        else:
            assert decoder.adapter.bridge
            self.tree, cells = TokenTree(decoder.model), cells_of(scene.encoded.patches, decoder.adapter.config.grid)
            self.tree.add_picture(self.tree.last, decoder.adapter.bridge(cells))
        request = self.prompter.request(scene.namer.overview, self.verifier.text if self.verifier else None)
        self.shown = self.tree.add(self.tree.last, request)[-1]
        self.tree.run(read=[self.shown])

    def generate(self, requests: Sequence[CaptionRequest], seed: int = 0) -> list[list[Sentence]]:
        size = max(1, ROWS_AT_ONCE * len(requests) // max(1, sum(request.search.beam for request in requests)))
        return [
            sentences
            for at in range(0, len(requests), size)
            for sentences in self._write(requests[at : at + size], seed + at)
        ]

    def rate(self, captions: Sequence[Words]) -> list[list[float]]:
        batches = (captions[at : at + ROWS_AT_ONCE] for at in range(0, len(captions), ROWS_AT_ONCE))
        return [rating for batch in batches for rating in self._rate(batch)]

    def _nouns(self, limits: Limits) -> list[tuple[str, ...]]:
        """For each object, the words that the caption must name it by; none if it has no name."""
        options = [[tuple(name.split())] if name else [] for name in limits.names]
        for slot in limits.slots:
            options[slot.object] = [*slot.stand_ins, (UNNAMED,)]
        return [next(filter(self.prompter.can_say, nouns), ()) for nouns in options]

    def _prompt(self, graph: Graph | None, limits: Limits) -> tuple[Token, ...]:
        if graph is None:
            return self.prompter.without_graph(limits.quotes)
        boxes = [self.scene.fractions(entry.box) for entry in graph.objects]
        names = [
            " ".join(words) or (SETTING if box == WHOLE else UNNAMED)
            for box, words in zip_longest(boxes, self._nouns(limits), fillvalue=())
        ]
        counts = [entry.attributes for entry in graph.objects]
        return self.prompter.graph(names, counts, graph.links, boxes if self.verifier else (), limits.quotes)

    def _required(self, graph: Graph | None, limits: Limits) -> dict[int, RequiredPhrase]:
        """By object, in the order in which they must be said. An opening names the first."""
        spell, ids, nouns, required = self.prompter.spell, self.prompter.caption_ids, self._nouns(limits), {}
        labelled = {slot.object: slot.rivals for slot in limits.slots}
        for at in naming_order(len(nouns), graph.links) if graph and nouns else ():
            if graph and nouns[at] and not (limits.opening and graph.objects[at] is graph.start):
                others = labelled.get(at, frozenset()) | (PEOPLE if nouns[at][-1] in PEOPLE else frozenset())
                rivals = (tokens[0] for tokens in spell(sorted(others)) if len(tokens) == 1)
                required[at] = RequiredPhrase(
                    tuple(ids[token] for word in spell(nouns[at]) for token in word),
                    frozenset(ids[token] for token in rivals if token in ids),
                    len(nouns[at]),
                    graph.objects[at].attributes,
                )
        return required

    def _with_looks(self, looks: Iterable[Box | None]) -> tuple[TokenTree, dict[Box | None, int]]:
        """One tree for all, so that their searches step together, and the token that each one's prompts follow."""
        tree, shown = self.tree.fork(), dict.fromkeys(looks, self.shown)
        for look in filter(None, shown) if self.decoder.adapter.config.close_looks else ():
            branch = self.picture.tree(look, self.prompter.close_request())
            shown[look] = tree.graft(branch, len(self.picture.whole.paths))
        return tree, shown

    @torch.inference_mode()
    def _write(self, requests: Sequence[CaptionRequest], seed: int) -> list[list[Sentence]]:
        tree, shown = self._with_looks(request.look for request in requests)
        starts, required = [], [self._required(request.graph, request.limits) for request in requests]
        for (graph, search, given, look), phrases in zip(requests, required, strict=True):
            limits = replace(given, banned=given.banned | {SETTING, UNNAMED, *[QUOTE] * (not given.quotes)})
            token_index = tree.add(shown[look], self._prompt(graph, given))[-1]
            starts.append(SearchStart(token_index, search, limits, list(phrases.values())))
        written = TokenSearch(tree, self.prompter, self.decoder.dictionary).write(starts, seed)
        return [
            [_sentence(hypothesis, request.limits, phrases) for hypothesis in hypotheses]
            for request, phrases, hypotheses in zip(requests, required, written, strict=True)
        ]

    @torch.inference_mode()
    def _rate(self, captions: Sequence[Words]) -> list[list[float]]:
        tree, caption_ids = self.tree.fork(), self.prompter.caption_ids
        spelt, before, after = [self.prompter.spell(words) for words in captions], list[int](), list[int]()
        for caption, words in zip(captions, spelt, strict=True):
            start = tree.add(self.shown, self.prompter.without_graph(QUOTE in caption))[-1]
            tokens = [token for word in words for token in word]
            before += [start, *tree.add(start, tokens)]
            after += [*(caption_ids.get(token, -1) for token in tokens), END]
        tree.run(CAPTIONS)
        rows = {token_index: row for row, token_index in enumerate(dict.fromkeys(before))}
        found = tree.next_tokens(list(rows))[[rows[token_index] for token_index in before], after].tolist()
        scores = (OUT_OF_VOCABULARY if token < 0 else score for token, score in zip(after, found, strict=True))
        return [[sum(islice(scores, length)) for length in (*map(len, words), 1)] for words in spelt]


def _sentence(hypothesis: Hypothesis, limits: Limits, required: dict[int, RequiredPhrase]) -> Sentence:
    by_object = {
        at: (first, first + phrase.words)
        for (at, phrase), first in zip(required.items(), hypothesis.begun, strict=True)
    }
    spans, nouns = (
        tuple(by_object[slot.object] for slot in limits.slots),
        tuple(map(by_object.get, range(len(limits.names)))),
    )
    return Sentence(agree_articles(hypothesis.words), (), hypothesis.mean, spans, nouns, hypothesis.chances)
