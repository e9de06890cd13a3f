"""Beam search and nucleus sampling over the language model's tokens, for many prompts in one tree."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice
from random import Random

from diverse_asg.decoders.lm.adapter import CAPTIONS
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.people import is_skin_colour
from diverse_asg.decoders.protocol import MIN_REPEAT_DISTANCE, NATURAL_END, Limits, Search
from diverse_asg.models.tree import TokenTree
from diverse_asg.text import DANGLING, FUNCTION_WORDS, QUOTE

END = 0  # among the spoken tokens
TOP_K = 32  # of the likeliest next tokens
NUCLEUS = 16  # of those that may follow, at most
TOKENS_PER_WORD = 3  # at most, over a whole caption
MIN_PHRASE_WORDS = 3  # as in "in a field"
# In log-probability: a beam's credit for each required phrase, and the push toward one for each word that it is late.
REQUIRED_BONUS, DELAY_BONUS = 1.5, 1.0
USUAL_GAP = 4  # words before a noun, beside its attributes: "standing next to a"
LINK_WORDS = 2  # the fewest: "on a"
# A step waits for all the weights however few its beams, and the longest captions are seldom chosen.
STRAGGLER_SHARE, STRAGGLER_STEPS = 0.15, 1  # of the beams; and how many further steps those get
SURE_PIECE = math.log(0.5)


@dataclass(frozen=True)
class RequiredPhrase:
    """Spoken tokens that the caption must contain before it may end, after those of the phrases before it."""

    tokens: tuple[int, ...]
    rivals: frozenset[int]  # other names for the same object, which may not come before it
    words: int
    attributes: int  # of its object


@dataclass(frozen=True)
class SearchStart:
    """A prompt to write captions after."""

    token_index: int  # of its last token
    search: Search
    limits: Limits
    required: Sequence[RequiredPhrase] = ()


@dataclass(frozen=True)
class Hypothesis:
    """The beginning of a caption."""

    token_index: int  # of its last token
    words: tuple[str, ...] = ()  # the last may still grow
    chances: tuple[float, ...] = ()  # the log-probability of each word
    tokens: int = 0
    total: float = 0.0  # the model's own log-probability
    begun: tuple[int, ...] = ()  # for each required phrase so far, the position of its first word
    pending_tokens: tuple[int, ...] | None = (
        None  # what is left of the last of them, or of the opening; empty just after its end
    )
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
    live: list[Hypothesis]
    ended: list[Hypothesis] = field(default_factory=list)
    stops: list[tuple[float, Hypothesis]] = field(
        default_factory=list
    )  # where it could have ended, and how likely that was
    history: list[tuple[list[Hypothesis], list[Hypothesis]]] = field(
        default_factory=list
    )  # `live` and `ended` before each step
    refused: set[int] = field(default_factory=set)  # token indices at which a banned word turned out to be whole


@dataclass(frozen=True)
class Step:
    hypothesis: Hypothesis  # as it will be, but for its token index
    token: int
    score: float  # the token's log-probability, with all that steers the search


class TokenSearch:
    def __init__(self, tree: TokenTree, prompter: Prompter, dictionary: Dictionary) -> None:
        self.tree, self.prompter, self.dictionary = tree, prompter, dictionary
        self.used = Counter[tuple[str, ...]]()  # pairs of words so far, by the searches that spread
        self.chances: dict[
            int, dict[int, float]
        ] = {}  # by token index: log-probabilities of next tokens, the best first

    def write(self, starts: Sequence[SearchStart], seed: int) -> list[list[Hypothesis]]:
        """Each start's captions. All take their steps together, since a step mostly waits for the weights."""
        random, spreading = Random(seed), sum(start.search.spread > 0 for start in starts)
        # The penalty on used words grows from the first graph to the last, so selection has both likely and new ones.
        groups = [self._beams(start, at / max(spreading, 1)) for at, start in enumerate(starts)]
        beams = [beam for group in groups for beam in group]
        forced = [phrase.tokens for beam in beams for phrase in beam.required] + [
            beam.live[0].pending_tokens or () for beam in beams
        ]
        wanted, late_steps = sorted({END}.union(*forced)), 0
        while live := list(dict.fromkeys(hypothesis.token_index for beam in beams for hypothesis in beam.live)):
            self.tree.run(CAPTIONS)
            everything = self.tree.next_tokens(live)
            scores, tokens = everything.topk(min(TOP_K, len(self.prompter.caption_vocab)))
            found = zip(live, tokens.tolist(), scores.tolist(), everything[:, wanted].tolist(), strict=True)
            self.chances |= {at: dict(zip(ids + wanted, best + more, strict=True)) for at, ids, best, more in found}
            for beam in beams:
                if beam.live:
                    self._take_back_banned_words(beam)
                    self._advance(beam, random)
            late_steps += sum(bool(beam.live) for beam in beams) <= STRAGGLER_SHARE * len(beams)
            for beam in beams:
                if beam.live and beam.search.may_give_up and late_steps > STRAGGLER_STEPS:
                    beam.live, beam.stops = [], []
        return list(map(_best, groups))

    def _beams(self, start: SearchStart, share_of_spread: float) -> list[Beam]:
        search, ids, words = start.search, self.prompter.caption_ids, self.prompter.spell(start.limits.opening)
        first = Hypothesis(
            start.token_index,
            pending_tokens=tuple(ids[token] for word in words for token in word if token in ids) or None,
        )
        count = 1 if search.top_p is None else search.beam
        return [
            Beam(search, start.limits, start.required, search.spread * share_of_spread, [first]) for _ in range(count)
        ]

    def _take_back_banned_words(self, beam: Beam) -> None:
        """Only the next token shows whether a word is whole. If a banned one is, the beam takes its last step again."""
        while stuck := [
            hypothesis.token_index for hypothesis in beam.live if self._means_banned_word(hypothesis, beam)
        ]:
            beam.refused.update(stuck)
            beam.live, beam.ended = beam.history.pop()
        if len(beam.refused) > (beam.search.max_refusals or math.inf):
            beam.live, beam.stops = [], []

    def _means_banned_word(self, hypothesis: Hypothesis, beam: Beam) -> bool:
        """Whether its last word is banned and whole, or is the first piece of one that was refused."""
        if hypothesis.must_grow:
            return not self._growth(hypothesis, beam)
        token = next(iter(self.chances[hypothesis.token_index]))
        is_piece = (
            hypothesis.pending_tokens is None and len(self._spelt(hypothesis, token, beam)) == len(hypothesis.words) > 0
        )
        return is_piece and self._is_refused(hypothesis, token, beam)

    def _is_refused(self, hypothesis: Hypothesis, token: int, beam: Beam) -> bool:
        return self.tree.indices.get((hypothesis.token_index, self.prompter.caption_vocab[token])) in beam.refused

    def _growth(self, hypothesis: Hypothesis, beam: Beam) -> Step | None:
        """The likeliest next token, if it lengthens the last word. Any other would invent a word to dodge the ban."""
        token, chance = next(iter(self.chances[hypothesis.token_index].items()))
        step = None if token == END else self._free_step(hypothesis, token, chance, beam)
        return step if step and len(step.hypothesis.words) == len(hypothesis.words) else None

    def _advance(self, beam: Beam, random: Random) -> None:
        steps, search = list[tuple[float, Step]](), beam.search
        # A required word and the end come before the free steps, which are in the order of their chances.
        width = search.beam + 2 if search.top_p is None else NUCLEUS + 1
        for hypothesis in beam.live:
            total = hypothesis.total + REQUIRED_BONUS * len(hypothesis.begun)
            steps += [(total + step.score, step) for step in islice(self._steps(hypothesis, beam), width)]
        best = [step for _, step in sorted(steps, key=lambda ranked: -ranked[0])]
        if search.top_p is None:
            best = best[: search.beam - len(beam.ended)]
        elif best:
            best = [_from_nucleus(best, search.top_p, random)]
        beam.history.append((beam.live, list(beam.ended)))
        beam.live = []
        for step in best:
            if step.token == END:
                beam.ended.append(step.hypothesis)
                continue
            [token_index] = self.tree.add(step.hypothesis.token_index, [self.prompter.caption_vocab[step.token]])
            beam.live.append(replace(step.hypothesis, token_index=token_index))
            self.used[step.hypothesis.words[-2:]] += search.spread > 0

    def _steps(self, hypothesis: Hypothesis, beam: Beam) -> Iterator[Step]:
        chances = self.chances[hypothesis.token_index]
        if hypothesis.pending_tokens:
            yield from self._forced_step(hypothesis, hypothesis.pending_tokens, 0.0, beam)
            return
        if hypothesis.must_grow:
            yield from filter(None, [self._growth(hypothesis, beam)])
            return
        missing, may_close = beam.required[len(hypothesis.begun) :], self._is_real(hypothesis, beam)
        if missing and may_close:
            delay, needed = _delay(hypothesis, beam), sum(phrase.words + LINK_WORDS for phrase in missing) - LINK_WORDS
            yield from self._required_step(hypothesis, missing[0], delay, beam)
            if (delay and beam.search.strict) or len(hypothesis.words) + needed >= beam.search.max_words:
                return
        is_whole = may_close and ((hypothesis.pending_tokens == () and hypothesis.begun) or can_end(hypothesis.words))
        if is_whole and not missing and len(hypothesis.words) >= beam.search.min_words:
            chance = chances[END]
            ended = replace(hypothesis, tokens=hypothesis.tokens + 1, total=hypothesis.total + chance)
            beam.stops.append((chance, ended))
            if chance > NATURAL_END:
                # Where no further phrase would fit, a caption that can end does.
                yield Step(
                    ended, END, 0 if beam.search.max_words - len(hypothesis.words) < MIN_PHRASE_WORDS else chance
                )
        taken = {END, *(token for phrase in missing[:1] for token in (phrase.tokens[0], *phrase.rivals))}
        steps = (
            self._free_step(hypothesis, token, chance, beam) for token, chance in chances.items() if token not in taken
        )
        yield from (
            step for step in steps if step and (may_close or len(step.hypothesis.words) == len(hypothesis.words))
        )

    def _required_step(self, hypothesis: Hypothesis, phrase: RequiredPhrase, delay: int, beam: Beam) -> Iterator[Step]:
        """The phrase gets the probability of its object's other names too, and a bonus once it is late."""
        chances = self.chances[hypothesis.token_index]
        mass = sum(math.exp(chances[token]) for token in {phrase.tokens[0], *phrase.rivals} if token in chances)
        score = math.log(mass + 1e-30) + DELAY_BONUS * delay
        yield from self._forced_step(
            replace(hypothesis, begun=(*hypothesis.begun, len(hypothesis.words))), phrase.tokens, score, beam
        )

    def _is_real(self, hypothesis: Hypothesis, beam: Beam) -> bool:
        """Whether its last word may stand as it is: it is known, or the model spelt it surely and would end it here."""
        if not hypothesis.words or hypothesis.pending_tokens == () or hypothesis.words[-1] in self.dictionary.words:
            return True
        token = next(iter(self.chances[hypothesis.token_index]))
        return hypothesis.is_sure and (token == END or self.prompter.texts[token].startswith((" ", "'")))

    def _free_step(self, hypothesis: Hypothesis, token: int, chance: float, beam: Beam) -> Step | None:
        words = self._spelt(hypothesis, token, beam)
        if not words or self._is_refused(hypothesis, token, beam):
            return None
        is_allowed = may_follow(words, beam.limits)
        if not is_allowed and is_finished(words[-1]):
            return None
        grown = _grown(hypothesis, words, chance)
        if not (grown.is_sure or words[-1] in self.dictionary.prefixes):
            return None
        is_new = len(words) > len(hypothesis.words) > 0 and not FUNCTION_WORDS.issuperset(words[-2:])
        score = chance - (beam.spread * self._repetition(words) if is_new else 0)
        return Step(grown if is_allowed else replace(grown, must_grow=True), token, score)

    def _forced_step(
        self, hypothesis: Hypothesis, pending_tokens: tuple[int, ...], score: float, beam: Beam
    ) -> Iterator[Step]:
        if words := self._spelt(hypothesis, pending_tokens[0], beam):
            grown = _grown(hypothesis, words, self.chances[hypothesis.token_index][pending_tokens[0]])
            yield Step(replace(grown, pending_tokens=pending_tokens[1:]), pending_tokens[0], score)

    def _spelt(self, hypothesis: Hypothesis, token: int, beam: Beam) -> tuple[str, ...]:
        """Its words after this token, or none if it cannot follow."""
        words = spell_on(hypothesis.words, self.prompter.texts[token], may_grow=hypothesis.pending_tokens != ())
        within = len(words) <= beam.search.max_words and hypothesis.tokens < TOKENS_PER_WORD * (
            beam.search.max_words + 5
        )
        return words if within else ()

    def _repetition(self, words: tuple[str, ...]) -> float:
        """A noun after its article is the graph's to decide, however often it was said."""
        return 0.0 if words[-2] in ("a", "an", "the") else math.log1p(self.used[words[-2:]])


def _delay(hypothesis: Hypothesis, beam: Beam) -> int:
    """By how many words the next required phrase is late."""
    *earlier, phrase = beam.required[: len(hypothesis.begun) + 1]
    # The last object's attributes may follow its noun, as in "a man in a red shirt".
    deadline = (
        (hypothesis.begun[-1] + earlier[-1].words + USUAL_GAP * (1 + bool(earlier[-1].attributes))) if earlier else 0
    )
    return max(0, len(hypothesis.words) - deadline - phrase.attributes)


def _best(beams: list[Beam]) -> list[Hypothesis]:
    search, ended = beams[0].search, [hypothesis for beam in beams for hypothesis in beam.ended]
    if search.top_p is None:
        ended = sorted(ended, key=lambda hypothesis: -hypothesis.mean)[: search.keep]
    if ended:
        return ended
    # It ran out of words, so it ends where the model would most readily have ended it.
    stops = [stop for beam in beams for stop in beam.stops if stop[0] > NATURAL_END or search.insist]
    return [max(stops, key=lambda stop: stop[0])[1]] if stops else []


def _grown(hypothesis: Hypothesis, words: tuple[str, ...], chance: float) -> Hypothesis:
    if len(words) > len(hypothesis.words):
        chances, is_sure = (*hypothesis.chances, chance), True
    else:
        chances, is_sure = (
            (*hypothesis.chances[:-1], hypothesis.chances[-1] + chance),
            hypothesis.is_sure and chance > SURE_PIECE,
        )
    return Hypothesis(
        hypothesis.token_index,
        words,
        chances,
        hypothesis.tokens + 1,
        hypothesis.total + chance,
        hypothesis.begun,
        is_sure=is_sure,
    )


def _from_nucleus(steps: list[Step], top_p: float, random: Random) -> Step:
    reach = list(accumulate(math.exp(step.score) for step in steps))
    last = bisect_left(reach, top_p * reach[-1])
    return steps[bisect_left(reach, random.random() * reach[last], hi=last)]


class Dictionary:
    """Words that are known to be real. The search spells any other only where the model is sure of each piece."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = frozenset(words)
        self.prefixes = frozenset(word[:length] for word in self.words for length in range(len(word) + 1))


def spell_on(words: tuple[str, ...], text: str, may_grow: bool) -> tuple[str, ...]:
    """The words after a token with this text, or none if it cannot follow. `may_grow` is about the last word."""
    if text.startswith((" ", "'")):
        return (*words, text.strip()) if _is_spelt(words) or (not words and text != "'s") else ()
    fits = words and may_grow and not is_finished(words[-1]) and (_is_spelt(words) or text != "-")
    return (*words[:-1], words[-1] + text) if fits else ()


def is_finished(word: str) -> bool:
    """Whether no token can lengthen it."""
    return word in ("'s", QUOTE)


def can_end(words: tuple[str, ...]) -> bool:
    return _is_spelt(words) and words[-1] not in DANGLING


def may_follow(words: tuple[str, ...], limits: Limits) -> bool:
    """Whether the last word, if it is whole, may follow the others: it is not banned, and starts no loop."""
    *before, word = words
    if limits.first_banned([word], before) or is_skin_colour(before, word):
        return False
    if word in before[-1 if word in FUNCTION_WORDS else -MIN_REPEAT_DISTANCE :]:
        return False
    if word not in before:
        return True
    if word == QUOTE or (not FUNCTION_WORDS.issuperset(words[-2:]) and words[-2:] in _runs(before, 2)):
        return False
    return words[-3:] not in _runs(before, 3)


def _is_spelt(words: tuple[str, ...]) -> bool:
    return bool(words) and words[-1][-1:] not in ("", "-")


def _runs(words: Sequence[str], length: int) -> list[tuple[str, ...]]:
    return [tuple(words[at : at + length]) for at in range(len(words) - length + 1)]
