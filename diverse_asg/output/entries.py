"""An entry is one photo's result in its JSON form, with any keys that others have added."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Collection
from dataclasses import asdict
from functools import cache
from typing import Any

from pydantic import BaseModel, FiniteFloat, NonNegativeInt, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import check_version
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.options import SHIPPED_MODEL, Options
from diverse_asg.photo import load_photo
from diverse_asg.result import VERSION, Diversity, Result
from diverse_asg.text import tokenize

Entry = dict[str, Any]
Settings = dict[str, Any]
Placed = tuple[Entry, str]  # with the path of its photo from the working folder
# Among the settings of a result that `--redo` wrote: a flag, and the first run's settings.
REDONE, FIRST_RUN = "redone", "first_run"
DEFAULT_SETTINGS: Settings = json.loads(json.dumps(asdict(Options()))) | {"command": "caption"}  # for a missing key
FILE_KEYS = ("path", "checksum", "thumbnail_jpeg", "txt_file")  # these describe an entry's file, not its captions


class _Caption(BaseModel):
    text: str
    confidence: FiniteFloat | None = None


class _Outline(BaseModel):
    image: str
    captions: list[_Caption]
    width: NonNegativeInt = 0
    height: NonNegativeInt = 0
    notes: list[str] = []
    path: str = ""
    sha256: str = ""
    settings: Settings = {}
    checked_with: Settings = {}
    reviewed: bool = False
    model_confidence: FiniteFloat = 0


_ENTRY_KEYS = {*_Outline.model_fields, *FILE_KEYS, "version", "diversity"}
_CAPTION_KEYS = {*_Caption.model_fields, "score", "graph", "alignment", "edited", "checksum"}


def read_entry(value: Any, source: object) -> Entry:
    """Checks what every reader relies on, and takes the model's ratings off words that a person has changed."""
    try:
        entry: Entry = {"version": VERSION} | _without_nulls(value, _ENTRY_KEYS)
        check_version(entry["version"], VERSION, source)
        if isinstance(entry.get("captions"), list):
            entry["captions"] = [_without_nulls(caption, _CAPTION_KEYS) for caption in entry["captions"]]
        outline = _Outline.model_validate(entry)
        captions = [retyped(c, c["text"]) if _was_retyped(c, entry) else c for c in entry["captions"]]
    except ValidationError as error:
        raise InputError(f"{source} is not one of our results ({explain(error)})") from None
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f"{source} is not one of our results (it needs `image`, and `captions` with `text`; "
            "an `alignment` lists objects with a `word`)"
        ) from None
    typed = {key: getattr(outline, key) for key in ("width", "height", "reviewed") if key in entry}  # pandas: 1.0
    return with_captions(entry | typed | {"version": VERSION}, captions)


def _without_nulls(content: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """pandas fills in null or NaN where only some rows have a key."""
    return {
        key: value
        for key, value in content.items()
        if not (key in keys and (value is None or (isinstance(value, float) and math.isnan(value))))
    }


def _was_retyped(caption: dict[str, Any], entry: Entry) -> bool:
    if "checksum" in caption:
        return bool(caption["checksum"] != checksum(caption["text"]))
    if caption.get("alignment"):
        return not _is_aligned(caption)
    return "confidence" in caption and bool(caption.get("edited") or "checksum" in entry)


def _is_aligned(caption: dict[str, Any]) -> bool:
    spelt = " ".join([word["word"] for word in caption.get("alignment", ())])
    return spelt == caption["text"] or "".join(spelt.split()) == "".join(caption["text"].split())


def retyped(caption: dict[str, Any], text: str) -> dict[str, Any]:
    """With a person's words, and without what the model said of its own."""
    kept = {key: value for key, value in caption.items() if key not in ("confidence", "checksum")}
    if isinstance(graph := kept.get("graph"), dict):
        kept["graph"] = {key: value for key, value in graph.items() if key != "chosen"}
    return kept | {"text": text, "alignment": [], "edited": True}


def with_captions(entry: Entry, captions: list[dict[str, Any]]) -> Entry:
    """A photo's notes are about the model's best caption, so they go when a person's takes its place."""
    is_stale = captions and captions[0].get("edited") and entry.get("notes")
    return entry | {"captions": captions} | ({"notes": []} if is_stale else {})


def with_checksums(entry: Entry, from_model: bool) -> Entry:
    """Makes later edits visible: of rated words that no alignment spells and, if `from_model`, of anything."""
    captions = [
        caption | {"checksum": checksum(caption["text"])}
        if "checksum" in caption or (("confidence" in caption or caption.get("alignment")) and not _is_aligned(caption))
        else caption
        for caption in entry["captions"]
    ]
    entry = entry | {"captions": captions}
    return entry | {"checksum": content_checksum(entry)} if from_model else entry


def redone(entry: Entry, image: str, before: Settings | None) -> Entry:
    """Under the name of the entry that it replaces, whose settings were `before`."""
    settings = entry["settings"] | {REDONE: True}
    if before and REDONE not in first_run(before):
        settings[FIRST_RUN] = first_run(before)
    return with_checksums(entry | {"image": image, "settings": settings}, from_model=True)


def first_run(settings: Settings) -> Settings:
    """The settings as they were before any redo."""
    return settings.get(FIRST_RUN, settings)


def is_from_model(entry: Entry) -> bool:
    """Whether `caption` wrote it, and nothing in it has changed since."""
    return bool(entry.get("checksum") == content_checksum(entry))


def content_checksum(entry: Entry) -> int:
    return checksum({key: value for key, value in entry.items() if key not in FILE_KEYS})


def checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def texts_of(entry: Entry) -> list[str]:
    return [caption["text"] for caption in entry["captions"]]


def whole_picture(entry: Entry) -> dict[str, Any]:
    """The graph of a caption that came without one."""
    return {"objects": [{"id": "scene", "box": [0, 0, entry.get("width") or 1, entry.get("height") or 1]}]}


def completed(entry: Entry, place: str | None, count: int | None = None) -> Entry:
    """With every key of a result, and its first `count` captions. A size or diversity is measured only with `place`."""
    kept = [caption for caption in entry["captions"] if caption["text"].strip()][:count]
    whole = {"width": 0, "height": 0} | entry
    if place and not (whole["width"] and whole["height"]):
        photo = load_photo(place)
        whole |= {"width": photo.width, "height": photo.height}
    whole["captions"] = [{"score": 0.0, "graph": whole_picture(whole)} | caption for caption in kept]
    if not entry.get("diversity") or len(kept) < len(entry["captions"]) or any(c.get("edited") for c in kept):
        words = [tokenize(caption["text"]) for caption in kept]
        whole["diversity"] = measure_diversity(words, _frequencies()) if place else Diversity(0, 0, None, None)
    written = Result.from_dict(whole, entry["image"]).to_dict()
    written["captions"] = [new | _others(old, new) for old, new in zip(kept, written["captions"], strict=True)]
    return with_checksums(written | _others(entry, {*written, "thumbnail_jpeg", "txt_file"}), is_from_model(entry))


def _others(content: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in content.items() if key not in known}


@cache
def _frequencies() -> Frequencies:
    return Frequencies.load(SHIPPED_MODEL)
