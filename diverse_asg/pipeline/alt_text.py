"""`--alt-text`: a caption as one short sentence for a screen reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from diverse_asg.options import ALT_TEXT_LENGTH
from diverse_asg.result import Caption, Word
from diverse_asg.text import DETERMINERS, ends_sentence

# A screen reader has already said that this is an image.
_REDUNDANT_OPENING = re.compile(r"(?:(?:an?|the) )?(?:picture|image|photo|photograph|graphic) (?:of|shows|showing)\b")


def suits_alt_text(text: str, prefix: str) -> bool:
    is_short = len(f"{prefix.strip()} {_with_stop(text)}".strip()) <= ALT_TEXT_LENGTH
    return is_short and not _REDUNDANT_OPENING.match(text.lower())


def as_sentence(caption: Caption) -> list[Word]:
    """Its words with a capital and a full stop. A label stays as it was typed, unless it opens with "my" or such."""
    words, labels = list(caption.alignment), [entry.label for entry in caption.graph.objects if entry.label]
    if not _opens_with_name(caption.text, labels):
        words[0] = replace(words[0], word=words[0].word[0].upper() + words[0].word[1:])
    return [*words[:-1], replace(words[-1], word=_with_stop(words[-1].word))]


def _with_stop(text: str) -> str:
    return text if ends_sentence(text) else f"{text}."


def _opens_with_name(text: str, labels: Sequence[str]) -> bool:
    return any(text.startswith(label) and label.split()[0] not in DETERMINERS for label in labels)
