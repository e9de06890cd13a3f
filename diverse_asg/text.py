"""Captions as lists of words. One tokenizer serves the parser, the decoder and the metrics."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

_TOKEN = re.compile(r"'s\b|\w+(?:-\w+)*|[,.;]")
MAX_LABEL = 60
PAUSES = frozenset(",.;")
QUOTE = '"'  # the word that a decoder says in place of the text that was read in the picture
MAX_QUOTED_WORDS = 6
QUOTATION = re.compile(r'["\u201c]([^"\u201c\u201d]*\w[^"\u201c\u201d]*)["\u201d]')
_STOP = re.compile("[.!?\u2026\u3002\uff01\uff1f\u0964\u061f][\"'\u201c\u201d\u2019\u00bb\u300d)]*$")
_ABBREVIATION = re.compile(r"(?:\w\.)+|(?:mrs?|ms|dr|st|mt|jr|sr|vs|no)\.", re.IGNORECASE)

# Words that promise a noun, and words that no English caption ends on.
DETERMINERS = frozenset("a an the his their its my your our another every each several 's".split())
DANGLING = DETERMINERS | frozenset(
    """and or but as while that which who whose where when of with to from for at into onto by in near toward towards
    between among beside against during under over on through across along atop behind next is are was were be been
    being has have having he she they some very there s""".split()
)
FUNCTION_WORDS = DANGLING | frozenset("it her him them up down out off around this one two other".split())
_TAKES_AN = re.compile(
    r"""(?!once\b|one\b|ones|eu|ewe|ouija)[aeio]
    | u(?!ni(?![mn]|d[el])|nanim|[bkrstv][aeiou]|[ks]\b|kr|sb|sda|fo|v\b|-|$)  # not where it sounds like "you"
    | hour|hones|hono|heir | 8 | (?:11|18)(?!\d)  # a silent h, and numbers
    | [fhlmnrsx](?:-|\d|$) | (?:suv|rv|lcd|mp3|mri|hd|fm|nba|nfl|xbox)s?\b  # letters that are spelt out""",
    re.VERBOSE,
)
MATERIALS = frozenset("metal wood brick stone glass plastic leather steel concrete cement wire dirt".split())
COLOURS = frozenset(
    """red orange yellow green blue purple pink brown black white gray grey tan beige silver gold golden violet
    turquoise teal cyan magenta maroon navy crimson scarlet lavender lilac indigo aqua amber ivory khaki burgundy mauve
    blond blonde brunette redhead redheaded reddish yellowish greenish bluish purplish pinkish brownish blackish whitish
    grayish
    greyish colorful colourful colored coloured multicolored multicoloured monochrome sepia""".split()
)
NUMBERS = frozenset("two three four five six seven eight nine ten".split())
IRREGULAR_PLURALS = {"men": "man", "women": "woman", "children": "child", "people": "person", "mice": "mouse"}
IRREGULAR_PLURALS |= {"knives": "knife", "calves": "calf", "geese": "goose", "oxen": "ox", "feet": "foot"}
IRREGULAR_PLURALS |= {"leaves": "leaf", "shelves": "shelf", "wolves": "wolf", "loaves": "loaf", "teeth": "tooth"}
IRREGULAR_PLURALS |= {"buses": "bus", "cookies": "cookie", "tomatoes": "tomato", "potatoes": "potato"}
IRREGULAR_PLURALS |= {"scarves": "scarf", "lives": "life", "oases": "oasis", "dingoes": "dingo", "fezzes": "fez"}
IRREGULAR_PLURALS |= {"chilies": "chili", "mangoes": "mango", "volcanoes": "volcano"}
# A compound inflects as its last part: "snowmen", "bookshelves".
_COMPOUND = re.compile(
    r"(?!(?:hu|cai|otto|dober|talis|sha|ger|ro|ra|a|o|speci|abdo|sta|walk)m[ae]n$)"
    r"(.+?)(m[ae]n|kni(?:fe|ves)|(?:shel|loa|scar|wol)(?:f|ves)|mouse|mice|child(?:ren)?)"
)
_SINGULAR_IN_S = frozenset("lens canvas atlas gas iris thermos rhinoceros mantis ibis trellis cactus octopus".split())
_SINGULAR_IN_S |= {"chrysalis", "oasis"}
IRREGULAR_PLURALS |= {f"{word}es": word for word in sorted(_SINGULAR_IN_S - {"oasis"})}
_PLURALS = {one: many for many, one in IRREGULAR_PLURALS.items()}
# These take no "a".
MASS_NOUNS = frozenset(
    """water grass hay snow sand corn food meat rice spinach furniture equipment luggage clothing footwear jewelry
    cookware silverware trash garbage""".split()
)
_UNCHANGING = MASS_NOUNS | frozenset(
    """sheep fish deer bison moose broccoli lettuce cauliflower celery pasta bread fruit graffiti aircraft spacecraft
    salmon trout cattle waterfowl series species""".split()
)
_PLURAL = re.compile(r"(?<=ss|sh|ch)es$|(?<=x)es$|(?<=\w\w[^su'])s$|(?<=^tv)s$")


def tokenize_with_pauses(text: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).replace("\u2019", "'").lower())


def tokenize(text: str) -> list[str]:
    """Lower-case words without punctuation; like the PTB tokenizer, it keeps hyphens and splits off `'s`."""
    return [token for token in tokenize_with_pauses(text) if token not in PAUSES]


def ends_sentence(text: str) -> bool:
    return bool(_STOP.search(text[-8:]))


def split_sentences(text: str) -> list[str]:
    """A full stop ends none within quotes, in an abbreviation or an initial, or before a small letter."""
    sentences, is_quoted = [list[str]()], False
    for word, after in pairwise([*text.split(), ""]):
        sentences[-1].append(word)
        is_quoted ^= sum(map(word.count, '"\u201c\u201d\u201e')) % 2 == 1
        if ends_sentence(word) and not (is_quoted or _ABBREVIATION.fullmatch(word) or after[:1].islower()):
            sentences.append([])
    return [" ".join(words) for words in sentences if words]


def clean_label(label: str) -> str:
    """With single spaces. A caption shows a label as it was typed."""
    cleaned = " ".join(unicodedata.normalize("NFC", label).split())
    if not (tokenize(cleaned) and cleaned.isprintable() and len(cleaned) <= MAX_LABEL):
        raise ValueError(f"a label must hold a word, and at most {MAX_LABEL} printable characters")
    return cleaned


def clean_quotation(text: str) -> str | None:
    """What was read in a picture, fit to stand between quotes; None if it is not a few whole words."""
    words = re.sub('["\u201c\u201d]', " ", text).strip().removesuffix(".").split()
    cleaned = " ".join(words)
    is_whole = cleaned.isprintable() and "\ufffd" not in cleaned and sum(map(str.isalpha, cleaned)) > 1
    return cleaned if is_whole and len(words) <= MAX_QUOTED_WORDS else None


def singular(word: str) -> str:
    """By spelling alone, which is enough to tell that two words are forms of one."""
    if word in IRREGULAR_PLURALS:
        return IRREGULAR_PLURALS[word]
    if compound := _COMPOUND.fullmatch(word):
        return compound[1] + singular(compound[2])
    if word in _SINGULAR_IN_S or word in _UNCHANGING:
        return word
    return word[:-3] + "y" if word.endswith("ies") and len(word) > 4 else _PLURAL.sub("", word)


def plural(name: str) -> str:
    """A name that is a plural already, such as "scissors", stays as it is.

    The tests compare it with `lemminflect`, which takes seconds to import where spaCy is installed.
    """
    *first, last = name.split()
    if compound := _COMPOUND.fullmatch(last):
        last = compound[1] + plural(compound[2])
    elif singular(last) == last and last not in _UNCHANGING:
        regular = re.sub(r"(?<=[^aeiou])y$", "ie", last) + ("es" if re.search("(s|x|ch|sh)$", last) else "s")
        last = _PLURALS.get(last, regular)
    return " ".join([*first, last])


def agree_articles(words: Sequence[str]) -> tuple[str, ...]:
    """A decoder says its article before it knows the next word, which gives "a animal" and "an dog" alike."""
    return tuple(
        ("an" if _TAKES_AN.match(after) else "a") if word in ("a", "an") else word
        for word, after in pairwise([*words, ""])
    )


def detokenize(words: Sequence[str]) -> str:
    return " ".join(words).replace(" 's", "'s")
