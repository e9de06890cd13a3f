"""What a search may say next: no loops, no unknown word, no stop in mid-phrase."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from math import comb

import torch
from torch import Tensor

from diverse_asg.decoders.lexicon import END, SPECIALS, Lexicon
from diverse_asg.decoders.people import AGES, PEOPLE, SKIN_COLOURS
from diverse_asg.decoders.protocol import MIN_REPEAT_DISTANCE
from diverse_asg.text import COLOURS, DANGLING, DETERMINERS, FUNCTION_WORDS

BANNED = -1e4  # finite, so that sums and differences stay numbers
REPEAT_PENALTY = -1.0  # for a content word said before: "a black dog and a white dog" must stay possible


class Rules:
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
