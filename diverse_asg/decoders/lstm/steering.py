"""The `Limits` of a batch of graphs as tensors, and what they do to each step of a search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from diverse_asg.decoders.lexicon import PAD, START
from diverse_asg.decoders.lstm.rules import BANNED, Rules
from diverse_asg.decoders.protocol import Limits


class Steering(NamedTuple):
    """Every tensor is (graphs, ...)."""

    bans: Tensor  # (graphs, 1, words), to add to the scores
    pairs: Tensor  # (graphs, pairs, 2): banned, padded with `PAD`
    slots: Tensor  # (graphs, slots, 2): a node and the word that must be said for it, padded with `START`
    opening: Tensor  # (graphs, words): those that must come first, padded with `PAD`

    @classmethod
    def of(cls, limits: Sequence[Limits], stand_ins: Sequence[Sequence[int]], rules: Rules) -> Steering:
        ids, bans = rules.lexicon.word_ids, torch.zeros(len(limits), 1, len(rules.lexicon.words))
        pairs, slots = [], []
        for row, own, words in zip(bans, limits, stand_ins, strict=True):
            row[0, rules.ids_with(own.banned)] = BANNED
            row[0, list(words)] = 0
            pairs.append([(ids[a], ids[b]) for a, b in sorted(own.banned_pairs) if a in ids and b in ids])
            slots.append([(1 + slot.object, word) for slot, word in zip(own.slots, words, strict=True)])
        openings = [[ids.get(word, rules.noun_ids[0]) for word in own.opening] for own in limits]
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
            own = any_noun.where(reached, scores.gather(-1, words) + BANNED * (words != START) * ~owed)
            scores = (scores + BANNED * (reached.any(-1, keepdim=True) & nouns)).scatter(-1, words, own)
            is_owing = owed.any(-1)
        else:
            is_owing = torch.zeros(beams, dtype=torch.bool, device=scores.device)
        first, second = (column[:, None].expand(*beams, -1) for column in self.pairs.unbind(-1))
        steered = (scores + self.bans).scatter_add_(-1, second, BANNED * (first == history[..., -1:]))
        if (position := history.shape[-1] - 1) < self.opening.shape[1]:
            word = self.opening[:, position, None, None].expand(*beams, 1)
            steered = (scores + BANNED).scatter(-1, word, scores.gather(-1, word)).where(word != PAD, steered)
        return steered, is_owing


def choose_stand_ins(limits: Limits, rules: Rules) -> list[int]:
    """A different noun of the vocabulary for each slot."""
    ids, chosen = rules.lexicon.word_ids, list[int]()
    for slot in limits.slots:
        wanted = [ids[words[-1]] for words in slot.stand_ins if words[-1] in ids and words[-1] in rules.lexicon.heads]
        spare = [ids[word] for word in ("object", "item", "thing") if word in rules.lexicon.heads]
        chosen.append(next(at for at in (*wanted, *spare, *rules.noun_ids) if at not in chosen))
    return chosen


def _padded(rows: list[list[tuple[int, int]]], padding: tuple[int, int]) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [padding] * (width - len(row)) for row in rows], dtype=torch.long).view(
        len(rows), width, 2
    )
