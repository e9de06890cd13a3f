"""The adapted language model as a `Decoder`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from diverse_asg.decoders.lm.adapter import Adapter
from diverse_asg.decoders.lm.base import Changes, LanguageModel, Llama
from diverse_asg.decoders.lm.batched import BatchedModel
from diverse_asg.decoders.lm.box_tokens import BoxEmbedder
from diverse_asg.decoders.lm.bridge import cells_of
from diverse_asg.decoders.lm.picture_tower import PictureTower
from diverse_asg.decoders.lm.prompt import SETTING, UNNAMED, Prompt, Prompter
from diverse_asg.decoders.lm.search import END, RequiredPhrase, Start, TokenSearch
from diverse_asg.decoders.lm.tree import TokenTree
from diverse_asg.decoders.lm.tuning import TUNING
from diverse_asg.decoders.lm.verifier import BaseVerifier
from diverse_asg.decoders.protocol import CaptionRequest, Limits, Outcome, Sentence, Slot
from diverse_asg.graph import Graph
from diverse_asg.metrics.ngrams import Words
from diverse_asg.photo import Photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import QUOTE, agree_articles, plural
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.boxes import WHOLE, Box, as_boxes
from diverse_asg.vision.scene import Scene

ROWS_AT_ONCE = 64  # every token of a tree looks at all the others' keys, if only to mask them
OUT_OF_VOCABULARY = -20.0  # the log-probability of a token outside the spoken ones


class LmDecoder:
    kind = "lm"

    def __init__(self, adapter: Adapter, base: Backbone, runtime: Runtime, cache: Path | None = None) -> None:
        self.tuning, self.prompter = TUNING, Prompter(base)
        self.revision = base.revision if adapter.bridge is None else None
        self.adapter = adapter.to(runtime.device).requires_grad_(False)
        self.tower = PictureTower(base, runtime, adapter.config.grid, cache) if adapter.bridge is None else None
        self.model = _engine(base, runtime.decoding, self.prompter, self.adapter.changes())
        self.box_embedder = BoxEmbedder(self.model, self.prompter)

    def look(self, scene: Scene) -> LmSceneDecoder:
        return LmSceneDecoder(self, scene)

    def verifier(self, photo: Photo) -> BaseVerifier | None:
        return self.verifier_of(self.tower.picture_tokens(self.tower.patches(photo))) if self.tower else None

    def verifier_of(self, picture: Tensor) -> BaseVerifier:
        return BaseVerifier(self.model, picture, self.prompter, str(self.revision))

    def together(self, jobs: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
        return self.model.together(jobs)


def _engine(base: Backbone, runtime: Runtime, prompter: Prompter, changes: Changes) -> Llama:
    tokens = prompter.opening, prompter.spoken
    if runtime.batch > 1:
        return BatchedModel(base, runtime, *tokens, changes)
    if runtime.int8:
        from diverse_asg.decoders.lm.compiled import CompiledModel  # which nothing else needs to import

        return CompiledModel(base, *tokens, changes, runtime.threads)
    return LanguageModel(base, runtime, *tokens).adapted(changes)


class LmSceneDecoder:
    @torch.inference_mode()
    def __init__(self, decoder: LmDecoder, scene: Scene) -> None:
        self.decoder, self.prompter, self.scene = decoder, decoder.prompter, scene
        self.verifier: BaseVerifier | None = None
        if tower := decoder.tower:
            patches = tower.patches(scene.photo)
            picture = tower.picture_tokens(patches)

            @cache
            def embed_box(box: Box) -> Tensor:
                return decoder.box_embedder(tower.box_tokens(patches, as_boxes(box))[0], box, picture)

            self.verifier = decoder.verifier_of(picture)
            self.tree, end = self.verifier.tree.fork(), self.verifier.shown
            self.tree.embed_box = embed_box
        else:
            assert decoder.adapter.bridge
            self.tree, cells = TokenTree(decoder.model), cells_of(scene.encoded.patches, decoder.adapter.config.grid)
            end = self.tree.add_picture(self.tree.root, decoder.adapter.bridge(cells))
        request = self.prompter.request(scene.namer.overview, self.verifier.text if self.verifier else None)
        self.shown = self.tree.add(end, request)[-1]
        self.tree.run(adapted=False)

    def say(self, requests: Sequence[CaptionRequest], seed: int = 0) -> list[list[Sentence]]:
        size = max(1, ROWS_AT_ONCE * len(requests) // max(1, sum(request.search.beam for request in requests)))
        return [own for at in range(0, len(requests), size) for own in self._write(requests[at : at + size], seed + at)]

    def rate(self, captions: Sequence[Words]) -> list[list[float]]:
        batches = (captions[at : at + ROWS_AT_ONCE] for at in range(0, len(captions), ROWS_AT_ONCE))
        return [rating for batch in batches for rating in self._rate(batch)]

    def _prompt(self, graph: Graph | None, limits: Limits) -> Prompt:
        if graph is None:
            return self.prompter.without_graph(limits.quotes)
        named, names, boxes = self.scene.named, [], [self.scene.fractions(entry.box) for entry in graph.objects]
        regions = list(map(named.region, boxes))
        for region in regions:
            nouns = named.nouns_for(region)
            # "a man on a surfboard", since "a surfer on a surfboard" says one thing twice
            if region.person and any(not o.person and o.text and o.text[:3] == nouns[0][:3] for o in regions):
                nouns[0] = plural(region.person.noun) if nouns[0] == plural(nouns[0]) else region.person.noun
            allowed = (noun for noun in nouns if limits.banned.isdisjoint(noun.split()))
            names.append(next(allowed, SETTING if region.box == WHOLE else UNNAMED))
        for slot in limits.slots:
            names[slot.object] = " ".join(self._stand_in(slot))
        counts = [entry.attributes for entry in graph.objects]
        return self.prompter.graph(names, counts, graph.links, boxes if self.decoder.tower else (), limits.quotes)

    def _stand_in(self, slot: Slot) -> tuple[str, ...]:
        return next(filter(self.prompter.can_say, slot.stand_ins), (UNNAMED,))

    def _required(self, slot: Slot) -> RequiredPhrase:
        spell, ids = self.prompter.spell, self.prompter.spoken_ids
        rivals = frozenset(
            ids[tokens[0]] for tokens in spell(sorted(slot.rivals)) if len(tokens) == 1 and tokens[0] in ids
        )
        return RequiredPhrase(tuple(ids[token] for word in spell(self._stand_in(slot)) for token in word), rivals)

    @torch.inference_mode()
    def _write(self, requests: Sequence[CaptionRequest], seed: int) -> list[list[Sentence]]:
        tree, prompts = self.tree.fork(), [self._prompt(request.graph, request.limits) for request in requests]
        placed, starts = [tree.add(self.shown, prompt.tokens) for prompt in prompts], []
        for places, (_, search, own) in zip(placed, requests, strict=True):
            limits = replace(own, banned=own.banned | {SETTING, UNNAMED, *[QUOTE] * (not own.quotes)})
            starts.append(Start(places[-1], search, limits, list(map(self._required, own.slots))))
        written, said = TokenSearch(tree, self.prompter).write(starts, seed), []
        for prompt, places, (*_, own), drafts in zip(prompts, placed, requests, written, strict=True):
            anchors, sentences = tree.middle[[places[at] for at in prompt.anchors]], []
            for draft in drafts:
                pointed = self.decoder.adapter.point(tree.middle[list(draft.starts)], anchors, list(prompt.kinds))
                spans = tuple((first, first + len(self._stand_in(own.slots[at]))) for at, first in sorted(draft.begun))
                nodes = tuple(pointed.argmax(-1).tolist())
                sentences.append(Sentence(agree_articles(draft.words), nodes, draft.mean, spans))
            said.append(sentences)
        return said

    @torch.inference_mode()
    def _rate(self, captions: Sequence[Words]) -> list[list[float]]:
        tree, spoken_ids = self.tree.fork(), self.prompter.spoken_ids
        spelt, before, after = [self.prompter.spell(words) for words in captions], list[int](), list[int]()
        for caption, words in zip(captions, spelt, strict=True):
            start = tree.add(self.shown, self.prompter.without_graph(QUOTE in caption).tokens)[-1]
            tokens = [token for word in words for token in word]
            before += [start, *tree.add(start, tokens)]
            after += [*(spoken_ids.get(token, -1) for token in tokens), END]
        tree.run(adapted=True)
        rows = {place: row for row, place in enumerate(dict.fromkeys(before))}
        found = tree.next_tokens(list(rows))[[rows[place] for place in before], after].tolist()
        scores = (OUT_OF_VOCABULARY if token < 0 else score for token, score in zip(after, found, strict=True))
        return [[sum(islice(scores, length)) for length in (*map(len, words), 1)] for words in spelt]
