"""Whether it is clear that a person is a man, a woman, a boy or a girl."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from diverse_asg.vision.boxes import Array
from diverse_asg.vision.names import Names

PERSON = "person"
NOUNS = ("man", "woman", "boy", "girl")
# In the log of the detector's scores. Beyond these, val's references seldom disagree.
CLEAR_GENDER, CLEAR_AGE = 0.6, 0.5
MIN_PERSON_SCORE = 0.09  # a score. Below it they often disagree: the person is tiny, hidden, or no person.


@dataclass(frozen=True)
class Person:
    """A person's gender and age. Either is None where it is not clear."""

    gender: Literal["male", "female"] | None = None
    is_child: bool | None = None

    @property
    def noun(self) -> str:
        if self.gender is None or self.is_child is None:
            return "child" if self.is_child else PERSON
        return NOUNS[2 * self.is_child + (self.gender == "female")]


def judge_person(names: Names, scores: Array, logits: Array) -> Person:
    """From the detector's score and SigLIP's logit of each name, for one box."""
    if not all(noun in names.ids for noun in NOUNS):
        return Person()
    ids = [names.ids[noun] for noun in NOUNS]
    if scores[ids].max() < MIN_PERSON_SCORE:
        return Person()
    (male, young), (second_opinion, _) = _margins(np.log(scores[ids] + 1e-6)), _margins(logits[ids])
    is_clear = abs(male) >= CLEAR_GENDER and male * second_opinion >= 0
    return Person(
        ("male" if male > 0 else "female") if is_clear else None, young > 0 if abs(young) >= CLEAR_AGE else None
    )


def _margins(evidence: Array) -> tuple[float, float]:
    """Of male over female, and of child over adult."""
    man, woman, boy, girl = evidence.tolist()
    return max(man, boy) - max(woman, girl), max(boy, girl) - max(man, woman)
