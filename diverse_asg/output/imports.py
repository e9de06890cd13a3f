"""The one reader: entries from any format that can be read back, with what their store knows beyond the format.

A store is most of the bulk, so its entries are read only one at a time, as they are asked for.
"""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, printable, tracked
from diverse_asg.io.files import parse_json, read_lines, read_text
from diverse_asg.io.folders import CaptionFiles, Skipped, photos_in
from diverse_asg.io.paths import path_from, sha256_of
from diverse_asg.output import migration
from diverse_asg.output.entries import Entry, merged, read_entry, texts_of, without
from diverse_asg.output.exports import photo_id
from diverse_asg.output.image_folder import METADATA, METADATA_NAMES, metadata_files
from diverse_asg.output.recognition import Location, Locator
from diverse_asg.output.sheets import merged_with_cells, read_sheet
from diverse_asg.output.store import (
    MAIN,
    RESULT_RECORD,
    ResultRecord,
    ResultStore,
    bare,
    decode,
    file_checksum,
    hidden,
    is_cut_short,
    lines_of,
)
from diverse_asg.output.target import Tally
from diverse_asg.output.text_files import STORE

READABLE = "we read jsonl, json, coco, csv, imagefolder, and a folder with .txt files beside its photos"
HALF_WRITTEN = "ends in a half-written result, which is left out"
NAME_KEYS, TEXT_KEYS = ("file_name", "image", "filename"), ("text", "caption", "prompt")  # the first found is read


@dataclass
class ResultSource:
    path: Path  # the file or folder that holds the captions
    records: list[ResultRecord]
    entry: Callable[[int], Entry]  # that of a record, by its position; it has `image`, and `captions` with `text`
    is_export: bool = True
    names_photos: bool = True  # if not, each `image` is a COCO id
    refused: list[InputError] = field(default_factory=list)  # the files of a folder that could not be read

    @property
    def entries(self) -> Iterator[Entry]:
        return map(self.entry, range(len(self.records)))

    def locate(self) -> list[Location]:
        """A caption file belongs to the photo beside it, so there none needs to be checked."""
        locator = Locator(self.path.resolve() if self.path.is_dir() else self.path.resolve().parent)
        return list(locator.locate(dict(enumerate(self.records)), {} if self.path.is_dir() else None).values())


class _Stored(NamedTuple):
    store: ResultStore
    number: int
    record: ResultRecord

    @property
    def entry(self) -> Entry | None:
        """None if its line is damaged, or is one of an early release that holds no captions."""
        with suppress(InputError):
            return entry if (entry := self.store.read(self.number))["captions"] else None
        return None

    @property
    def texts(self) -> list[str]:
        return texts_of(entry) if (entry := self.entry) else []


class _JsonList(ResultStore):
    """A `json` file with an entry a line, as we write it."""

    def lines(self) -> Iterator[tuple[int, bytes]]:
        line = b""
        for number, line in super().lines():
            if bare(line) not in (b"[", b"]"):
                yield number, line.removeprefix(b",")
        if bare(line) != b"]":
            raise InputError(f"{self.path}: is not closed")

    def line(self, number: int) -> bytes:
        return super().line(number).removeprefix(b",")


def read_located(path: Path, tally: Tally) -> tuple[ResultSource, list[Location]]:
    if not (source := read_source(path)).names_photos:
        raise InputError(f"{path}: needs `images` with a `file_name`; coco-results do not name their photos")
    if not (source.records or source.refused):
        raise InputError(f"{path}: holds no results")
    for refusal in source.refused:
        tally.fail(refusal)
    return source, source.locate()


def read_source(path: Path) -> ResultSource:
    if path.is_dir():
        return _from_folder(path)
    if path.name == METADATA and not path.exists() and (source := _from_splits(path.parent)):
        return source
    if source := _from_our_lines(path):
        return source
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")):
        if (rows := read_sheet(text, path)) is None:
            start = text.strip().partition("\n")[0][:100]
            raise InputError(f"{path}: holds no results, and no columns `image` and `caption` in {start!r}; {READABLE}")
        return _with_store(rows, path, merged_with_cells)
    match values := _json_values(text, path):
        case [first, *_] if _is_entry(first):
            pass
        case [{"annotations": _} as content]:
            return _from_coco(content, path)
        case [{"image_id": _} as first, *_] if first.keys().isdisjoint(NAME_KEYS):
            return _from_coco({"annotations": values}, path)
        case [dict(), *_]:
            return _from_image_folder(path, values)
    entries = [read_entry(value, f"{path}: entry {number}") for number, value in enumerate(values, 1)]
    return ResultSource(path, list(map(RESULT_RECORD.validate_python, entries)), entries.__getitem__, is_export=False)


def _is_entry(value: Any) -> bool:
    """Whether it is ours, whatever keys a person has added."""
    match value:
        case {"image": _, "captions": [] | [dict(), *_]} | {"version": _, "image": _, "captions": _}:
            return True
    return False


def _from_our_lines(path: Path) -> ResultSource | None:
    """None unless the file has one of our entries a line. A pipe can be read only once, and so only whole."""
    first, second, *_ = *islice(filter(bare, lines_of(path) if path.is_file() else ()), 2), b"", b""
    is_list = bare(first) == b"["
    try:
        if not _is_entry(decode(second if is_list else first, "")):
            return None
    except InputError:
        return None
    store = _JsonList(path) if is_list else ResultStore(path)
    try:
        records = store.records(advice="and try again")
    except InputError:
        if is_list:  # its entries may span lines
            return None
        raise
    if store.unfinished:
        note(f"note: {path}: {HALF_WRITTEN}")
    numbers = list(records)
    return ResultSource(path, list(records.values()), lambda at: store.read(numbers[at]), is_export=False)


def _json_values(text: str, path: Path) -> list[Any]:
    if not re.match(r"\s*\{.*\}[ \t]*(\n|$)", text):  # the first line is no whole object
        try:
            content = parse_json(text, path)
        except InputError as error:
            raise InputError(f"{error}; if its run was stopped, run that again first") from None
        return content if isinstance(content, list) else [content]
    lines = [line.removeprefix("\ufeff") for line in text.split("\n")]
    if lines[-1].strip() and is_cut_short(lines[-1].encode()):
        note(f"note: {path}: {HALF_WRITTEN}")
        lines.pop()
    return [parse_json(line, f"{path}: line {at}") for at, line in enumerate(lines, 1) if line.strip()]


def _from_coco(content: dict[str, Any], path: Path) -> ResultSource:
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
    return replace(_with_store(list(photos.values()), path, _merged_with_notes), names_photos=not unnamed)


def _merged_with_notes(imported: Entry, stored: Entry) -> Entry:
    is_changed = imported.get("notes") not in (None, [], stored.get("notes"))
    return merged(imported, stored | {"notes": imported["notes"]} if is_changed else stored)


def _from_image_folder(path: Path, rows: list[Any]) -> ResultSource:
    """A split's file is known to the store above it. Release 0.3 had its rows in the top file too."""
    for top in (folder / METADATA for folder in path.resolve().parents if not hidden(path, "store").exists()):
        if (stored := _stored(hidden(top, "store"))) and path_from(top.parent, str(path)) in stored[0].store.marks:
            return _from_rows(top, {path_from(top.parent, str(path)): rows}, stored)
    files, stored = {MAIN: rows}, _stored(hidden(path, "store"))
    for name, mark in stored[0].store.marks.items() if stored else ():
        if name != MAIN and file_checksum(file := path.parent / name) not in (0, mark["checksum"]):
            files[name] = _json_values(read_text(file), file)
    return _from_rows(path, files, stored)


def _from_splits(folder: Path) -> ResultSource | None:
    names = (name for name in metadata_files(folder) if name.endswith(METADATA))
    files = {name: _json_values(read_text(folder / name), folder / name) for name in names}
    return _from_rows(folder / METADATA, files, _stored(hidden(folder / METADATA, "store"))) if files else None


def _from_rows(top: Path, files: dict[str, list[Any]], stored: list[_Stored]) -> ResultSource:
    """`files` go by their paths from the top one's folder. A photo in several rows has the captions of all."""
    by_path, photos = {found.record.path: found for found in stored}, defaultdict[str, list[Entry]](list)
    for name, rows in files.items():
        file, keys = top.parent / name if name else top, {key for row in rows if isinstance(row, dict) for key in row}
        name_key = next((key for key in NAME_KEYS if key in keys), "")
        if rows and not (name_key and keys & {*TEXT_KEYS, "captions"}):
            needed = f"one of {', '.join(NAME_KEYS)}, and one of {', '.join(TEXT_KEYS)} or captions"
            raise InputError(f"{file}: has the keys {', '.join(sorted(keys))}; it needs {needed}")
        for number, row in enumerate(rows, 1):
            source = f"{file}: entry {number}"
            try:
                image = name.removesuffix(METADATA) + row[name_key]
                text_key = next((key for key in TEXT_KEYS if key in row), "text")
                texts = _texts(row.get(text_key), row.get("captions"), by_path.get(image), source)
            except (KeyError, TypeError):
                raise InputError(f"{source}: needs `{name_key}`, and a text or a list of `captions`") from None
            entry = {"image": image, "captions": [{"text": text} for text in texts]}
            entry |= {"path": image if name_key == "file_name" else None}
            entry |= {"columns": without(row, (name_key, text_key, "captions")) or None}
            photos[image].append(read_entry(entry, source))
    entries = [_joined(versions, by_path.get(image)) for image, versions in photos.items()]
    found = _unless_renamed(entries, list(map(by_path.get, photos)), stored)
    return _merging(
        top, entries, found, lambda row, old: without(merged(row, old), ["columns"]) | _some(row, "columns")
    )


def _texts(first: Any, listed: Any, stored: _Stored | None, source: str) -> list[Any]:
    """`text` repeats the first of `captions`, and a person may have changed either."""
    if listed is None:
        return first if isinstance(first, list) else [first] * (first is not None)
    texts = [listed] if isinstance(listed, str) else list(listed)
    if first is None or first in texts[:1] or first in (before := stored.texts[:1] if stored else []):
        return texts
    if texts and not before:
        note(f"note: {source}: `text` is not the first of `captions`, so both are kept")
    return [first, *(text for text in texts[texts[:1] == before :] if text != first)]


def _joined(versions: list[Entry], stored: _Stored | None) -> Entry:
    if len(versions) == 1:
        return versions[0]
    changed = [entry for entry in versions if not stored or texts_of(entry) != stored.texts] or versions
    return changed[0] | {"captions": [{"text": text} for text in dict.fromkeys(chain(*map(texts_of, changed)))]}


def _from_folder(folder: Path) -> ResultSource:
    refused, skipped = list[InputError](), Skipped()
    source, has_text = read_caption_files(folder, list(photos_in(folder, refused.append, skipped)), refused)
    if not (refused or has_text):
        top = next((file for name in METADATA_NAMES[:2] if (file := folder / name).is_file()), None)
        if metadata := read_source(top) if top else _from_splits(folder):
            return metadata
        raise InputError(f"{folder}: no photo here has a .txt file beside it; {READABLE}")
    skipped.report()
    return source


def read_caption_files(folder: Path, photos: Sequence[Path], refused: list[InputError]) -> tuple[ResultSource, bool]:
    """Also tells whether any holds text. A store adds only what it knows of the very picture that is there."""
    files, stores, entries, found = CaptionFiles(), cache(_by_digest), list[Entry](), list[_Stored | None]()
    for photo in tracked("reading", photos, "photos"):
        try:
            captions = [{"text": line} for line in read_lines(file)] if (file := files.with_text(photo)) else []
        except InputError as refusal:
            refused.append(refusal)
            continue
        sha256, stored = sha256_of(str(photo)) if captions or stores(photo.parent) else None, stores(photo.parent)
        about = {"image": str(photo), "path": Path(os.path.relpath(photo, folder)).as_posix(), "sha256": sha256}
        entries.append(read_entry(about | {"captions": captions}, photo))
        found.append(stored.get((sha256, photo.name)) or stored.get((sha256, None)) or stored.get((None, photo.name)))
    source = _merging(folder, entries, found, _merged_without_size, shown=("image", "path", "sha256"))
    return replace(source, refused=refused), any(entry["captions"] for entry in entries)


def _merged_without_size(imported: Entry, stored: Entry) -> Entry:
    """Without a digest, nothing tells whether the stored size still holds."""
    return merged(imported, stored if "sha256" in stored else without(stored, ("width", "height")))


def _by_digest(folder: Path) -> dict[tuple[str | None, str | None], _Stored]:
    """With the photo's name, which tells copies of one picture apart, and without it."""
    stored = _stored(folder / STORE)
    named = {(found.record.sha256, found.record.path): found for found in stored}
    return named | {(found.record.sha256, None): found for found in stored if found.record.sha256}


def _with_store(imported: list[Entry], path: Path, merge: Callable[[Entry, Entry], Entry]) -> ResultSource:
    """A file that was saved under a new name has no store, but its ratings show which one beside it it came from."""
    for at, entry in enumerate(imported):
        imported[at] = read_entry(entry, f"{path}: {entry['image']}")
    its_store, by_name = hidden(path, "store"), defaultdict[str, list[_Stored]](list)
    stores = [its_store]
    if not (has_store := its_store.exists()):
        stores = sorted(its_store.parent.glob(".*.store")) if any(map(_ratings, imported)) else []
    for found in (stored := list(chain.from_iterable(map(_stored, stores)))):
        by_name[printable(found.record.image).strip()].append(found)

    def likeliest(entry: Entry) -> _Stored | None:
        known = by_name[printable(entry["image"]).strip()]
        known = known if has_store else [found for found in known if _ratings(found.entry) & _ratings(entry)]
        return max(known, key=lambda found: known[1:] and len({*found.texts} & {*texts_of(entry)}), default=None)

    entries = imported if has_store else migration.with_journal(imported, path)
    return _merging(path, entries, _unless_renamed(entries, list(map(likeliest, entries)), stored), merge)


def _unless_renamed(entries: list[Entry], found: list[_Stored | None], stored: list[_Stored]) -> list[_Stored | None]:
    """Rows that hold another stored photo's captions were renamed with it, so only their name's place still holds."""
    all_texts = cache(lambda: {hash(text) for other in stored for text in other.texts})
    for at, (entry, known) in enumerate(zip(entries, found, strict=True)):
        if known and (texts := texts_of(entry)):
            line = known.store.line(known.number)
            if not any(json.dumps(text).encode() in line for text in texts) and all_texts() >= set(map(hash, texts)):
                entry["path"], found[at] = known.record.path, None
    return found


def _merging(
    path: Path,
    imported: list[Entry],
    found: list[_Stored | None],
    merge: Callable[[Entry, Entry], Entry],
    shown: Iterable[str] = (),
) -> ResultSource:
    """`shown` are the keys for which the file goes before the store."""

    def entry(at: int) -> Entry:
        stored = (known := found[at]) and known.entry
        return merge(imported[at], stored) | _some(imported[at], *shown) if stored else imported[at]

    records = [
        replace(known.record, columns=e.get("columns", known.record.columns), **_some(e, *shown))
        if known
        else RESULT_RECORD.validate_python(e)
        for e, known in zip(imported, found, strict=True)
    ]
    return ResultSource(path, records, entry)


def _stored(path: Path) -> list[_Stored]:
    """A store only adds to what a file says, so a damaged one does not keep the file from being read."""
    with suppress(InputError, OSError):
        store = ResultStore(path)
        return [_Stored(store, number, record) for number, record in store.records(advice="").items()]
    return []


def _ratings(entry: Entry | None) -> set[tuple[Any, float]]:
    return {(c.get("score"), c["confidence"]) for c in (entry["captions"] if entry else ()) if "confidence" in c}


def _some(content: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: content[key] for key in keys if content.get(key) not in (None, "")}
