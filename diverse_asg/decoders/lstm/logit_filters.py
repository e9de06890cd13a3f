"""What a search may say next: the rules for every caption, and each request's `Limits`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from math import comb
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from diverse_asg.decoders.lexicon import END, PAD, SPECIALS, START, Lexicon
from diverse_asg.decoders.people import AGES, PEOPLE, SKIN_COLOURS
from diverse_asg.decoders.protocol import MIN_REPEAT_DISTANCE, Limits
from diverse_asg.text import COLOURS, DANGLING, DETERMINERS, FUNCTION_WORDS

BANNED = -1e4  # finite, so that sums and differences stay numbers
REPEAT_PENALTY = -1.0  # for a content word said before: "a black dog and a white dog" must stay possible


class WordFilter:
    """No loops, no unknown word, no stop in mid-phrase."""

    def __init__(self, lexicon: Lexicon, device: torch.device) -> None:
        def among(words: frozenset[str]) -> Tensor:
            return torch.tensor([word in words for word in lexicon.words], device=device)

        special = among(frozenset(SPECIALS))
        self.content, self.dangling = ~(among(FUNCTION_WORDS) | special), among(DANGLING) | special
        self.determiner, self.head = among(DETERMINERS), among(lexicon.heads)
        self.any_word, self.last_word = special * BANNED, ~self.head * BANNED
        self.is_content: list[bool] = self.content.tolist()
        self.skin_colour, self.age, self.people = among(SKIN_COLOURS), among(AGES), among(PEOPLE) * BANNED
        self.lexicon, self.noun = lexicon, among(lexicon.heads - COLOURS)
        self.noun_ids: list[int] = [*self.noun.nonzero()[:, 0].tolist(), *self.content.nonzero()[:, 0].tolist()]
        self.ids_by_part: dict[str, list[int]] = {}
        for at, word in enumerate(lexicon.words):
            for part in {word, *word.split("-")}:
                self.ids_by_part.setdefault(part, []).append(at)

    def ids_with(self, words: Collection[str]) -> list[int]:
        """Of these words, alone or within a hyphenated one."""
        return [at for word in words for at in self.ids_by_part.get(word, ())]

    def penalty(self, words: list[int]) -> float:
        """All that `apply` took off a caption for its repeats."""
        return REPEAT_PENALTY * sum(comb(count, 2) for word, count in Counter(words).items() if self.is_content[word])

    def in_phrase(self, was_in_phrase: Tensor, word: Tensor) -> Tensor:
        """Whether a determiner still waits for its noun after `word`."""
        return (was_in_phrase | self.determiner[word]) & ~self.head[word]

    def apply(self, scores: Tensor, history: Tensor, in_phrase: Tensor, final: bool) -> tuple[Tensor, Tensor]:
        """The scores of going on with each word (changed in place), and of stopping.

        `history` (graphs, beams, words) begins with the start token. The `final` word must be able to end a phrase.
        """
        last = history[..., -1:]
        stop = scores[..., END] + BANNED * (in_phrase | self.dangling[last[..., 0]])
        content = self.content[history]
        banned = torch.zeros_like(content)
        banned[..., -MIN_REPEAT_DISTANCE:] = content[..., -MIN_REPEAT_DISTANCE:]
        banned[..., -1].fill_(True)
        follows_last = history[..., :-1] == last
        banned[..., 1:] |= follows_last & (content[..., 1:] | content[..., -1:])  # a bigram with a content word
        banned[..., 2:] |= follows_last[..., 1:] & (history[..., :-2] == history[..., -2:-1])  # any trigram
        coloured = self.skin_colour[last] | (self.age[last] & self.skin_colour[history[..., -2:][..., :1]])
        scores.addcmul_(coloured.float(), self.people)  # "a black man", "a white young woman"
        scores += self.last_word if final else self.any_word
        return scores.scatter_add_(-1, history, banned * BANNED + content * REPEAT_PENALTY), stop


class LimitsFilter(NamedTuple):
    """The `Limits` of a batch of graphs. Every tensor is (graphs, ...)."""

    bans: Tensor  # (graphs, 1, words), to add to the scores
    pairs: Tensor  # (graphs, pairs, 2): banned, padded with `PAD`
    slots: Tensor  # (graphs, slots, 2): a node and the word that must be said for it, padded with `START`
    opening: Tensor  # (graphs, words): those that must come first, padded with `PAD`

    @classmethod
    def of(cls, limits: Sequence[Limits], stand_ins: Sequence[Sequence[int]], word_filter: WordFilter) -> LimitsFilter:
        ids, bans = word_filter.lexicon.word_ids, torch.zeros(len(limits), 1, len(word_filter.lexicon.words))
        pairs, slots = [], []
        for row, request, words in zip(bans, limits, stand_ins, strict=True):
            row[0, word_filter.ids_with(request.banned)] = BANNED
            row[0, list(words)] = 0
            pairs.append([(ids[a], ids[b]) for a, b in sorted(request.banned_pairs) if a in ids and b in ids])
            slots.append([(1 + slot.object, word) for slot, word in zip(request.slots, words, strict=True)])
        openings = [[ids.get(word, word_filter.noun_ids[0]) for word in request.opening] for request in limits]
        opening = pad_sequence([torch.tensor(words, dtype=torch.long) for words in openings], True, PAD)
        return cls(bans, _padded(pairs, (PAD, PAD)), _padded(slots, (-1, START)), opening)

    def apply(self, scores: Tensor, history: Tensor, attended: Tensor, nouns: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of the next words, and for each beam whether a slot is still to be said."""
        beams = scores.shape[:2]
        if self.slots.shape[1]:
            # Where the decoder would name a labelled object, the chance of all nouns goes to its stand-in.
            nodes, words = (column[:, None].expand(*beams, -1) for column in self.slots.unbind(-1))
            owed = (history[:, :, None] != words[..., None]).all(-1)
            reached = owed & (nodes == attended[..., None])
            any_noun = scores.masked_fill(~nouns, BANNED).logsumexp(-1, keepdim=True)
            redirected = any_noun.where(reached, scores.gather(-1, words) + BANNED * (words != START) * ~owed)
            scores = (scores + BANNED * (reached.any(-1, keepdim=True) & nouns)).scatter(-1, words, redirected)
            is_owing = owed.any(-1)
        else:
            is_owing = torch.zeros(beams, dtype=torch.bool, device=scores.device)
        first, second = (column[:, None].expand(*beams, -1) for column in self.pairs.unbind(-1))
        steered = (scores + self.bans).scatter_add_(-1, second, BANNED * (first == history[..., -1:]))
        if (position := history.shape[-1] - 1) < self.opening.shape[1]:
            word = self.opening[:, position, None, None].expand(*beams, 1)
            steered = (scores + BANNED).scatter(-1, word, scores.gather(-1, word)).where(word != PAD, steered)
        return steered, is_owing


def choose_stand_ins(limits: Limits, word_filter: WordFilter) -> list[int]:
    """A different noun of the vocabulary for each slot."""
    ids, chosen = word_filter.lexicon.word_ids, list[int]()
    for slot in limits.slots:
        wanted = [
            ids[words[-1]] for words in slot.stand_ins if words[-1] in ids and words[-1] in word_filter.lexicon.heads
        ]
        spare = [ids[word] for word in ("object", "item", "thing") if word in word_filter.lexicon.heads]
        chosen.append(next(at for at in (*wanted, *spare, *word_filter.noun_ids) if at not in chosen))
    return chosen


def _padded(rows: list[list[tuple[int, int]]], padding: tuple[int, int]) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [padding] * (width - len(row)) for row in rows], dtype=torch.long).view(
        len(rows), width, 2
    )
