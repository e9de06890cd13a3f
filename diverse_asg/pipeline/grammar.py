"""Counts the errors of grammar in a caption, whichever decoder wrote it."""

from __future__ import annotations

import re

from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import COLOURS, FUNCTION_WORDS, MASS_NOUNS, QUOTE, singular

SYNONYMS = (
    "television tv|sofa couch|bicycle bike|airplane plane aeroplane aircraft jet jetliner airliner|"
    "phone cellphone telephone smartphone|refrigerator fridge|ocean sea|street road|child kid|motorcycle motorbike|"
    "donut doughnut|photo photograph picture image|racket racquet|car automobile|bathtub tub|woman lady|man guy|"
    "store shop|forest wood|rock stone|gray grey|large big huge|small little tiny|stove range|carpet rug"
)
SAME_AS = {word: group.split()[0] for group in SYNONYMS.split("|") for word in group.split()}
CONTRASTS = frozenset(("another", "other"))
ALWAYS_PLURAL = "shorts pants jeans trunks overalls glasses sunglasses goggles clothes".split()
SINGLED_PLURAL = re.compile(rf"\ban? (?:_ ){{0,3}}(?:{'|'.join(ALWAYS_PLURAL)})")
LONE_ARTICLE = re.compile(r"\ban? (?:and|is|are)\b")
ADJECTIVES = COLOURS - {"orange"} | {"dark", "pale", "large", "small", "dry", "dried", "wooden"}
AFTER_A_PHRASE = FUNCTION_WORDS - {"'s"}
BODY_PARTS = "hair|head|face|eye|nose|mouth|tongue|arm|hand|leg|foot|feet|paw|tail"
REPORTS_TEXT = re.compile(r"\b(?:says?|saying|that reads|titled|the words?)\b")
UNFINISHED = re.compile(rf"\bwith (?:his|her|its|their) (?:{BODY_PARTS})s?$")


def grammar_errors(words: Words, pattern: str = "") -> int:
    """A thing said twice, "a blue shorts", "a man with his arms", text without quotes, and a decoder's `pattern`."""
    text = " ".join(words)
    shape = " ".join(word if word in FUNCTION_WORDS or word in ALWAYS_PLURAL else "_" for word in words)
    habitual = len(re.findall(pattern, text)) if pattern else 0
    articles = len(SINGLED_PLURAL.findall(shape)) + stray_articles(words) + len(LONE_ARTICLE.findall(text))
    unquoted = QUOTE not in words and bool(REPORTS_TEXT.search(text))  # and so not what was read
    return repeats(words) + unquoted + articles + bool(UNFINISHED.search(text)) + habitual


def stray_articles(words: Words) -> int:
    """As in "a wardrobes" and "a blue water". After any other word, the noun could be a verb or its object."""
    plain = [word for word in words if word not in ADJECTIVES]
    return sum(
        article in ("a", "an")
        and after in AFTER_A_PHRASE
        and (noun in MASS_NOUNS or (singular(noun) != noun and noun not in ALWAYS_PLURAL))
        for article, noun, after in zip(plain, plain[1:], [*plain[2:], "and"], strict=False)
    )


def repeats(words: Words) -> int:
    """Words that say again what an earlier one said. A noun may return if the caption tells its two things apart."""
    stems = [SAME_AS.get(singular(word), singular(word)) for word in words]
    stems = [stem[:-1] if stem.endswith("y") and stem[:-1] in stems else stem for stem in stems]  # "grass", "grassy"
    modifiers: dict[str, list[str | None]] = {}
    count = 0
    for at, (word, stem) in enumerate(zip(words, stems, strict=True)):
        if word not in FUNCTION_WORDS:
            modifier = stems[at - 1] if at and words[at - 1] not in FUNCTION_WORDS else None
            earlier = modifiers.setdefault(stem, [])
            told_apart = modifier is not None and None not in earlier and modifier not in (*earlier, stem)
            count += bool(earlier) and not told_apart and CONTRASTS.isdisjoint(words[max(at - 2, 0) : at])
            earlier.append(modifier)
    return count
