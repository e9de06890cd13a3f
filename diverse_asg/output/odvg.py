"""The `odvg` format, which Open-GroundingDino and MMDetection train on: a caption a line, with its phrases' boxes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from diverse_asg.imaging.header import open_picture, orientation
from diverse_asg.io.console import listed, note
from diverse_asg.output.entries import Entry
from diverse_asg.text import FUNCTION_WORDS

WHOLE_PICTURE = "scene"  # the id of the object that stands for it, whose box locates nothing
LINKS = ("and", "of", ",")  # between the attributes of one phrase
_WORD = re.compile(r"\w(?:.*\w)?")  # without the punctuation around it


def lines(entries: Iterable[Entry]) -> Iterator[str]:
    """Open-GroundingDino fails on a line without regions."""
    for entry in entries:
        photo = {"filename": entry["path"], "height": entry["height"], "width": entry["width"]}
        for grounding in groundings(entry):
            yield json.dumps(photo | {"grounding": grounding}) + "\n"


def groundings(entry: Entry) -> Iterator[dict[str, Any]]:
    """A region has one box, since only MMDetection takes a list. It drops a box of under a pixel, and so do we."""
    for caption in entry["captions"]:
        text, objects = caption["text"].strip(), {found["id"]: found for found in caption["graph"]["objects"]}
        regions = [
            {"bbox": box, "phrase": text[start:end], "tokens_positive": [[start, end]]}
            for key, start, end in _phrases(text, caption["alignment"])
            if key in objects and key != WHOLE_PICTURE
            for box in _boxes(objects[key])
            if min(box[2] - box[0], box[3] - box[1]) >= 1
        ]
        if regions:
            yield {"caption": text, "regions": regions}


def _boxes(found: dict[str, Any]) -> list[list[float]]:
    """A valid graph may spell its numbers as text."""
    return [list(map(float, box)) for box in found.get("parts") or [found["box"]]]


def _phrases(text: str, alignment: list[dict[str, Any]]) -> list[tuple[str, int, int]]:
    """Each object's id, with the characters from its first attribute to the end of the noun that follows."""
    phrases, position = list[tuple[str, int, int]](), 0
    owner, start, has_noun = "", 0, False  # of the phrase that may go on
    for word in alignment:
        if (at := text.find(word["word"].strip(), position)) < 0:
            return []
        position = at + len(word["word"].strip())
        letters = _WORD.search(text, at, position)
        names_object = word["role"] in ("object", "attribute") and word["objects"]
        if not (letters and names_object) or letters[0].lower() in FUNCTION_WORDS:
            owner = owner if not has_noun and word["word"] in LINKS else ""
            continue
        is_noun = word["role"] == "object"
        if word["objects"][0] != owner or (has_noun and not is_noun):
            owner, start, has_noun = word["objects"][0], letters.start(), False
        if is_noun:
            phrases[len(phrases) - has_noun :], has_noun = [(owner, start, letters.end())], True
            owner = owner if letters.end() == position else ""  # a comma or a full stop ends it
    return phrases


def note_turned(file: Path, names: list[str]) -> None:
    if turned := [name for name in names if _is_turned(file.parent / name)]:
        cause = "Open-GroundingDino ignores an EXIF rotation, and the boxes are those of the upright picture"
        note(f"note: {cause}; save these upright: {listed(turned)}")


def _is_turned(photo: Path) -> bool:
    with suppress(Exception), photo.open("rb") as file:  # Pillow raises many kinds
        return orientation(open_picture(file)) is not None
    return False
