"""Reading captions from a CSV file, as spreadsheets and pandas save it."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import defaultdict
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import printable
from diverse_asg.output.entries import Entry, merged, model_notes, typed_notes, without
from diverse_asg.output.exports import CSV_COLUMNS, as_typed, free_name

MAX_TITLE_LINES = 50
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")  # as R, Excel and pandas write it
_HEADERS = {"image": ("image", "file_name", "filename"), "caption": ("caption", "text", "prompt")}  # the first found


def read_sheet(text: str, path: Path) -> list[Entry] | None:
    """None if no line near the top names the columns `image` and `caption`."""
    lines = io.StringIO(text).readlines()
    named = re.match(r'\s*"?sep=(.)', text, re.IGNORECASE)
    for at, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in named[1] if named else ",;\t|":
            header = _header(next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []))
            if {"image", "caption"} <= set(header):
                return _read_rows(lines[at + 1 :], header, delimiter, path, at + 1)
    return None


def _header(cells: list[str]) -> list[str]:
    """Our columns under our names, the others as they are spelt, and pandas's index without a name."""
    names = [as_typed(cell.replace("\ufeff", "").strip()) for cell in cells]
    lower = [name.lower() for name in names]
    ours = {name: name for name in CSV_COLUMNS} | {"unnamed: 0": ""}
    ours |= {next((name for name in known if name in lower), key): key for key, known in _HEADERS.items()}
    header = list[str]()
    for name in names:
        header.append(ours.get(name.lower(), name and free_name(name, header)))
    return header


def _read_rows(lines: list[str], header: list[str], delimiter: str, path: Path, above: int) -> list[Entry]:
    if twice := [name for name in CSV_COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path}: row {above} names the column {twice[0]} twice")
    photos, number = defaultdict[str, list[Entry]](list), above + 1
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(map(str.strip, cells)) and not _is_header(cells, header):
                image, caption = _read_row(header, [cell.strip() for cell in cells])
                photos[image].append(caption)
            number += 1
    except csv.Error:
        raise InputError(f'{path}: row {number} is not a whole row; a " inside a cell is written as ""') from None
    except InputError as error:
        raise InputError(f"{path}: row {number} {error}") from None
    return [_entry(image, captions) for image, captions in photos.items()]


def _is_header(cells: list[str], header: list[str]) -> bool:
    """Joined files repeat their header."""
    return any(cell.strip("\ufeff ").lower() in _HEADERS["image"] for cell in cells) and _header(cells) == header


def _read_row(header: list[str], cells: list[str]) -> tuple[str, Entry]:
    advice = "put a caption that holds the separator in quotes"
    # A spreadsheet pads the header to the longest row, so a cell under an empty header is one too many as well.
    if len(cells) > len(header) or any(cells[max(at for at, name in enumerate(header) if name) + 1 :]):
        raise InputError(f"has more cells than the header has names; {advice}")
    row = dict(zip(header, cells, strict=False))
    if not row.get("image"):
        raise InputError("names no picture")
    if "caption" not in row:
        raise InputError("is not a whole row: it ends before its caption")
    filled = (key for key in ("rank", "score", "confidence") if row.get(key, "").lower() not in _MISSING)
    caption: Entry = {"text": as_typed(row["caption"])} | {key: _number(row[key], key, advice) for key in filled}
    further = {name: as_typed(row.get(name, "")) for name in header if name and name not in CSV_COLUMNS}
    return as_typed(row["image"]), caption | _filled(typed_note=as_typed(row.get("notes", "")), columns=further)


def _entry(image: str, captions: list[Entry]) -> Entry:
    """What all rows of a photo agree on is the photo's. A note on all of them is the model's, if they are rated."""
    captions.sort(key=lambda caption: caption.pop("rank", math.inf))
    rows, notes = [caption.pop("columns", {}) for caption in captions], typed_notes(captions)
    shared = {name: value if all(row[name] == value for row in rows) else "" for name, value in rows[0].items()}
    is_models = len(notes) == 1 and all("typed_note" in c and "confidence" in c for c in captions)
    for caption, row in zip(captions, rows, strict=True):
        caption |= _filled(columns={name: value for name, value in row.items() if value != shared[name]})
        if is_models:
            del caption["typed_note"]
    return {"image": image, "captions": captions, "notes": notes} | _filled(columns=shared)


def merged_with_cells(sheet: Entry, stored: Entry) -> Entry:
    """All that the `notes` column holds beyond the model's notes is a person's."""
    entry, by_model, captions = merged(sheet, stored), printable(model_notes(stored)), []
    for row, caption in zip(sheet["captions"], entry["captions"], strict=True):
        typed = row.get("typed_note", model_notes(sheet)).replace(by_model, "").strip("; ")
        captions.append(
            without(caption, ("typed_note", "columns")) | _filled(typed_note=typed, columns=row.get("columns"))
        )
    notes = [text for text in entry.get("notes", ()) if text not in typed_notes(stored["captions"])]
    cells = {"captions": captions, "notes": notes + typed_notes(captions)}
    return without(entry, ["columns"]) | cells | _filled(columns=sheet.get("columns"))


def _filled(**values: object) -> Entry:
    return {key: value for key, value in values.items() if value}


def _number(cell: str, column: str, advice: str) -> float:
    try:
        number = float(cell.replace(",", ".").replace("\u2212", "-").removesuffix("%")) / (100 if "%" in cell else 1)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"has {cell!r} as its {column}, which is no number; {advice}")
    return number
