"""The adapter that joins facts into a sentence. It sees no picture, and says only the words it is given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import nlargest
from itertools import takewhile
from operator import itemgetter

import torch

from diverse_asg.decoders.lm.adapter import WRITER
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.protocol import COMMA, WritingRequest
from diverse_asg.models.language_model import LanguageModel
from diverse_asg.models.tree import TokenTree
from diverse_asg.text import DANGLING

BEAM = 3  # on val, a greedy search made some sentences false or broken
MAX_GAP = 2.0  # in log-probability, from the best hypothesis of a beam to its worst
DRAFT_TOKENS = 6
SPARE_WORDS = 8  # beyond twice the required ones
END_WORD = ""
# Tokens that may follow, the word that they begin if it is a new one, and what is then still required.
Option = tuple[tuple[int, ...], tuple[str, ...], tuple[frozenset[str], ...]]


def vocabulary(prompter: Prompter) -> list[int]:
    return [*prompter.caption_vocab, *prompter.encode(COMMA)]


def prompt_tokens(prompter: Prompter, prompt: str) -> tuple[int, ...]:
    return (*prompter.after_picture, *prompter.encode(f"{prompt} ="))


def spell(prompter: Prompter, word: str) -> tuple[int, ...]:
    return (
        (prompter.end,) if word == END_WORD else prompter.encode(word) if word == COMMA else prompter.spell([word])[0]
    )


@dataclass(frozen=True)
class WriterHypothesis:
    token_index: int  # of its last token
    missing: tuple[frozenset[str], ...]
    words: tuple[str, ...] = ()
    pending_tokens: tuple[int, ...] = ()  # the rest of its last word's tokens
    score: float = 0.0


@dataclass
class WriterBeam:
    request: WritingRequest
    prompt: tuple[int, ...]
    live: list[WriterHypothesis]
    ended: list[WriterHypothesis] = field(default_factory=list)


class LmWriter:
    def __init__(self, model: LanguageModel, prompter: Prompter) -> None:
        self.model, self.prompter, tokens = model, prompter, vocabulary(prompter)
        self.tokens, self.columns = torch.tensor(tokens), {token: at for at, token in enumerate(tokens)}
        [self.colon] = prompter.encode(":")  # after which a prompt has its facts

    @torch.inference_mode()
    def write(self, requests: Sequence[WritingRequest]) -> list[list[tuple[str, ...]]]:
        """A beam search for each, all in one tree. The model runs only when no beam can go on without it."""
        tree, beams = TokenTree(self.model), list[WriterBeam]()
        root = tree.last
        for request in requests:
            prompt = prompt_tokens(self.prompter, request.prompt)
            beams.append(WriterBeam(request, prompt, [WriterHypothesis(tree.add(root, prompt)[-1], request.required)]))
        while any(beam.live for beam in beams):
            for beam in beams:
                self._draft(beam, tree)
            tree.run(WRITER)
            while ready := [b for b in beams if b.live and max(one.token_index for one in b.live) < len(tree.final)]:
                indices = [one.token_index for beam in ready for one in beam.live]
                logits = self.model.whole_head(tree.final[indices])[:, self.tokens]
                chances = dict(zip(indices, logits.float().log_softmax(-1).cpu(), strict=True))
                for beam in ready:
                    self._advance(beam, chances, tree)
        return [[one.words[:-1] for one in sorted(beam.ended, key=lambda one: -one.score)] for beam in beams]

    def _draft(self, beam: WriterBeam, tree: TokenTree) -> None:
        """Prompt lookup decoding: a sentence mostly copies its facts, so their next tokens are computed ahead."""
        if len(beam.live) == 1:
            [one], facts = beam.live, beam.prompt[beam.prompt.index(self.colon) :]
            said = [self.colon, *(token for word in one.words for token in spell(self.prompter, word))]
            said = said[: len(said) - len(one.pending_tokens)]
            places = [at for at, token in enumerate(facts) if token == said[-1]]
            if places:
                at = min(places, key=lambda at: abs(at - len(said)))
                tree.add(one.token_index, takewhile(self.columns.__contains__, facts[at + 1 :][:DRAFT_TOKENS]))

    def _advance(self, beam: WriterBeam, chances: Mapping[int, torch.Tensor], tree: TokenTree) -> None:
        steps = [
            (one.score + float(chances[one.token_index][self.columns[tokens[0]]]), one, tokens, word, missing)
            for one in beam.live
            for tokens, word, missing in self._options(one, beam.request)
            if tokens[0] in self.columns
        ]
        best = [
            (token, WriterHypothesis(one.token_index, missing, (*one.words, *word), tuple(rest), score))
            for score, one, (token, *rest), word, missing in nlargest(BEAM - len(beam.ended), steps, itemgetter(0))
        ]
        least = max((one.score for one in (*beam.ended, *(one for _, one in best))), default=0) - MAX_GAP
        beam.ended += [one for _, one in best if one.words[-1] == END_WORD]
        beam.live = [
            replace(one, token_index=tree.add(one.token_index, [token])[0])
            for token, one in best
            if one.words[-1] != END_WORD and one.score >= least
        ]

    def _options(self, one: WriterHypothesis, request: WritingRequest) -> Iterator[Option]:
        if one.pending_tokens:
            yield one.pending_tokens, (), one.missing
            return
        words = {
            word: one.missing[:at] + one.missing[at + 1 :] for at, choices in enumerate(one.missing) for word in choices
        }
        if len(one.words) < 2 * len(request.required) + len(request.prompt.split()) // 2 + SPARE_WORDS:
            words = dict.fromkeys(request.optional - {*one.words[-1:], *[COMMA] * (not one.words)}, one.missing) | words
        if one.words and not one.missing and one.words[-1] not in DANGLING | {COMMA}:
            words[END_WORD] = ()
        for word in sorted(words):
            yield spell(self.prompter, word), (word,), words[word]
