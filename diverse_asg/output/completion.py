"""From what a file holds of a result to a whole `Entry`: where its photo is, and stand-ins for what is lacking."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io.places import place_of
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.output.edits import is_retyped
from diverse_asg.output.reading import Content
from diverse_asg.output.records import Entry
from diverse_asg.photo import load_photo
from diverse_asg.result import VERSION, Diversity, Result
from diverse_asg.text import tokenize

_UNMEASURED = Diversity(0, 0, None, None)


def find_photo(content: Content, folder: Path) -> str:
    """Where the photo is or, if it is nowhere, where it should be. `folder` is that of the results."""
    image, path = content["image"], content.get("path")
    places = (os.path.join(folder, str(path)), image) if path else (image, os.path.join(folder, image))
    if any("\0" in place for place in places):
        raise InputError(f"{image}: is no file's name")
    return place_of(next(filter(os.path.isfile, places), places[0]))


def complete(content: Content, place: str, count: int | None, in_full: bool) -> Entry:
    """With the first `count` captions. Only `in_full` is a missing size or diversity measured."""
    kept = [caption for caption in content["captions"] if caption["text"].strip()][:count]
    size = {"width": content.get("width") or 0, "height": content.get("height") or 0}
    if in_full and not all(size.values()):
        photo = load_photo(place)
        size = {"width": photo.width, "height": photo.height}
    try:
        captions = [_complete_caption(caption, size) for caption in kept]
    except (KeyError, TypeError):
        raise InputError(f"{content['image']}: every entry of an `alignment` needs a `word`") from None
    diversity = content.get("diversity")
    if not diversity or len(kept) < len(content["captions"]) or any(caption.get("edited") for caption in captions):
        texts = [tokenize(caption["text"]) for caption in captions]
        diversity = measure_diversity(texts, _frequencies()) if in_full else _UNMEASURED
    whole = content | size | {"version": VERSION, "captions": captions, "diversity": diversity}
    result = Result.from_dict(whole | {"notes": content.get("notes") or ()}, content["image"])
    written = result.to_dict()
    written["captions"] = [new | _unknown(old, new) for old, new in zip(kept, written["captions"], strict=True)]
    settings = content["settings"] if isinstance(content.get("settings"), dict) else {}
    return Entry(result, settings, place, written | _unknown(content, {*written, "path", "settings"}))


def _complete_caption(caption: Content, size: dict[str, Any]) -> Content:
    picture = {"objects": [{"id": "picture", "box": [0, 0, size["width"] or 1, size["height"] or 1]}]}
    caption = {"score": 0.0, "graph": picture} | {key: value for key, value in caption.items() if value is not None}
    return caption | {"alignment": (), "edited": True} if caption.get("alignment") and is_retyped(caption) else caption


def _unknown(content: Content, known: Content | set[str]) -> Content:
    return {key: value for key, value in content.items() if key not in known}


@cache
def _frequencies() -> Frequencies:
    return Frequencies.load(SHIPPED_MODEL)
