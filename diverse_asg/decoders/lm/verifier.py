"""The base model without the adapter, asked about a picture: what it says, and whether a sentence is true of it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from diverse_asg.decoders.lm.base import Llama
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.tree import TokenTree
from diverse_asg.decoders.protocol import Answer
from diverse_asg.text import clean_quotation

READ = "What does the largest text say?"
MIN_READING_CHANCE = 0.5  # without text, or with small text, the model answers too, but is far less sure
MAX_QUOTED_TOKENS, TOP_K = 16, 8
TOKENS_AT_ONCE = 256  # every token of a tree looks at all the others' keys, if only to mask them


class BaseVerifier:
    """`picture` is the picture's embeddings. Its `tree` holds them, up to the place `shown`."""

    @torch.inference_mode()
    def __init__(self, model: Llama, picture: Tensor, prompter: Prompter, revision: str) -> None:
        self.tree, self.prompter, self.revision = TokenTree(model), prompter, revision
        self.shown = self.tree.add_picture(self.tree.root, picture)
        self.tree.run(adapted=False)
        self._answers: dict[str, Answer] = {}
        self.text = self._read_text()

    @torch.inference_mode()
    def ask(self, questions: Sequence[str]) -> list[Answer]:
        tree, ends = self.tree.fork(), dict[str, int]()
        new = sorted(set(questions) - self._answers.keys())  # so that those that begin alike share their tokens
        for question in new:
            ends[question] = tree.add(self.shown, self.prompter.question(question))[-1]
            if len(tree.waiting) > TOKENS_AT_ONCE or question == new[-1]:
                tree.run(adapted=False)
                self._answers |= zip(ends, self._read_answers(tree, list(ends.values())), strict=True)
                tree, ends = self.tree.fork(), {}
        return [self._answers[question] for question in questions]

    def _read_answers(self, tree: TokenTree, places: list[int]) -> list[Answer]:
        logits = tree.model.whole_head(tree.final[places])
        yes, no = (logits[:, tokens].logsumexp(-1) for tokens in (self.prompter.yes, self.prompter.no))
        questions_ends = [tree.paths[place][-1 - len(self.prompter.before_answer)] for place in places]
        states = tree.middle[questions_ends].float().cpu().numpy()
        return [Answer(*pair) for pair in zip((yes - no).tolist(), states, strict=True)]

    def _read_text(self) -> str | None:
        tree, tokens, chance = self.tree.fork(), list[int](), 1.0
        place = tree.add(self.shown, self.prompter.question(READ))[-1]
        while len(tokens) < MAX_QUOTED_TOKENS:
            tree.run(adapted=False)
            chances, best = tree.model.whole_head(tree.final[[place]])[0].softmax(-1).topk(TOP_K)
            texts = [self.prompter.tokenizer.decode([token]) for token in best.tolist()]
            chance *= sum(own for own, text in zip(chances.tolist(), texts, strict=True) if _agree(text, texts[0]))
            if chance < MIN_READING_CHANCE:
                break
            if best[0] == self.prompter.end:
                return clean_quotation(self.prompter.tokenizer.decode(tokens))
            tokens.append(int(best[0]))
            [place] = tree.add(place, tokens[-1:])
        return None


def _agree(first: str, second: str) -> bool:
    """Whether two tokens begin the same reading, but for capitals and a full stop. The end token's text is empty."""
    shorter, longer = sorted((text.lower().strip(" .") for text in (first, second)), key=len)
    return shorter == longer or (len(shorter) > 1 and longer.startswith(shorter))
