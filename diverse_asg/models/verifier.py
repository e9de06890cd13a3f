"""The base model without the adapter, asked about a picture: what it says, and whether a sentence is true of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from diverse_asg.models.encoded_picture import KEPT_LOOKS, EncodedPicture
from diverse_asg.models.tokenizer import ChatTokenizer
from diverse_asg.models.tree import TokenTree
from diverse_asg.runtime.scheduler import unlocked_cached_property
from diverse_asg.text import clean_quotation
from diverse_asg.vision.boxes import WHOLE, Array, Box

JUDGE = "judge-adapter"  # the name of its files, and that under which the language model holds it
# The instruction comes first, where all the sentences about a picture share its tokens.
IS_CORRECT = 'Answer yes or no. Is this caption of the image correct? "{}."'
MIN_READING_CHANCE = 0.5  # without text, or with small text, the model answers too, but is far less sure
MAX_QUOTED_TOKENS, TOP_K = 16, 8
TOKENS_AT_ONCE = 256  # every token of a tree looks at all the others' keys, if only to mask them
# Texts that were judged together, and their close look. Among other texts, each would round differently.
Key = tuple[frozenset[str], Box | None]


class ReadingQuestion(NamedTuple):
    """One whose answer is written in the picture."""

    text: str
    box: Box = WHOLE  # where the answer must stand
    min_chance: float = MIN_READING_CHANCE


TOP = (0.0, 0.0, 1.0, 0.25)
LARGEST_TEXT = ReadingQuestion("What does the largest text say?")
CHART_TITLE = ReadingQuestion("What is the title of the chart? Answer briefly.", TOP, 0.8)


class YesNoAnswer(NamedTuple):
    log_odds: float  # of yes
    state: Array  # the model's hidden state at the question's last token, which tells more than that at the answer


class Verifier(Protocol):
    """A vision-language model that has looked at one picture."""

    revision: str  # of its weights, which decide what its answers mean
    has_adapter: bool  # for `rate_captions`

    @property
    def text(self) -> str | None:
        """The picture's main words, if they are clear."""

    def read(self, question: ReadingQuestion) -> str | None:
        """The answer, if the model is sure of it and repeats it when it sees only the question's box."""

    def read_list(self, question: ReadingQuestion) -> tuple[str, ...]:
        """The different items of an answer with commas."""

    def ask(self, questions: Sequence[str], look: Box | None = None) -> list[YesNoAnswer]:
        """Each is to be answered with yes or no, after the whole picture and then the close `look`."""

    def states(self, questions: Sequence[str]) -> Array:
        """The `state` of each one's answer, at a third of the cost: it needs no last layers and no answer's tokens."""

    def rate_captions(self, captions: Sequence[str], look: Box | None) -> list[float]:
        """The log-odds that each of our own decoder's captions is true, by an adapter that learnt its mistakes."""

    def rate_answers(self, question: str, answers: Sequence[str], look: Box) -> list[float]:
        """The log-probability that the answer begins with each."""


def is_correct(sentence: str) -> str:
    return IS_CORRECT.format(sentence[:1].upper() + sentence[1:].rstrip("."))


def unanswered(tokenizer: ChatTokenizer, question: str) -> tuple[int, ...]:
    """What follows the picture, up to the question's last token."""
    return *tokenizer.after_picture, *tokenizer.encode(question)


class BaseVerifier:
    @torch.inference_mode()
    def __init__(self, picture: EncodedPicture, revision: str, head: Callable[[Tensor], Tensor] | None = None) -> None:
        """`head` is the output layer of the judge's adapter."""
        self.head, self.has_adapter = head, head is not None
        self.picture, self.tokenizer, self.revision = picture, picture.tokenizer, revision
        self._answers: dict[Key, dict[str, YesNoAnswer]] = {}
        self._states: dict[tuple[Key, str | None], dict[str, Tensor]] = {}  # by adapter too
        self._ratings: dict[tuple[str, tuple[str, ...], Box], list[float]] = {}
        self._readings: dict[ReadingQuestion, str | None] = {}
        self._trees: dict[tuple[Box | None, bool, str | None], TokenTree] = {}  # the latest batch of each kind of run

    @unlocked_cached_property
    def text(self) -> str | None:
        """A line of text may run across the parts of a wide picture, so that is first read as a whole."""
        parts = self.picture.parts if self._is_tall else [WHOLE, *self.picture.parts]
        answers = (self._generate(LARGEST_TEXT.text, part, WHOLE, LARGEST_TEXT.min_chance) for part in parts)
        return next(filter(None, map(clean_quotation, answers)), None)

    def read(self, question: ReadingQuestion) -> str | None:
        if question not in self._readings:
            is_at_top = question.box[3] < 1
            part = self.picture.parts[0] if self._is_tall and is_at_top else WHOLE
            answer = self._generate(question.text, part, WHOLE, question.min_chance)
            text = clean_quotation(answer) or _short_label(answer)
            if text and question.box != WHOLE:
                again = clean_quotation(self._generate(question.text, part, question.box, MIN_READING_CHANCE))
                text = text if again and again.lower() == text.lower() else None
            self._readings[question] = text
        return self._readings[question]

    def read_list(self, question: ReadingQuestion) -> tuple[str, ...]:
        answer = self._generate(question.text, WHOLE, question.box, question.min_chance)
        return tuple(dict.fromkeys(filter(None, map(clean_quotation, answer.split(",")))))

    @property
    def _is_tall(self) -> bool:
        return bool(self.picture.parts) and self.picture.photo.image.height > self.picture.photo.image.width

    @torch.inference_mode()
    def ask(self, questions: Sequence[str], look: Box | None = None) -> list[YesNoAnswer]:
        if (key := (frozenset(questions), look)) not in self._answers:
            self._answers[key] = {
                question: answer
                for tree, ends in self._batches(*key, self.tokenizer.question, to_middle=False)
                for question, answer in zip(ends, self._read_answers(tree, list(ends.values())), strict=True)
            }
        return [self._answers[key][question] for question in questions]

    def states(self, questions: Sequence[str]) -> Array:
        return self._middle(questions, None, None).float().cpu().numpy()

    @torch.inference_mode()
    def rate_captions(self, captions: Sequence[str], look: Box | None) -> list[float]:
        assert self.head
        return self.head(self._middle(list(map(is_correct, captions)), look, JUDGE)).tolist()

    @torch.inference_mode()
    def _middle(self, questions: Sequence[str], look: Box | None, adapter: str | None) -> Tensor:
        if ((key := (frozenset(questions), look)), adapter) not in self._states:
            states = dict[str, Tensor]()
            for tree, ends in self._batches(*key, partial(unanswered, self.tokenizer), True, adapter):
                tree.run(adapter, to_middle=True, read=ends.values())
                states |= zip(ends, tree.middle[list(ends.values())], strict=True)
            self._states[key, adapter] = states
        return torch.stack([self._states[key, adapter][question] for question in questions])

    def _batches(
        self,
        texts: frozenset[str],
        look: Box | None,
        encode: Callable[[str], Sequence[int]],
        to_middle: bool,
        adapter: str | None = None,
    ) -> Iterator[tuple[TokenTree, dict[str, int]]]:
        """Trees of the texts, with each one's last token. In order, so that those that begin alike share tokens.

        The caller runs each. The next takes the instruction from it, but not the last few tokens: their states are
        read, and a run of a single token would round differently.
        """
        new = sorted(texts, reverse=True)
        while new:
            tree, ends = self.picture.tree(look), dict[str, int]()
            shown = tree.last
            if earlier := self._trees.pop((look, to_middle, adapter), None):
                tree = earlier.cut(shown, encode(new[-1])[: -1 - len(self.tokenizer.before_answer)])
            while new and (not ends or tree.last - shown <= TOKENS_AT_ONCE):
                text = new.pop()
                ends[text] = tree.add(shown, encode(text))[-1]
            yield tree, ends
            self._trees = dict([*self._trees.items(), ((look, to_middle, adapter), tree)][-KEPT_LOOKS:])

    @torch.inference_mode()
    def rate_answers(self, question: str, answers: Sequence[str], look: Box) -> list[float]:
        if (key := (question, tuple(answers), look)) not in self._ratings:
            self._ratings[key] = self._rate(*key)
        return self._ratings[key]

    def _rate(self, question: str, answers: Sequence[str], look: Box) -> list[float]:
        tree, spelt = self.picture.tree(look), [self.tokenizer.encode(f" {answer}") for answer in answers]
        asked = tree.add(tree.last, self.tokenizer.question(question))[-1]
        before = [[asked, *tree.add(asked, tokens[:-1])] for tokens in spelt]
        tree.run()
        rows = {
            token_index: row
            for row, token_index in enumerate(dict.fromkeys(token_index for path in before for token_index in path))
        }
        chances = tree.model.whole_head(tree.final[list(rows)]).log_softmax(-1)
        return [
            float(chances[[rows[token_index] for token_index in path], list(tokens)].sum())
            for path, tokens in zip(before, spelt, strict=True)
        ]

    def _read_answers(self, tree: TokenTree, indices: list[int]) -> list[YesNoAnswer]:
        questions_ends = [tree.paths[token_index][-1 - len(self.tokenizer.before_answer)] for token_index in indices]
        tree.run(read=[*indices, *questions_ends])
        logits = tree.model.whole_head(tree.final[indices])
        yes, no = (logits[:, tokens].logsumexp(-1) for tokens in (self.tokenizer.yes, self.tokenizer.no))
        states = tree.middle[questions_ends].float().cpu().numpy()
        return [YesNoAnswer(*pair) for pair in zip((yes - no).tolist(), states, strict=True)]

    @torch.inference_mode()
    def _generate(self, question: str, part: Box, within: Box, min_chance: float) -> str:
        """The greedy answer; empty if it is long, or less likely than `min_chance`."""
        tree, tokens, chance = self.picture.tree_within(within, part), list[int](), 1.0
        token_index = tree.add(tree.last, self.tokenizer.question(question))[-1]
        while len(tokens) < MAX_QUOTED_TOKENS:
            tree.run(read=[token_index])
            chances, best = tree.model.whole_head(tree.final[[token_index]])[0].softmax(-1).topk(TOP_K)
            texts = [self.tokenizer.tokenizer.decode([token]) for token in best.tolist()]
            chance *= sum(share for share, text in zip(chances.tolist(), texts, strict=True) if _agree(text, texts[0]))
            if chance < min_chance:
                break
            if best[0] == self.tokenizer.end:
                return self.tokenizer.tokenizer.decode(tokens)
            tokens.append(int(best[0]))
            [token_index] = tree.add(token_index, tokens[-1:])
        return ""


def _short_label(answer: str) -> str | None:
    """Such as "Q4" or "2024", which has too few letters for a quotation."""
    label = answer.strip(" .")
    return label if label.isascii() and label.isalnum() else None


def _agree(first: str, second: str) -> bool:
    """Whether two tokens begin the same reading, but for capitals and a full stop. The end token's text is empty."""
    shorter, longer = sorted((text.lower().strip(" .") for text in (first, second)), key=len)
    return shorter == longer or (len(shorter) > 1 and longer.startswith(shorter))
