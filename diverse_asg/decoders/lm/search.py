"""Beam search and nucleus sampling over the language model's tokens, for many prompts in one tree."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice
from random import Random

from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.tree import TokenTree
from diverse_asg.decoders.people import is_skin_colour
from diverse_asg.decoders.protocol import NATURAL_END, Limits, Search
from diverse_asg.text import DANGLING, FUNCTION_WORDS

END = 0  # among the spoken tokens
CONSIDERED = 32  # of the likeliest next tokens
NUCLEUS = 16  # of those that may follow, at most
NEAR = 3  # a content word never returns within so many words: "white and white"
TOKENS_PER_WORD = 3  # at most, over a whole caption
PHRASE = 3  # words, such as "in a field"
DEBT_URGE, DEBT_INTEREST = 1.5, 0.4  # in log-probability


@dataclass(frozen=True)
class Debt:
    """A slot in tokens, which count among the spoken ones."""

    tokens: tuple[int, ...]
    rivals: frozenset[int]


@dataclass(frozen=True)
class Draft:
    place: int  # of its last token
    words: tuple[str, ...] = ()  # the last may still grow
    starts: tuple[int, ...] = ()  # the place of each word's first token
    tokens: int = 0
    total: float = 0.0  # the model's own log-probability
    paid: tuple[tuple[int, int], ...] = ()  # each debt that it has begun to say, and the position of its first word
    due: tuple[int, ...] | None = None  # what is left of the last of them, or of the opening; empty just after its end

    @property
    def mean(self) -> float:
        return self.total / max(self.tokens, 1)


@dataclass
class Row:
    """One beam search, or one sample."""

    prompt: int  # its position among the prompts
    limits: Limits
    debts: Sequence[Debt]
    spread: float
    live: list[Draft]
    ended: list[Draft] = field(default_factory=list)
    unfinished: list[Draft] = field(default_factory=list)  # those that ran out of words


@dataclass(frozen=True)
class Step:
    draft: Draft  # as it will be, but for its place
    token: int
    appeal: float  # the token's log-probability, with all that steers the search


class Writer:
    def __init__(self, tree: TokenTree, prompter: Prompter, search: Search) -> None:
        self.tree, self.prompter, self.search = tree, prompter, search
        self.used = Counter[tuple[str, ...]]()  # pairs of words, by all rows so far

    def write(
        self, places: Sequence[int], limits: Sequence[Limits], debts: Sequence[Sequence[Debt]], seed: int
    ) -> list[list[Draft]]:
        """For each prompt's last place, its captions. A beam ends only when all its drafts have."""
        search, random = self.search, Random(seed)
        spell, ids = self.prompter.spell, self.prompter.spoken_ids
        openings = [tuple(ids[t] for word in spell(own.opening) for t in word if t in ids) for own in limits]
        rows = [
            # The first graphs get the likeliest words, and the last the freshest; selection then has both.
            Row(at, limits[at], debts[at], search.spread * at / len(places), [Draft(place, due=openings[at] or None)])
            for at, place in enumerate(places)
            for _ in range(1 if search.top_p is None else search.beam)
        ]
        owed = sorted({token for own in debts for debt in own for token in debt.tokens}.union(*openings))
        while live := list(dict.fromkeys(draft.place for row in rows for draft in row.live)):
            self.tree.run(adapted=True)
            everything = self.tree.next_tokens(live)
            scores, tokens = everything.topk(min(CONSIDERED, len(self.prompter.spoken)))
            found = zip(live, tokens.tolist(), scores.tolist(), everything[:, owed].tolist(), strict=True)
            chances = {at: dict(zip(ids + owed, best + more, strict=True)) for at, ids, best, more in found}
            for row in rows:
                if row.live:
                    self._advance(row, chances, random)
        return [self._best([row for row in rows if row.prompt == at]) for at in range(len(places))]

    def _advance(self, row: Row, chances: Mapping[int, Mapping[int, float]], random: Random) -> None:
        steps, search = list[tuple[float, Step]](), self.search
        for draft in row.live:
            allowed = self._steps(draft, chances[draft.place], row)
            own = list(islice(allowed, (search.beam + 4 if search.top_p is None else NUCLEUS) + len(row.debts)))
            steps += [(draft.total + DEBT_URGE * len(draft.paid) + step.appeal, step) for step in own]
            if not own:
                row.unfinished.append(draft)
        best = [step for _, step in sorted(steps, key=lambda ranked: -ranked[0])]
        if search.top_p is None:
            best = best[: search.beam - len(row.ended)]
        elif best:
            best = [_from_nucleus(best, search.top_p, random)]
        row.live = []
        for step in best:
            if step.token == END:
                row.ended.append(step.draft)
                continue
            [place] = self.tree.add(step.draft.place, [self.prompter.spoken[step.token]])
            row.live.append(
                replace(step.draft, place=place, starts=(*step.draft.starts, place)[: len(step.draft.words)])
            )
            self.used[step.draft.words[-2:]] += 1

    def _steps(self, draft: Draft, chances: Mapping[int, float], row: Row) -> Iterator[Step]:
        if draft.due:
            yield from self._paying(draft, draft.due, chances, 0.0)
            return
        owed = {at: debt for at, debt in enumerate(row.debts) if at not in dict(draft.paid)}
        for at, debt in owed.items():
            # What would have gone to another name for the object goes to its label, and more with every word.
            mass = sum(math.exp(chances[token]) for token in {debt.tokens[0], *debt.rivals} if token in chances)
            appeal = math.log(mass + 1e-30) + DEBT_URGE + DEBT_INTEREST * len(draft.words)
            yield from self._paying(
                replace(draft, paid=(*draft.paid, (at, len(draft.words)))), debt.tokens, chances, appeal
            )
        taken = {token for debt in owed.values() for token in (debt.tokens[0], *debt.rivals)}
        room = self.search.max_words - len(draft.words)
        can_end = (draft.due == () and draft.paid) or (_is_whole(draft) and draft.words[-1] not in DANGLING)
        may_end = can_end and not owed and len(draft.words) >= self.search.min_words
        for token, chance in chances.items():
            if token == END:
                is_natural = chance > NATURAL_END
                if may_end and (room or is_natural or self.search.insist):
                    # No further phrase would fit, so a caption that can end does.
                    yield Step(_grown(draft, draft.words, chance), token, 0 if is_natural and room < PHRASE else chance)
            elif token not in taken and (words := self._spelt(draft, token)) and _may_follow(words, row.limits):
                is_new = len(words) > len(draft.words) > 0 and not FUNCTION_WORDS.issuperset(words[-2:])
                yield Step(
                    _grown(draft, words, chance), token, chance - (row.spread * self._wear(words) if is_new else 0)
                )

    def _paying(
        self, draft: Draft, due: tuple[int, ...], chances: Mapping[int, float], appeal: float
    ) -> Iterator[Step]:
        if words := self._spelt(draft, due[0]):
            yield Step(replace(_grown(draft, words, chances[due[0]]), due=due[1:]), due[0], appeal)

    def _spelt(self, draft: Draft, token: int) -> tuple[str, ...]:
        """The draft's words after this token, or none if it cannot follow."""
        text, is_whole = self.prompter.texts[token], _is_whole(draft)
        if text.startswith((" ", "'")):
            words = (*draft.words, text.strip())
            fits = is_whole or (not draft.words and text != "'s")
        else:
            words = (*draft.words[:-1], "".join([*draft.words[-1:], text]))
            fits = bool(draft.words) and draft.words[-1] != "'s" and (is_whole or text != "-") and draft.due != ()
        within = len(words) <= self.search.max_words and draft.tokens < TOKENS_PER_WORD * (self.search.max_words + 5)
        return words if fits and within else ()

    def _wear(self, words: tuple[str, ...]) -> float:
        """A noun after its article is the graph's to decide, however often it was said."""
        return 0.0 if words[-2] in ("a", "an", "the") else math.log1p(self.used[words[-2:]])

    def _best(self, rows: list[Row]) -> list[Draft]:
        ended = [draft for row in rows for draft in row.ended]
        if self.search.top_p is None:
            ended = sorted(ended, key=lambda draft: -draft.mean)[: self.search.keep]
        if ended or not self.search.insist or rows[0].debts:
            return ended
        return [cut for row in rows for draft in row.unfinished if (cut := _cut_back(draft)).words][:1]


def _grown(draft: Draft, words: tuple[str, ...], log_probability: float) -> Draft:
    return Draft(draft.place, words, draft.starts, draft.tokens + 1, draft.total + log_probability, draft.paid)


def _is_whole(draft: Draft) -> bool:
    return bool(draft.words) and draft.words[-1][-1:] not in ("", "-")


def _may_follow(words: tuple[str, ...], limits: Limits) -> bool:
    """Whether the last word may follow the others: it is not banned, and starts no loop."""
    *before, word = words
    if not limits.banned.isdisjoint((word, *word.split("-"))) or words[-2:] in limits.banned_pairs:
        return False
    if is_skin_colour(before, word) or word in before[-1:] or (word not in FUNCTION_WORDS and word in before[-NEAR:]):
        return False
    if word not in before:
        return True
    if not FUNCTION_WORDS.issuperset(words[-2:]) and words[-2:] in _runs(before, 2):
        return False
    return words[-3:] not in _runs(before, 3)


def _runs(words: Sequence[str], length: int) -> list[tuple[str, ...]]:
    return [tuple(words[at : at + length]) for at in range(len(words) - length + 1)]


def _from_nucleus(steps: list[Step], top_p: float, random: Random) -> Step:
    reach = list(accumulate(math.exp(step.appeal) for step in steps))
    last = bisect_left(reach, top_p * reach[-1])
    return steps[bisect_left(reach, random.random() * reach[last], hi=last)]


def _cut_back(draft: Draft) -> Draft:
    """To before its last word, which may be half of one, and then to a word that a caption can end on."""
    count = max(len(draft.words) - 1, 1)
    while count and (draft.words[count - 1] in DANGLING or draft.words[count - 1][-1:] in ("", "-")):
        count -= 1
    return Draft(draft.place, draft.words[:count], draft.starts[:count], draft.tokens, draft.total)
