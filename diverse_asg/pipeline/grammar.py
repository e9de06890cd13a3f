"""Counts what a reader would wince at in a caption, whichever decoder wrote it."""

from __future__ import annotations

import re

from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import FUNCTION_WORDS

STEM = 4  # letters that make two words count as one: "grass in a grassy area"
ALWAYS_PLURAL = "shorts pants jeans trunks overalls glasses sunglasses goggles clothes".split()
SINGLED_PLURAL = re.compile(rf"\ban? (?:_ ){{0,3}}(?:{'|'.join(ALWAYS_PLURAL)})")
BODY_PARTS = "hair|head|face|eye|nose|mouth|tongue|arm|hand|leg|foot|feet|paw|tail"
UNFINISHED = re.compile(rf"\bwith (?:his|her|its|their) (?:{BODY_PARTS})s?$")


def slips(words: Words, own: str = "") -> int:
    """A thing said twice, "a blue shorts", "a man with his arms", and matches of a decoder's `own` pattern."""
    text = " ".join(words)
    shape = " ".join(word if word in FUNCTION_WORDS or word in ALWAYS_PLURAL else "_" for word in words)
    habitual = len(re.findall(own, text)) if own else 0
    return repeats(words) + len(SINGLED_PLURAL.findall(shape)) + bool(UNFINISHED.search(text)) + habitual


def repeats(words: Words) -> int:
    stems = [word[:STEM] for word in words if word not in FUNCTION_WORDS]
    return len(stems) - len(set(stems))
