"""The one reader: entries from any format that can be read back, with what their store knows beyond the format."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, printable
from diverse_asg.io.files import parse_json, read_lines, read_text
from diverse_asg.io.folders import CaptionFiles, Skipped, photos_in
from diverse_asg.io.places import likely_paths, place_of
from diverse_asg.output import migration
from diverse_asg.output.coco_ids import photo_id
from diverse_asg.output.entries import Entry, Placed, read_entry, retyped, texts_of, with_captions
from diverse_asg.output.image_folder import METADATA
from diverse_asg.output.sheets import read_sheet
from diverse_asg.output.store import Store, hidden, is_cut_short
from diverse_asg.output.tally import Tally
from diverse_asg.output.text_files import STORE

READABLE = "we read jsonl, json, coco, csv, imagefolder, and a folder with .txt files beside its photos"


@dataclass
class Source:
    entries: list[Entry]  # each has `image`, and `captions` with `text`
    refused: list[InputError] = field(default_factory=list)  # the files of a folder that could not be read
    names_photos: bool = True  # if not, each `image` is a COCO id


def read_placed(path: Path, tally: Tally) -> list[Placed]:
    """Each entry with where its photo is or, if that is nowhere, where it should be."""
    if not (source := read_source(path)).names_photos:
        raise InputError(f"{path}: needs `images` with a `file_name`; coco-results do not name their photos")
    if not (source.entries or source.refused):
        raise InputError(f"{path}: holds no results")
    for refusal in source.refused:
        tally.fail(refusal)
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    paths = ([p.replace("\0", "?") for p in likely_paths(folder, e["image"], e.get("path"))] for e in source.entries)
    places = (place_of(next(filter(os.path.isfile, likely), likely[0])) for likely in paths)
    return list(zip(source.entries, places, strict=True))


def read_source(path: Path) -> Source:
    if path.is_dir():
        return _from_folder(path)
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")):
        if (rows := read_sheet(text, path)) is None:
            raise InputError(f"{path}: holds no results, and no columns `image` and `caption`; {READABLE}")
        return Source(_with_store(rows, path))
    match values := _json_values(text, path):
        case [{"image": _, "captions": _}, *_]:  # ours, whatever keys a person has added
            pass
        case [{"annotations": _} as content]:
            return _from_coco(content, path)
        case [{"image_id": _}, *_]:
            return _from_coco({"annotations": values}, path)
        case [{"file_name": _}, *_]:
            return Source(_from_image_folder(values, path))
    return Source([read_entry(value, f"{path}: entry {number}") for number, value in enumerate(values, 1)])


def _json_values(text: str, path: Path) -> list[Any]:
    if not re.match(r"\s*\{.*\}[ \t]*(\n|$)", text):  # the first line is no whole object
        try:
            content = parse_json(text, path)
        except InputError as error:
            raise InputError(f"{error}; if its run was stopped, run that again first") from None
        return content if isinstance(content, list) else [content]
    lines = [line.removeprefix("\ufeff") for line in text.split("\n")]
    if lines[-1].strip() and is_cut_short(lines[-1].encode()):
        note(f"note: {path}: ends in a half-written result, which is left out")
        lines.pop()
    return [parse_json(line, f"{path}: line {at}") for at, line in enumerate(lines, 1) if line.strip()]


def _from_coco(content: dict[str, Any], path: Path) -> Source:
    photos, unnamed = dict[str, Entry](), "images" not in content
    try:
        settings = _some(content.get("info") or {}, "settings")
        for image in content.get("images", ()):
            if (key := photo_id(image["id"])) in photos:
                raise InputError(f"{path}: the id {key} stands twice in `images`")
            unnamed |= "file_name" not in image
            known = _some(image, "width", "height", "sha256", "notes") | settings
            photos[key] = {"image": str(image.get("file_name", key)), "captions": []} | known
        for annotation in content["annotations"]:
            unnamed |= (key := photo_id(annotation["image_id"])) not in photos
            caption = {"text": annotation["caption"].strip(), **_some(annotation, "score", "confidence")}
            photos.setdefault(key, {"image": key, "captions": []})["captions"].append(caption)
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path}: needs `images` with `id`, and `annotations` with `image_id` and `caption`") from None
    return Source(_with_store(list(photos.values()), path), names_photos=not unnamed)


def _from_image_folder(rows: list[Any], path: Path) -> list[Entry]:
    """`text` repeats the first of `captions`, and a person may have changed either."""
    stored, entries = _by_path(hidden(path, "store")), []
    for number, row in enumerate(rows, 1):
        source = f"{path}: entry {number}"
        try:
            name, listed, first = row["file_name"], row.get("captions"), row.get("text")
            texts = [listed] if isinstance(listed, str) else list(listed or ())
            before = texts_of(stored[name])[:1] if name in stored else []
        except (KeyError, TypeError):
            raise InputError(f"{source}: needs `file_name`, and `text` or a list of `captions`") from None
        if first is not None and first not in texts[:1] and (first not in before or listed is None):
            if texts and not before:
                note(f"note: {source}: `text` is not the first of `captions`, so both are kept")
            texts = [first, *(text for text in texts[texts[:1] == before :] if text != first)]
        entry = read_entry({"image": name, "path": name, "captions": [{"text": text} for text in texts]}, source)
        entries.append(_merged(entry, stored.get(name)))
    return entries


def _from_folder(folder: Path) -> Source:
    source, files, skipped, stored = Source([]), CaptionFiles(), Skipped(), lru_cache(1)(_by_path)
    for photo in photos_in(folder, source.refused.append, skipped):
        try:
            captions = [{"text": line} for line in read_lines(file)] if (file := files.with_text(photo)) else []
            entry = read_entry({"image": str(photo), "captions": captions}, photo)
            entry = _merged(entry, stored(photo.parent / STORE).get(photo.name) if captions else None)
            source.entries.append(entry | {"image": str(photo), "path": photo.relative_to(folder).as_posix()})
        except InputError as refusal:
            source.refused.append(refusal)
    if not (source.refused or any(entry["captions"] for entry in source.entries)):
        if (folder / METADATA).is_file():
            return read_source(folder / METADATA)
        raise InputError(f"{folder}: no photo here has a .txt file beside it; {READABLE}")
    skipped.report()
    return source


def _with_store(imported: list[Entry], path: Path) -> list[Entry]:
    """A file that was saved under a new name has no store, but its ratings show which one beside it it came from."""
    entries = [read_entry(entry, f"{path}: {entry['image']}") for entry in imported]
    own, stored = hidden(path, "store"), defaultdict[str, list[Entry]](list)
    stores = [own] if own.exists() else sorted(own.parent.glob(".*.store")) if any(map(_ratings, entries)) else []
    for entry in chain.from_iterable(map(_stored, stores)):
        stored[printable(entry["image"]).strip()].append(entry)
    for at, entry in enumerate(entries):
        known = (e for e in stored[printable(entry["image"]).strip()] if own in stores or _ratings(e) & _ratings(entry))
        entries[at] = _merged(entry, max(known, key=lambda e: len({*texts_of(e)} & {*texts_of(entry)}), default=None))
    return entries if own in stores else migration.with_journal(entries, path)


def _stored(path: Path) -> Iterator[Entry]:
    """A store only adds to what a file says, so a damaged one does not keep the file from being read."""
    with suppress(InputError, OSError):
        yield from Store(path).entries()


def _by_path(store: Path) -> dict[str, Entry]:
    return {entry.get("path", ""): entry for entry in _stored(store) if entry["captions"]}


def _ratings(entry: Entry) -> set[tuple[Any, float]]:
    return {(c.get("score"), c["confidence"]) for c in entry["captions"] if "confidence" in c}


def _merged(imported: Entry, stored: Entry | None) -> Entry:
    """The stored entry with the file's captions. Those that the store does not know are a person's."""
    if stored is None:
        return imported
    known = {form: caption for caption in stored["captions"] for form in _spellings(caption["text"])}
    captions = [
        known[text] if (text := " ".join(c["text"].split())) in known else retyped(c, c["text"])
        for c in imported["captions"]
    ]
    own_notes = "; ".join(imported.get("notes", ())) not in ("", *_spellings("; ".join(stored.get("notes", ()))))
    entry = stored | ({"notes": imported["notes"]} if own_notes else {})
    return entry if captions == stored["captions"] else with_captions(entry | {"diversity": None}, captions)


def _spellings(text: str) -> Iterable[str]:
    """A .txt file has a space for a line break, and a CSV file spells it out."""
    return (" ".join(form.split()) for form in (text, printable(text)))


def _some(content: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: content[key] for key in keys if content.get(key) not in (None, "")}
