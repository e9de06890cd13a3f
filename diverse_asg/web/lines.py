"""One line of a results file: its bytes, and the little of it that lists and searches need."""

from __future__ import annotations

import codecs
import hashlib
import json
import unicodedata
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, FiniteFloat, PositiveInt

from diverse_asg.io.files import check_version
from diverse_asg.result import VERSION

Entry = dict[str, Any]  # a result as its line has it, with keys that we may not know


class _CaptionOutline(BaseModel):
    text: str
    confidence: FiniteFloat | None = None


class _Outline(BaseModel):
    image: str
    width: PositiveInt
    height: PositiveInt
    captions: list[_CaptionOutline]
    notes: list[str] = []
    path: str | None = None
    reviewed: bool = False
    model_confidence: FiniteFloat | None = None


@dataclass(frozen=True)
class Line:
    raw: bytes
    image: str
    texts: tuple[str, ...]
    confidence: float | None  # of the caption that the model put first
    reviewed: bool

    @classmethod
    def parse(cls, raw: bytes, source: str) -> Line:
        return cls._of(raw, _decode(raw), source)

    @classmethod
    def _of(cls, raw: bytes, entry: Entry, source: str = "result") -> Line:
        outline = _Outline.model_validate(entry)
        check_version(entry.get("version"), VERSION, source)
        confidence = outline.model_confidence
        if confidence is None and outline.captions:
            confidence = outline.captions[0].confidence
        texts = tuple(unicodedata.normalize("NFC", caption.text) for caption in outline.captions)
        return cls(raw, outline.image, texts, confidence, outline.reviewed)

    @property
    def entry(self) -> Entry:
        return _decode(self.raw)

    @property
    def revision(self) -> str:
        return hashlib.sha256(self.raw.strip()).hexdigest()[:16]

    def holding(self, entry: Entry) -> Line:
        """With the byte order mark and the line ending that it had."""
        mark = codecs.BOM_UTF8 * self.raw.startswith(codecs.BOM_UTF8)
        return self._of(mark + json.dumps(entry).encode() + self.raw[len(self.raw.rstrip()) :], entry)


def _decode(raw: bytes) -> Entry:
    return json.loads(raw.decode("utf-8-sig"))
