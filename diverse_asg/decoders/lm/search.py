"""Beam search and nucleus sampling over the language model's tokens, for many prompts in one tree."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice
from random import Random

from diverse_asg.decoders.lm.adapter import CAPTIONS
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.word_rules import Dictionary, can_end, is_finished, may_follow, spell_on
from diverse_asg.decoders.protocol import NATURAL_END, Limits, Search
from diverse_asg.models.tree import TokenTree
from diverse_asg.text import FUNCTION_WORDS

END = 0  # among the spoken tokens
TOP_K = 32  # of the likeliest next tokens
NUCLEUS = 16  # of those that may follow, at most
TOKENS_PER_WORD = 3  # at most, over a whole caption
MIN_PHRASE_WORDS = 3  # as in "in a field"
# In log-probability: a beam's credit for each required phrase, and the push toward one for each word that it is late.
REQUIRED_BONUS, DELAY_BONUS = 1.5, 1.0
USUAL_GAP = 4  # words before a noun, beside its attributes: "standing next to a"
LINK_WORDS = 2  # the fewest: "on a"
SURE_PIECE = math.log(0.5)


@dataclass(frozen=True)
class RequiredPhrase:
    """Spoken tokens that the caption must contain before it may end, after those of the phrases before it."""

    tokens: tuple[int, ...]
    rivals: frozenset[int]  # other names for the same object, which may not come before it
    words: int
    attributes: int  # of its object


@dataclass(frozen=True)
class Start:
    """A prompt to write captions after."""

    place: int  # of its last token
    search: Search
    limits: Limits
    required: Sequence[RequiredPhrase] = ()


@dataclass(frozen=True)
class Draft:
    """A hypothesis of the search: the beginning of a caption."""

    place: int  # of its last token
    words: tuple[str, ...] = ()  # the last may still grow
    chances: tuple[float, ...] = ()  # the log-probability of each word
    tokens: int = 0
    total: float = 0.0  # the model's own log-probability
    begun: tuple[int, ...] = ()  # for each required phrase so far, the position of its first word
    due: tuple[int, ...] | None = None  # what is left of the last of them, or of the opening; empty just after its end
    must_grow: bool = False  # its last word is banned as it stands, like the "her" of "heron"
    is_sure: bool = True  # whether the model was sure of every piece of its last word after the first

    @property
    def mean(self) -> float:
        return self.total / max(self.tokens, 1)


@dataclass
class Beam:
    """One beam search, or one sample."""

    search: Search
    limits: Limits
    required: Sequence[RequiredPhrase]
    spread: float
    live: list[Draft]
    ended: list[Draft] = field(default_factory=list)
    stops: list[tuple[float, Draft]] = field(default_factory=list)  # where it could have ended, and how likely that was
    history: list[tuple[list[Draft], list[Draft]]] = field(default_factory=list)  # `live` and `ended` before each step
    refused: set[int] = field(default_factory=set)  # places at which a banned word turned out to be whole


@dataclass(frozen=True)
class Step:
    draft: Draft  # as it will be, but for its place
    token: int
    score: float  # the token's log-probability, with all that steers the search


class TokenSearch:
    def __init__(self, tree: TokenTree, prompter: Prompter, dictionary: Dictionary) -> None:
        self.tree, self.prompter, self.dictionary = tree, prompter, dictionary
        self.used = Counter[tuple[str, ...]]()  # pairs of words so far, by the searches that spread
        self.chances: dict[int, dict[int, float]] = {}  # by place: log-probabilities of next tokens, the best first

    def write(self, starts: Sequence[Start], seed: int) -> list[list[Draft]]:
        """Each start's captions. All take their steps together, since a step mostly waits for the weights."""
        random, spreading = Random(seed), sum(start.search.spread > 0 for start in starts)
        # The penalty on used words grows from the first graph to the last, so selection has both likely and new ones.
        groups = [self._beams(start, at / max(spreading, 1)) for at, start in enumerate(starts)]
        beams = [beam for group in groups for beam in group]
        forced = [phrase.tokens for beam in beams for phrase in beam.required] + [
            beam.live[0].due or () for beam in beams
        ]
        wanted = sorted({END}.union(*forced))
        while live := list(dict.fromkeys(draft.place for beam in beams for draft in beam.live)):
            self.tree.run(CAPTIONS)
            everything = self.tree.next_tokens(live)
            scores, tokens = everything.topk(min(TOP_K, len(self.prompter.caption_vocab)))
            found = zip(live, tokens.tolist(), scores.tolist(), everything[:, wanted].tolist(), strict=True)
            self.chances |= {at: dict(zip(ids + wanted, best + more, strict=True)) for at, ids, best, more in found}
            for beam in beams:
                if beam.live:
                    self._take_back_banned_words(beam)
                    self._advance(beam, random)
        return list(map(_best, groups))

    def _beams(self, start: Start, share_of_spread: float) -> list[Beam]:
        search, ids, words = start.search, self.prompter.caption_ids, self.prompter.spell(start.limits.opening)
        first = Draft(start.place, due=tuple(ids[token] for word in words for token in word if token in ids) or None)
        count = 1 if search.top_p is None else search.beam
        return [
            Beam(search, start.limits, start.required, search.spread * share_of_spread, [first]) for _ in range(count)
        ]

    def _take_back_banned_words(self, beam: Beam) -> None:
        """Only the next token shows whether a word is whole. If a banned one is, the beam takes its last step again."""
        while stuck := [draft.place for draft in beam.live if self._means_banned_word(draft, beam)]:
            beam.refused.update(stuck)
            beam.live, beam.ended = beam.history.pop()

    def _means_banned_word(self, draft: Draft, beam: Beam) -> bool:
        """Whether its last word is banned and whole, or is the first piece of one that was refused."""
        if draft.must_grow:
            return not self._growth(draft, beam)
        token = next(iter(self.chances[draft.place]))
        is_piece = draft.due is None and len(self._spelt(draft, token, beam)) == len(draft.words) > 0
        return is_piece and self._is_refused(draft, token, beam)

    def _is_refused(self, draft: Draft, token: int, beam: Beam) -> bool:
        return self.tree.indices.get((draft.place, self.prompter.caption_vocab[token])) in beam.refused

    def _growth(self, draft: Draft, beam: Beam) -> Step | None:
        """The likeliest next token, if it lengthens the last word. Any other would invent a word to dodge the ban."""
        token, chance = next(iter(self.chances[draft.place].items()))
        step = None if token == END else self._free_step(draft, token, chance, beam)
        return step if step and len(step.draft.words) == len(draft.words) else None

    def _advance(self, beam: Beam, random: Random) -> None:
        steps, search = list[tuple[float, Step]](), beam.search
        width = (search.beam + 4 if search.top_p is None else NUCLEUS) + 1
        for draft in beam.live:
            total = draft.total + REQUIRED_BONUS * len(draft.begun)
            steps += [(total + step.score, step) for step in islice(self._steps(draft, beam), width)]
        best = [step for _, step in sorted(steps, key=lambda ranked: -ranked[0])]
        if search.top_p is None:
            best = best[: search.beam - len(beam.ended)]
        elif best:
            best = [_from_nucleus(best, search.top_p, random)]
        beam.history.append((beam.live, list(beam.ended)))
        beam.live = []
        for step in best:
            if step.token == END:
                beam.ended.append(step.draft)
                continue
            [place] = self.tree.add(step.draft.place, [self.prompter.caption_vocab[step.token]])
            beam.live.append(replace(step.draft, place=place))
            self.used[step.draft.words[-2:]] += search.spread > 0

    def _steps(self, draft: Draft, beam: Beam) -> Iterator[Step]:
        chances = self.chances[draft.place]
        if draft.due:
            yield from self._forced_step(draft, draft.due, 0.0, beam)
            return
        if draft.must_grow:
            yield from filter(None, [self._growth(draft, beam)])
            return
        missing, may_close = beam.required[len(draft.begun) :], self._is_real(draft, beam)
        if missing and may_close:
            delay, needed = _delay(draft, beam), sum(own.words + LINK_WORDS for own in missing) - LINK_WORDS
            yield from self._required_step(draft, missing[0], delay, beam)
            if (delay and beam.search.strict) or len(draft.words) + needed >= beam.search.max_words:
                return
        is_whole = may_close and ((draft.due == () and draft.begun) or can_end(draft.words))
        if is_whole and not missing and len(draft.words) >= beam.search.min_words:
            chance = chances[END]
            ended = replace(draft, tokens=draft.tokens + 1, total=draft.total + chance)
            beam.stops.append((chance, ended))
            if chance > NATURAL_END:
                # Where no further phrase would fit, a caption that can end does.
                yield Step(ended, END, 0 if beam.search.max_words - len(draft.words) < MIN_PHRASE_WORDS else chance)
        taken = {END, *(token for phrase in missing[:1] for token in (phrase.tokens[0], *phrase.rivals))}
        steps = (self._free_step(draft, token, chance, beam) for token, chance in chances.items() if token not in taken)
        yield from (step for step in steps if step and (may_close or len(step.draft.words) == len(draft.words)))

    def _required_step(self, draft: Draft, phrase: RequiredPhrase, delay: int, beam: Beam) -> Iterator[Step]:
        """The phrase gets the probability of its object's other names too, and a bonus once it is late."""
        chances = self.chances[draft.place]
        mass = sum(math.exp(chances[token]) for token in {phrase.tokens[0], *phrase.rivals} if token in chances)
        score = math.log(mass + 1e-30) + DELAY_BONUS * delay
        yield from self._forced_step(replace(draft, begun=(*draft.begun, len(draft.words))), phrase.tokens, score, beam)

    def _is_real(self, draft: Draft, beam: Beam) -> bool:
        """Whether its last word may stand as it is: it is known, or the model spelt it surely and would end it here."""
        if not draft.words or draft.due == () or draft.words[-1] in self.dictionary.words:
            return True
        token = next(iter(self.chances[draft.place]))
        return draft.is_sure and (token == END or self.prompter.texts[token].startswith((" ", "'")))

    def _free_step(self, draft: Draft, token: int, chance: float, beam: Beam) -> Step | None:
        words = self._spelt(draft, token, beam)
        if not words or self._is_refused(draft, token, beam):
            return None
        is_allowed = may_follow(words, beam.limits)
        if not is_allowed and is_finished(words[-1]):
            return None
        grown = _grown(draft, words, chance)
        if not (grown.is_sure or words[-1] in self.dictionary.prefixes):
            return None
        is_new = len(words) > len(draft.words) > 0 and not FUNCTION_WORDS.issuperset(words[-2:])
        score = chance - (beam.spread * self._repetition(words) if is_new else 0)
        return Step(replace(grown, must_grow=not is_allowed), token, score)

    def _forced_step(self, draft: Draft, due: tuple[int, ...], score: float, beam: Beam) -> Iterator[Step]:
        if words := self._spelt(draft, due[0], beam):
            grown = _grown(draft, words, self.chances[draft.place][due[0]])
            yield Step(replace(grown, due=due[1:]), due[0], score)

    def _spelt(self, draft: Draft, token: int, beam: Beam) -> tuple[str, ...]:
        """The draft's words after this token, or none if it cannot follow."""
        words = spell_on(draft.words, self.prompter.texts[token], may_grow=draft.due != ())
        within = len(words) <= beam.search.max_words and draft.tokens < TOKENS_PER_WORD * (beam.search.max_words + 5)
        return words if within else ()

    def _repetition(self, words: tuple[str, ...]) -> float:
        """A noun after its article is the graph's to decide, however often it was said."""
        return 0.0 if words[-2] in ("a", "an", "the") else math.log1p(self.used[words[-2:]])


def _delay(draft: Draft, beam: Beam) -> int:
    """By how many words the next required phrase is late."""
    *said, phrase = beam.required[: len(draft.begun) + 1]
    # The last object's attributes may follow its noun, as in "a man in a red shirt".
    due = (draft.begun[-1] + said[-1].words + USUAL_GAP * (1 + bool(said[-1].attributes))) if said else 0
    return max(0, len(draft.words) - due - phrase.attributes)


def _best(beams: list[Beam]) -> list[Draft]:
    search, ended = beams[0].search, [draft for beam in beams for draft in beam.ended]
    if search.top_p is None:
        ended = sorted(ended, key=lambda draft: -draft.mean)[: search.keep]
    if ended:
        return ended
    # It ran out of words, so it ends where the model would most readily have ended it.
    stops = [stop for beam in beams for stop in beam.stops if stop[0] > NATURAL_END or search.insist]
    return [max(stops, key=lambda stop: stop[0])[1]] if stops else []


def _grown(draft: Draft, words: tuple[str, ...], chance: float) -> Draft:
    if len(words) > len(draft.words):
        chances, is_sure = (*draft.chances, chance), True
    else:
        chances, is_sure = (*draft.chances[:-1], draft.chances[-1] + chance), draft.is_sure and chance > SURE_PIECE
    return Draft(draft.place, words, chances, draft.tokens + 1, draft.total + chance, draft.begun, is_sure=is_sure)


def _from_nucleus(steps: list[Step], top_p: float, random: Random) -> Step:
    reach = list(accumulate(math.exp(step.score) for step in steps))
    last = bisect_left(reach, top_p * reach[-1])
    return steps[bisect_left(reach, random.random() * reach[last], hi=last)]
