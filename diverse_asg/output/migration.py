"""The results of releases 0.1 and 0.2, which had no store. No other module knows their files.

Beside a file stood a journal: its settings, then the length and checksum of each photo's piece, and of the footer.
Beside .txt files stood a list of their photos, and at the top of an output folder the settings.
"""

from __future__ import annotations

import io
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from diverse_asg.io.files import read_json
from diverse_asg.options import FAST
from diverse_asg.output.entries import Entry, completed, read_entry, retyped, with_captions, with_checksums
from diverse_asg.output.exports import CSV_COLUMNS, csv_rows
from diverse_asg.output.sheets import read_sheet
from diverse_asg.output.store import hidden, lines_of

# By digest, the `--model` that gave each of the models that releases have shipped.
SHIPPED_MODELS = {"9df83a58548c": FAST, "1a2afaa2dd8e": None, "a9c42c50dcbe": FAST, "5afcd3ce7242": None}
PHOTO_LIST, SETTINGS = ".diverse-asg.pictures", ".diverse-asg.json"
UNREADABLE = ("html", "table")
_DAMAGED = (OSError, ValueError, LookupError, TypeError, AttributeError)
_FORMATS = {"jsonlist": "json", "jsonlines": "json"}


@dataclass
class EarlierRun:
    format: str | None = None  # None without a journal
    entries: list[Entry] = field(default_factory=list)
    is_edited: bool = False
    is_finished: bool = False
    has_more_text: bool = False  # after its last whole photo


def earlier_run(path: Path) -> EarlierRun:
    """A redo that was killed left two journals, and the one that fits the file holds."""
    runs = []
    for journal in _journals(path):
        with suppress(*_DAMAGED):
            runs.append(_replay(_read(journal), path))
    return min(runs, key=lambda run: run.is_edited, default=EarlierRun())


def remove_journal(path: Path) -> None:
    for file in (*_journals(path), hidden(path, "pending")):
        file.unlink(missing_ok=True)


def _journals(path: Path) -> tuple[Path, ...]:
    return hidden(path, "journal"), hidden(path, "next"), path.with_name(f".{path.name}.journal")


def _read(journal: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in journal.read_bytes().split(b"\n")[:-1]]


def _replay(listed: list[dict[str, Any]], path: Path) -> EarlierRun:
    settings, content = dict(listed[0]["settings"]), io.BytesIO(path.read_bytes())
    run = EarlierRun(_FORMATS.get(name := settings.pop("format"), name))
    for line in listed:
        if zlib.crc32(piece := content.read(line["length"])) != line["checksum"]:
            was_killed = line is listed[-1] and len(piece) < line["length"]
            return replace(run, is_edited=not was_killed, has_more_text=True)
        if "photo" in line and run.format not in UNREADABLE:
            used = settings | {"precision": line.get("precision", settings["precision"])}
            entry = read_entry(_photo(line) | {"settings": used} | _parse(piece.decode(), run.format, path), path)
            run.entries.append(with_checksums(completed(entry, None), from_model=True))
    is_finished, has_more = "footer" in listed[-1], bool(content.read(1))
    return replace(run, is_edited=is_finished and has_more, is_finished=is_finished, has_more_text=has_more)


def _photo(line: dict[str, Any]) -> Entry:
    photo = line["photo"]
    return dict(zip(("image", "width", "height"), photo, strict=True)) if isinstance(photo, list) else photo


def _parse(piece: str, name: str | None, path: Path) -> Entry:
    if name == "csv":
        [entry] = read_sheet(",".join(CSV_COLUMNS) + "\n" + piece, path) or []
        return {"captions": entry["captions"]}
    items = json.loads(f"[{piece.removeprefix(',')}]")
    if name == "json":
        return items[0]
    if name == "imagefolder":
        return {"path": items[0]["file_name"], "captions": [{"text": text} for text in items[0]["captions"]]}
    rated = ({key: item[key] for key in ("score", "confidence") if key in item} for item in items)
    return {"captions": [{"text": item["caption"]} | ratings for item, ratings in zip(items, rated, strict=True)]}


def with_journal(entries: list[Entry], path: Path) -> list[Entry]:
    """Adds where each photo is. A journal knows only that a photo's rows changed, so then all lose their rating."""
    with suppress(*_DAMAGED):
        header, *listed = _read(hidden(path, "journal"))
        lines = {_photo(line)["image"]: line for line in listed if "photo" in line}
        for entry, line in ((entry, lines[entry["image"]]) for entry in entries if entry["image"] in lines):
            is_rated = header["settings"]["format"] == "csv" and any("confidence" in c for c in entry["captions"])
            if is_rated and zlib.crc32(csv_rows(entry).encode()) != line["checksum"]:
                entry |= with_captions(entry, [retyped(caption, caption["text"]) for caption in entry["captions"]])
            entry |= {key: value for key, value in _photo(line).items() if value and key not in entry}
    return entries


def text_entries(folder: Path, top: Path | None) -> Iterator[Entry]:
    """For the .txt files of a folder. They hold no captions, and only tell whose each file is."""
    settings = read_json(top / SETTINGS) if top and (top / SETTINGS).exists() else None
    origins: dict[str, Any] = {file.name: {} for file in folder.glob("*.txt")} if settings else {}
    for line in lines_of(folder / PHOTO_LIST):
        with suppress(*_DAMAGED):  # blank, or cut short by a full disk
            origins[json.loads(line)["file"]] = json.loads(line)
    for name, origin in origins.items():
        entry = {"image": name, "captions": [], "settings": settings, "txt_file": [name, origin.get("checksum")]}
        yield read_entry(entry | {key: origin.get(key) for key in ("path", "sha256")}, folder / PHOTO_LIST)
