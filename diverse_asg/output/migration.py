"""The results of releases 0.1 and 0.2, which had no store. No other module knows their files.

Beside a file stood a journal: its settings, then the length and checksum of each photo's piece, and of the footer.
Beside .txt files stood a list of their photos, and at the top of an output folder the settings.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.options import FAST
from diverse_asg.output.entries import Entry, completed, read_entry, retyped, with_captions, with_checksums
from diverse_asg.output.exports import CSV_COLUMNS, csv_rows
from diverse_asg.output.sheets import read_sheet
from diverse_asg.output.store import hidden

SHIPPED_MODELS = {"9df83a58548c": FAST, "1a2afaa2dd8e": None}  # by digest: the `--model` that gave each
PHOTO_LIST, SETTINGS = ".diverse-asg.pictures", ".diverse-asg.json"
_FORMATS = {"jsonlist": "json", "jsonlines": "json"}


@dataclass
class EarlierRun:
    format: str
    entries: list[Entry] | None  # None for a format that cannot be read back
    is_edited: bool
    is_finished: bool
    has_other_text: bool  # after its last whole photo, and not known to be ours


def earlier_run(path: Path) -> EarlierRun | None:
    """None without a journal. A redo that was killed left two, and the one that fits the file holds."""
    runs = []
    for journal in filter(Path.exists, _journals(path)):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            runs.append(_replay(_read(journal), path))
    return min(runs, key=lambda run: run.is_edited, default=None)


def remove_journal(path: Path) -> None:
    for file in (*_journals(path), hidden(path, "pending")):
        file.unlink(missing_ok=True)


def _journals(path: Path) -> tuple[Path, ...]:
    return hidden(path, "journal"), hidden(path, "next"), path.with_name(f".{path.name}.journal")


def _read(journal: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in journal.read_bytes().split(b"\n")[:-1]]


def _replay(listed: list[dict[str, Any]], path: Path) -> EarlierRun:
    settings, entries, content, end = dict(listed[0]["settings"]), [], path.read_bytes(), 0
    name, is_edited, is_finished = _FORMATS.get(name := settings.pop("format"), name), False, False
    for line in listed:
        piece = content[end : end + line["length"]]
        if zlib.crc32(piece) != line["checksum"]:
            # Release 0.1 listed a piece before it wrote it.
            is_edited = not (listed[0]["version"] == 1 and line is listed[-1] and len(piece) < line["length"])
            break
        end, is_finished = end + len(piece), "footer" in line
        if "photo" in line and name not in ("html", "table"):
            used = settings | {"precision": line.get("precision", settings["precision"])}
            entry = read_entry(_photo(line) | {"settings": used} | _parse(piece.decode(), name, path), path)
            entries.append(with_checksums(completed(entry, "", measure=False), from_model=True))
    pending = hidden(path, "pending").read_bytes() if hidden(path, "pending").exists() else b""
    has_other_text = not pending.startswith(content[end:])
    is_edited |= is_finished and has_other_text
    return EarlierRun(name, None if name in ("html", "table") else entries, is_edited, is_finished, has_other_text)


def _photo(line: dict[str, Any]) -> Entry:
    photo = line["photo"]
    return dict(zip(("image", "width", "height"), photo, strict=True)) if isinstance(photo, list) else photo


def _parse(piece: str, name: str, path: Path) -> Entry:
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
    try:
        header, *listed = _read(hidden(path, "journal"))
        lines = {_photo(line)["image"]: line for line in listed if "photo" in line}
        is_rated_csv = (header["version"], header["settings"]["format"]) == (2, "csv")
    except (OSError, ValueError, KeyError, TypeError):
        return entries

    def merged(entry: Entry, line: dict[str, Any]) -> Entry:
        if is_rated_csv and zlib.crc32(csv_rows(entry).encode()) != line["checksum"]:
            entry = with_captions(entry, [retyped(caption, caption["text"]) for caption in entry["captions"]])
        return {key: value for key, value in _photo(line).items() if value} | entry

    return [merged(entry, lines[entry["image"]]) if entry["image"] in lines else entry for entry in entries]


def text_entries(folder: Path, top: Path | None) -> Iterator[Entry]:
    """For the .txt files of a folder. They hold no captions, and only tell whose each file is."""
    known: Entry = {}
    if top and (top / SETTINGS).exists():
        if not isinstance(settings := read_json(top / SETTINGS), dict):
            raise InputError(f"{top / SETTINGS}: is damaged; remove it")
        known = {"settings": {key: value for key, value in settings.items() if key != "version"}}
    origins: dict[str, Any] = {file.name: {} for file in folder.glob("*.txt")} if known else {}
    for line in (folder / PHOTO_LIST).read_bytes().split(b"\n") if (folder / PHOTO_LIST).exists() else ():
        with suppress(ValueError, KeyError, TypeError):  # blank, or cut short by a full disk
            origin = json.loads(line)
            origins[origin["file"]] = origin
    for name, origin in origins.items():
        entry = {"image": origin.get("path") or name, "captions": [], "txt_file": [name, origin.get("checksum") or 0]}
        entry |= {key: origin[key] for key in ("path", "sha256") if origin.get(key)} | known
        yield with_checksums(read_entry(entry, folder / PHOTO_LIST), from_model=True)
