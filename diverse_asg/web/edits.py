"""What a person's changes do to a result. Keys that a change does not concern stay as they are."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.metrics.diversity import BEST, div_n
from diverse_asg.output.entries import Entry, retyped, texts_of, whole_picture, with_captions, with_checksums
from diverse_asg.result import Caption
from diverse_asg.text import tokenize
from diverse_asg.web.history import Replaced
from diverse_asg.web.review import Line
from diverse_asg.web.service import Body

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class CaptionEdit(Body):
    """One caption of a photo's new list: an old one, typed words or a whole caption; or an old one changed to those."""

    was: int | None = Field(default=None, ge=0)  # its position in the old list
    text: str | None = None
    caption: Caption | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.text is not None and self.caption:
            raise ValueError("give text or caption, not both")
        words = self.caption.text if self.caption else self.text
        if (words is None and self.was is None) or (words is not None and not one_line(words)):
            raise ValueError("a caption needs words")
        return self


class TextSearch(Body):
    find: str
    whole_words: bool = True
    match_case: bool = False

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        if not self.find:
            raise InputError("find: give the text to look for")
        text = unicodedata.normalize("NFC", self.find)
        before, after = (self.whole_words and bool(re.match(r"\w", end)) for end in (text[0], text[-1]))
        return re.compile(r"\b" * before + re.escape(text) + r"\b" * after, 0 if self.match_case else re.IGNORECASE)

    def matches(self, lines: dict[str, Line]) -> dict[str, int]:
        """The number of captions that match, for each photo that has any."""
        search = self.pattern.search
        return {n: count for n, line in lines.items() if (count := sum(bool(search(text)) for text in line.texts))}


class Replacement(TextSearch):
    replace: str

    def applied(self, line: Line) -> Entry | None:
        """None if no caption changes. One that is left without words is dropped."""
        pattern, edits = self.pattern, []
        for position, text in enumerate(line.texts):
            if (new := pattern.sub(lambda _: self.replace, text)) == text:
                edits.append(CaptionEdit(was=position))
            elif one_line(new):
                edits.append(CaptionEdit(was=position, text=new))
        changes = len(edits) < len(line.texts) or any(edit.text for edit in edits)
        return rearranged(line.entry, line.confidence, edits) if changes else None


def one_line(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", text).split())


def typed(text: str, entry: Entry) -> Caption:
    return Caption(text, 0.0, Graph.from_dict(whole_picture(entry)), edited=True)


def rearranged(entry: Entry, confidence: float | None, edits: Sequence[CaptionEdit]) -> Entry:
    return _recaptioned(entry, confidence, [_filled(edit, entry) for edit in edits])


def reverted(now: Line, before: Line, step: Replaced) -> tuple[Entry, bool]:
    """Takes a step back on a line that has changed since, and says whether that is all of the step.

    New words are taken back caption by caption. Any other step needs the captions as it left them.
    """
    entry, old = now.entry, before.entry
    if step.texts is None:
        return entry, now.texts == before.texts
    captions = dict(zip(_numbered(now.texts), entry["captions"], strict=True))
    was, became = _numbered(before.texts), _numbered(step.texts)
    changed = [at for at, (text, new) in enumerate(zip(before.texts, step.texts, strict=False)) if text != new]
    if len(was) == len(became) and not any(before.texts[at] in step.texts for at in changed):
        restored = {became[at]: old["captions"][at] for at in changed if became[at] in captions}
        is_whole = len(restored) == len(changed)
        if restored:
            entry = _recaptioned(entry, now.confidence, list((captions | restored).values()))
    elif is_whole := list(captions) == became:
        restored_list = [captions.get(key, caption) for key, caption in zip(was, old["captions"], strict=True)]
        entry = _recaptioned(entry, now.confidence, restored_list)
    if now.texts != before.texts and texts_of(entry) == texts_of(old):  # what the model said of them holds again
        entry |= {key: old[key] for key in ("diversity", "notes") if key in old}
    if is_whole and step.reviewed != before.reviewed:
        entry["reviewed"] = before.reviewed
    return entry, is_whole


def _numbered(texts: Sequence[str]) -> list[tuple[str, int]]:
    """Tells captions of the same words apart."""
    counts, numbered = Counter[str](), []
    for text in texts:
        numbered.append((text, counts[text]))
        counts[text] += 1
    return numbered


def _recaptioned(entry: Entry, confidence: float | None, captions: list[dict[str, Any]]) -> Entry:
    old = entry["captions"]
    entry = with_checksums(with_captions(entry, captions), from_model=False)
    if entry["captions"] != old and confidence is not None:
        entry["model_confidence"] = confidence  # keeps the photo's place in the order of the review
    before, after = (sorted(caption["text"] for caption in listed[:BEST]) for listed in (old, entry["captions"]))
    if before != after and isinstance(entry.get("diversity"), dict):
        entry["diversity"] |= _diversity(after)
    return entry


def _filled(edit: CaptionEdit, entry: Entry) -> dict[str, Any]:
    if edit.was is not None and edit.was >= len(entry["captions"]):
        raise InputError(f"was is {edit.was}, but the photo has {len(entry['captions'])} captions, counted from 0")
    old = {} if edit.was is None else entry["captions"][edit.was]
    if edit.caption:
        return (retyped(old, "") if old else {}) | edit.caption.to_dict()
    if edit.text is None or (text := one_line(edit.text)) == old.get("text"):
        return old
    return retyped(old, text) if old else typed(text, entry).to_dict()


def _diversity(texts: Sequence[str]) -> dict[str, float | None]:
    """Self-CIDEr needs the model's word counts, and mBLEU-4 is too slow for a change across a whole set."""
    words = [tokenize(text) for text in texts]
    return {"div1": round(div_n(words, 1), 4), "div2": round(div_n(words, 2), 4), "self_cider": None, "mbleu4": None}
