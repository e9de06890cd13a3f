"""The adapter that joins facts into a sentence. It sees no picture, and says only the words it is given."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from diverse_asg.decoders.lm.adapter import WRITER
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.protocol import COMMA, WritingRequest
from diverse_asg.models.language_model import LanguageModel
from diverse_asg.models.tree import TokenTree
from diverse_asg.text import DANGLING

BEAM = 3
SPARE_WORDS = 8  # beyond twice the required ones
END_WORD = ""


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


class LmWriter:
    def __init__(self, model: LanguageModel, prompter: Prompter) -> None:
        self.model, self.prompter, self.tokens = model, prompter, vocabulary(prompter)
        self.columns = {token: at for at, token in enumerate(self.tokens)}

    @torch.inference_mode()
    def write(self, requests: Sequence[WritingRequest]) -> list[list[tuple[str, ...]]]:
        """A beam search for each, all in one tree."""
        tree, ended = TokenTree(self.model), [list[WriterHypothesis]() for _ in requests]
        root = tree.last
        beams = [
            [WriterHypothesis(tree.add(root, prompt_tokens(self.prompter, r.prompt))[-1], r.required)] for r in requests
        ]
        while indices := list(dict.fromkeys(one.token_index for beam in beams for one in beam)):
            tree.run(WRITER)
            logits = self.model.whole_head(tree.final[indices])[:, self.tokens]
            chances = dict(zip(indices, logits.float().log_softmax(-1).cpu(), strict=True))
            for request, beam, done in zip(requests, beams, ended, strict=True):
                steps = [step for one in beam for step in self._steps(one, request, chances[one.token_index])]
                best = sorted(steps, key=lambda step: -step[1].score)[: BEAM - len(done)]
                done += [one for _, one in best if one.words[-1] == END_WORD]
                beam[:] = [
                    replace(one, token_index=tree.add(one.token_index, [token])[0])
                    for token, one in best
                    if one.words[-1] != END_WORD
                ]
        return [[one.words[:-1] for one in sorted(done, key=lambda one: -one.score)] for done in ended]

    def _steps(
        self, one: WriterHypothesis, request: WritingRequest, chances: torch.Tensor
    ) -> Iterator[tuple[int, WriterHypothesis]]:
        """Each token that may follow, and the hypothesis after it."""
        options = [(one.pending_tokens, one)] if one.pending_tokens else self._next_words(one, request)
        for (token, *rest), after in options:
            if token in self.columns:
                yield (
                    token,
                    replace(after, pending_tokens=tuple(rest), score=one.score + float(chances[self.columns[token]])),
                )

    def _next_words(
        self, one: WriterHypothesis, request: WritingRequest
    ) -> Iterator[tuple[tuple[int, ...], WriterHypothesis]]:
        words = {
            word: one.missing[:at] + one.missing[at + 1 :] for at, choices in enumerate(one.missing) for word in choices
        }
        if len(one.words) < 2 * len(request.required) + len(request.prompt.split()) // 2 + SPARE_WORDS:
            words = dict.fromkeys(request.optional - {*one.words[-1:], *[COMMA] * (not one.words)}, one.missing) | words
        if one.words and not one.missing and one.words[-1] not in DANGLING | {COMMA}:
            words[END_WORD] = ()
        for word in sorted(words):
            yield spell(self.prompter, word), replace(one, words=(*one.words, word), missing=words[word])
