"""Reading each of our formats that names its photos, as results in their JSON form with whatever keys it holds."""

from __future__ import annotations

import csv
import io
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.files import check_version, parse_json, read_lines, read_text
from diverse_asg.io.folders import photos_in
from diverse_asg.output.formats import as_typed
from diverse_asg.output.journal import recorded_photos
from diverse_asg.output.json_lines import is_cut_short
from diverse_asg.result import VERSION

Content = dict[str, Any]
READABLE = "convert reads jsonl, json, coco, csv, imagefolder, and a folder with .txt files beside its photos"


def read_contents(path: Path) -> list[Content]:
    """Each has `image` and `captions`, and each caption has `text`."""
    if path.is_dir():
        return _from_folder(path)
    text = read_text(path)
    if header := re.match(r'"?image"?([,;\t])', text):
        return _with_journal(_from_csv(text, header[1], path), path)
    if not text.lstrip().startswith(("{", "[")):
        raise InputError(f"{path}: holds no results that can be converted; {READABLE}")
    values = _json_values(text, path)
    if len(values) == 1 and isinstance(values[0], dict) and "annotations" in values[0]:
        return _with_journal(_from_coco(values[0], path), path)
    return [_from_object(value, f"{path}: entry {number}") for number, value in enumerate(values, 1)]


def _json_values(text: str, path: Path) -> list[Any]:
    if not re.match(r"\s*\{.*\}[ \t]*(\n|$)", text):  # the first line is no whole object
        try:
            content = parse_json(text, path)
        except InputError as error:
            raise InputError(f"{error}; if its run was stopped, run that again first") from None
        return content if isinstance(content, list) else [content]
    *lines, last = text.split("\n")
    try:
        json.loads(last)
    except (ValueError, RecursionError) as error:
        if last.strip() and is_cut_short(last.encode(), error):
            note(f"note: {path}: ends in a half-written result, which is left out")
            last = ""
    return [parse_json(line, f"{path}: line {at}") for at, line in enumerate([*lines, last], 1) if line.strip()]


def _from_object(value: Any, source: str) -> Content:
    match value:
        case {"image": str(), "captions": list(captions)} if all(map(_has_text, captions)):
            check_version(value.get("version", VERSION), VERSION, source)
            return value
        case {"file_name": str(name), "text": str(first)}:
            others = value.get("captions") or []
            if isinstance(others, list) and all(isinstance(text, str) for text in others):
                # Trainers read `text`, so that is the one to believe if a person changed only one of the two.
                texts = [first, *(text for text in others[1:] if text != first)]
                return {"image": name, "path": name, "captions": [{"text": text} for text in texts]}
        case {"image_id": _}:
            raise InputError(f"{source}: coco-results do not name their photos; {READABLE}")
    raise InputError(f"{source}: needs `image`, and `captions` with `text`")


def _has_text(caption: Any) -> bool:
    return isinstance(caption, dict) and isinstance(caption.get("text"), str)


def _from_coco(content: Content, path: Path) -> list[Content]:
    try:
        settings = _some(content.get("info") or {}, "settings")
        photos = {
            str(image["id"]): {"image": str(image["file_name"]), "captions": [], **settings}
            | _some(image, "width", "height", "sha256", "notes")
            for image in content["images"]
        }
        for entry in content["annotations"]:
            caption = {"text": entry["caption"].strip(), **_some(entry, "score", "confidence")}
            photos[str(entry["image_id"])]["captions"].append(caption)
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path}: needs `images` with `id` and `file_name`, and `annotations` with `caption` and one of those ids"
        ) from None
    return list(photos.values())


def _from_csv(text: str, delimiter: str, path: Path) -> list[Content]:
    """Also as a spreadsheet saves it: sorted, with semicolons, with decimal commas."""
    photos, rows = dict[str, Content](), csv.DictReader(io.StringIO(text), delimiter=delimiter, strict=True)
    try:
        for row in rows:
            if not any(row.values()):
                continue
            numbers = _some(row, "rank", "score", "confidence")
            caption = {key: float(cell.replace(",", ".")) for key, cell in numbers.items()}
            image, notes = as_typed(row["image"]), [as_typed(cell) for cell in _some(row, "notes").values()]
            photo = photos.setdefault(image, {"image": image, "captions": [], "notes": notes})
            photo["captions"].append({"text": as_typed(row["caption"]), **caption})
    except (csv.Error, KeyError, TypeError, ValueError):
        raise InputError(f"{path}: line {rows.line_num} is not a whole row of image, rank, caption and score") from None
    for photo in photos.values():
        photo["captions"].sort(key=lambda caption: caption.pop("rank", float("inf")))
    return list(photos.values())


def _from_folder(folder: Path) -> list[Content]:
    photos = list[Content]()
    for photo in photos_in(folder):
        lines = read_lines(file) if (file := photo.with_suffix(".txt")).is_file() else []
        path = photo.relative_to(folder).as_posix()
        photos.append({"image": str(photo), "path": path, "captions": [{"text": line} for line in lines]})
    if not any(photo["captions"] for photo in photos):
        raise InputError(f"{folder}: no photo here has a .txt file beside it; {READABLE}")
    return photos


def _with_journal(photos: list[Content], path: Path) -> list[Content]:
    """The journal knows what the format has no room for: above all, where each photo is."""
    known = {
        record.image: _some(asdict(record), "width", "height", "sha256", "path") for record in recorded_photos(path)
    }
    return [known.get(photo["image"], {}) | photo for photo in photos]


def _some(content: Content, *keys: str) -> Content:
    return {key: content[key] for key in keys if content.get(key) not in (None, "")}
