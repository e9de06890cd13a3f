"""An entry is one photo's result in its JSON form, with any keys that others have added."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Iterable
from dataclasses import asdict
from functools import cache
from typing import Any

from pydantic import BaseModel, FiniteFloat, NonNegativeInt, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.console import printable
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
REMOVED = "removed"  # among the settings in a hidden store: a checksum of each text that the captions no longer hold
DEFAULT_SETTINGS: Settings = json.loads(json.dumps(asdict(Options()))) | {"command": "caption"}  # for a missing key
FILE_KEYS = ("path", "checksum", "thumbnail_jpeg", "txt_file")  # these describe an entry's file, not its captions
READ_FROM, WRITTEN_BACK = "read_from", "written_back"  # see write_back.py


class _Caption(BaseModel):
    text: str
    score: float = 0
    confidence: FiniteFloat | None = None
    typed_note: str = ""  # in the `notes` column of a sheet
    columns: dict[str, Any] | None = None  # where the rows of one photo differ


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
    columns: dict[str, Any] | None = None  # the further ones of a sheet or a metadata file
    read_from: dict[str, int] | None = None
    written_back: tuple[int, int] | None = None
    txt_file: tuple[str, int | None] | None = None


_ENTRY_KEYS = {*_Outline.model_fields, *FILE_KEYS, "version", "diversity"}
_CAPTION_KEYS = {*_Caption.model_fields, "graph", "alignment", "edited", "checksum"}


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
    nulls = [key for key, value in content.items() if (value is None or value != value) and key in keys]
    return without(content, nulls) if nulls else content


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
    return entry | {"captions": captions} | ({"notes": typed_notes(captions)} if is_stale else {})


def typed_notes(captions: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(caption["typed_note"] for caption in captions if "typed_note" in caption))


def model_notes(entry: Entry) -> str:
    """As one cell."""
    typed = typed_notes(entry["captions"])
    return "; ".join(text for text in entry.get("notes", ()) if text not in typed)


def merged(imported: Entry, stored: Entry) -> Entry:
    """The stored entry with the file's captions. Those that the store does not know are a person's."""
    known = {form: caption for caption in stored["captions"] for form in _spellings(caption["text"])}
    captions = [known.get(one_line(c["text"])) or retyped(c, c["text"]) for c in imported["captions"]]
    return stored if captions == stored["captions"] else with_captions(stored | {"diversity": None}, captions)


def _spellings(text: str) -> Iterable[str]:
    """A .txt file has a space for a line break, and a CSV file spells it out."""
    return map(one_line, (text, printable(text)))


def one_line(text: str) -> str:
    return " ".join(text.split())


def without_removed_words(entry: Entry) -> Entry:
    """For a hidden store, where a name that was taken out of the captions must not live on as a label or an option."""
    said, changes = " ".join(texts_of(entry)).casefold(), Entry()
    if (captions := list(map(_without_removed_labels, entry["captions"]))) != entry["captions"]:
        changes["captions"] = captions
    if (settings := entry.get("settings")) and (cleared := _without_removed_options(settings, said)) != settings:
        changes["settings"] = cleared
    return updated(entry, changes) if changes else entry


def _without_removed_labels(caption: dict[str, Any]) -> dict[str, Any]:
    if not (caption.get("edited") and "graph" in caption):
        return caption
    said, graph = caption["text"].casefold(), caption["graph"]
    objects = [o if (o.get("label") or "").casefold() in said else without(o, ["label"]) for o in graph["objects"]]
    return caption | {"graph": without(graph, ["options"]) | {"objects": objects}}


def _without_removed_options(settings: Settings, said: str) -> Settings:
    if FIRST_RUN in settings:
        settings = settings | {FIRST_RUN: _without_removed_options(settings[FIRST_RUN], said)}
    for key in ("subject", "prefix"):
        if str(settings.get(key) or "").strip().casefold() not in said:
            removed = settings.get(REMOVED, {}) | {key: checksum(settings[key])}
            settings = settings | {key: DEFAULT_SETTINGS[key], REMOVED: removed}
    return settings


def without_picture(entry: Entry) -> Entry:
    """Without all that holds only for the very picture that was captioned."""
    captions = [without(caption, ("graph", "alignment", "confidence", "checksum")) for caption in entry["captions"]]
    kept = without(entry, ("width", "height", "sha256", "model_confidence", "checksum"))
    return kept | {"captions": captions, "notes": typed_notes(captions)}


def updated(entry: Entry, changes: Entry) -> Entry:
    """With changes of ours, which must not pass for a person's."""
    new = entry | changes
    return new | {"checksum": content_checksum(new)} if is_from_model(entry) else new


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
    return "checksum" in entry and entry["checksum"] == content_checksum(entry)


def content_checksum(entry: Entry) -> int:
    return checksum(without(entry, (*FILE_KEYS, READ_FROM, WRITTEN_BACK)))


def checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True, check_circular=False).encode())


def texts_of(entry: Entry) -> list[str]:
    return [caption["text"] for caption in entry["captions"]]


def whole_picture(entry: Entry) -> dict[str, Any]:
    """The graph of a caption that came without one."""
    return {"objects": [{"id": "scene", "box": [0, 0, entry.get("width") or 1, entry.get("height") or 1]}]}


def completed(entry: Entry, place: str | None, count: int | None = None) -> Entry:
    """With every key of a result, and its first `count` captions. A size or diversity is measured only with `place`."""
    kept = [caption for caption in entry["captions"] if caption["text"].strip()][:count]
    entry = without(entry, ("thumbnail_jpeg", "txt_file"))
    if len(kept) == len(entry["captions"]) and _is_complete(entry):
        return entry
    whole = {"width": 0, "height": 0} | entry
    if place and not (whole["width"] and whole["height"]):
        photo = load_photo(place)
        whole |= {"width": photo.width, "height": photo.height}
    whole["captions"] = [{"score": 0.0, "graph": whole_picture(whole)} | caption for caption in kept]
    if not entry.get("diversity") or len(kept) < len(entry["captions"]) or any(c.get("edited") for c in kept):
        words = [tokenize(caption["text"]) for caption in kept]
        whole["diversity"] = measure_diversity(words, _frequencies()) if place else Diversity(0, 0, None, None)
    written = Result.from_dict(whole, entry["image"]).to_dict()
    written["captions"] = [new | without(old, new) for old, new in zip(kept, written["captions"], strict=True)]
    return with_checksums(written | without(entry, written), is_from_model(entry))


def _is_complete(entry: Entry) -> bool:
    """As the model writes them. Building such an entry anew would take most of the time of a conversion."""
    has_keys = "notes" in entry and all(entry.get(key) for key in ("width", "height", "diversity"))
    return has_keys and all(
        "score" in c and "graph" in c and c.get("alignment") and not c.get("edited") for c in entry["captions"]
    )


def without(content: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in content.items() if key not in keys}


@cache
def _frequencies() -> Frequencies:
    return Frequencies.load(SHIPPED_MODEL)
