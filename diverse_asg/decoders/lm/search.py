"""Beam search and nucleus sampling over the language model's tokens, for many prompts in one tree."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise
from random import Random

from diverse_asg.decoders.lm.base import LowRank
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.tree import TokenTree
from diverse_asg.decoders.people import is_skin_colour
from diverse_asg.decoders.protocol import Search
from diverse_asg.text import DANGLING, FUNCTION_WORDS

END = 0  # among the spoken tokens
CONSIDERED = 32  # of the likeliest next tokens
NEAR = 3  # a content word never returns within so many words: "white and white"
TOKENS_PER_WORD = 3  # at most, over a whole caption


@dataclass(frozen=True)
class Draft:
    place: int  # of its last token
    words: tuple[str, ...] = ()  # the last may still grow
    starts: tuple[int, ...] = ()  # the place of each word's first token
    tokens: int = 0
    total: float = 0.0  # the model's own log-probability

    @property
    def mean(self) -> float:
        return self.total / max(self.tokens, 1)


@dataclass
class Row:
    """One beam search, or one sample."""

    prompt: int  # its position among the prompts
    banned: Collection[str]
    spread: float
    live: list[Draft]
    ended: list[Draft] = field(default_factory=list)
    unfinished: list[Draft] = field(default_factory=list)  # those that ran out of words


@dataclass(frozen=True)
class Step:
    draft: Draft
    token: int
    words: tuple[str, ...]
    log_probability: float
    penalty: float


class Writer:
    def __init__(self, tree: TokenTree, changes: Mapping[int, LowRank], prompter: Prompter, search: Search) -> None:
        self.tree, self.changes, self.prompter, self.search = tree, changes, prompter, search
        self.used = Counter[tuple[str, ...]]()  # pairs of words, by all rows so far

    def write(self, places: Sequence[int], banned: Sequence[Collection[str]], seed: int) -> list[list[Draft]]:
        """For each prompt's last place, its captions. A beam ends only when all its drafts have."""
        search, random = self.search, Random(seed)
        copies = 1 if search.top_p is None else search.beam
        # The first graphs get the likeliest words, and the last the freshest; selection then has both.
        spreads = [search.spread * at / len(places) for at in range(len(places))]
        rows = [Row(at, banned[at], spreads[at], [Draft(p)]) for at, p in enumerate(places) for _ in range(copies)]
        while live := list(dict.fromkeys(draft.place for row in rows for draft in row.live)):
            self.tree.run(self.changes)
            scores, tokens = self.tree.next_tokens(live).topk(min(CONSIDERED, len(self.prompter.spoken)))
            found = zip(live, tokens.tolist(), scores.tolist(), strict=True)
            likeliest = {place: list(zip(ids, values, strict=True)) for place, ids, values in found}
            for row in rows:
                if row.live:
                    self._advance(row, likeliest, random)
        return [self._best([row for row in rows if row.prompt == at]) for at in range(len(places))]

    def _advance(self, row: Row, likeliest: Mapping[int, list[tuple[int, float]]], random: Random) -> None:
        steps = []
        for draft in row.live:
            allowed = self._steps(draft, likeliest[draft.place], row)
            steps += (own := list(islice(allowed, self.search.beam + 4 if self.search.top_p is None else None)))
            if not own:
                row.unfinished.append(draft)
        steps.sort(key=lambda step: -(step.draft.total + step.log_probability - step.penalty))
        if self.search.top_p is None:
            steps = steps[: self.search.beam - len(row.ended)]
        elif steps:
            steps = [_from_nucleus(steps, self.search.top_p, random)]
        row.live = []
        for step in steps:
            draft, counts = step.draft, (step.draft.tokens + 1, step.draft.total + step.log_probability)
            if step.token == END:
                row.ended.append(Draft(draft.place, draft.words, draft.starts, *counts))
                continue
            [place] = self.tree.add(draft.place, [self.prompter.spoken[step.token]])
            starts = (*draft.starts, place)[: len(step.words)]
            row.live.append(Draft(place, step.words, starts, *counts))
            self.used[step.words[-2:]] += 1

    def _steps(self, draft: Draft, likeliest: list[tuple[int, float]], row: Row) -> Iterator[Step]:
        is_whole = bool(draft.words) and draft.words[-1][-1:] not in ("", "-")
        for token, log_probability in likeliest:
            text = self.prompter.texts[token]
            if token == END:
                if is_whole and draft.words[-1] not in DANGLING:
                    yield Step(draft, token, draft.words, log_probability, 0.0)
                continue
            if text.startswith((" ", "'")):
                words = (*draft.words, text.strip())
                fits = is_whole or (not draft.words and text != "'s")
            else:
                words = (*draft.words[:-1], "".join([*draft.words[-1:], text]))
                fits = bool(draft.words) and draft.words[-1] != "'s" and (is_whole or text != "-")
            within = len(words) <= self.search.max_words and draft.tokens < TOKENS_PER_WORD * self.search.max_words
            if fits and within and _may_follow(words, row.banned):
                stale = len(words) > len(draft.words) > 0 and not FUNCTION_WORDS.issuperset(words[-2:])
                yield Step(draft, token, words, log_probability, row.spread * self._wear(words) if stale else 0)

    def _wear(self, words: tuple[str, ...]) -> float:
        """A noun after its article is the graph's to decide, however often it was said."""
        return 0.0 if words[-2] in ("a", "an", "the") else math.log1p(self.used[words[-2:]])

    def _best(self, rows: list[Row]) -> list[Draft]:
        ended = [draft for row in rows for draft in row.ended]
        if self.search.top_p is None:
            ended = sorted(ended, key=lambda draft: -draft.mean)[: self.search.keep]
        return ended or [cut for row in rows for draft in row.unfinished if (cut := _cut_back(draft)).words][:1]


def _may_follow(words: tuple[str, ...], banned: Collection[str]) -> bool:
    """Whether the last word may follow the others: it is not banned, and starts no loop."""
    *before, word = words
    if any(part in banned for part in (word, *word.split("-"))) or is_skin_colour(before, word):
        return False
    if word in before[-1:] or (word not in FUNCTION_WORDS and word in before[-NEAR:]):
        return False
    if not FUNCTION_WORDS.issuperset(words[-2:]) and words[-2:] in pairwise(before):
        return False
    return words[-3:] not in zip(before, before[1:], before[2:], strict=False)


def _from_nucleus(steps: list[Step], top_p: float, random: Random) -> Step:
    reach = list(accumulate(math.exp(step.log_probability - step.penalty) for step in steps))
    last = bisect_left(reach, top_p * reach[-1])
    return steps[bisect_left(reach, random.random() * reach[last], hi=last)]


def _cut_back(draft: Draft) -> Draft:
    """To before its last word, which may be half of one, and then to a word that a caption can end on."""
    count = max(len(draft.words) - 1, 1)
    while count and (draft.words[count - 1] in DANGLING or draft.words[count - 1][-1:] in ("", "-")):
        count -= 1
    return Draft(draft.place, draft.words[:count], draft.starts[:count], draft.tokens, draft.total)
