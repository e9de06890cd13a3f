"""Reading captions from a CSV file, as spreadsheets and pandas save it."""

from __future__ import annotations

import csv
import io
import math
import re
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.output.entries import Entry
from diverse_asg.output.exports import CSV_COLUMNS, as_typed

MAX_TITLE_LINES = 50
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")  # as R, Excel and pandas write it
_OTHER_HEADERS = {"file_name": "image", "filename": "image", "text": "caption"}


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
    names = [cell.replace("\ufeff", "").strip().lower() for cell in cells]
    return [name if _OTHER_HEADERS.get(name) in names else _OTHER_HEADERS.get(name, name) for name in names]


def _read_rows(lines: list[str], header: list[str], delimiter: str, path: Path, above: int) -> list[Entry]:
    if twice := [name for name in CSV_COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path}: row {above} names the column {twice[0]} twice")
    photos, number = dict[str, Entry](), above + 1
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(map(str.strip, cells)) and _header(cells) != header:  # joined files repeat their header
                _add_row(photos, header, [cell.strip() for cell in cells])
            number += 1
    except csv.Error:
        raise InputError(f'{path}: row {number} is not a whole row; a " inside a cell is written as ""') from None
    except InputError as error:
        raise InputError(f"{path}: row {number} {error}") from None
    for photo in photos.values():
        photo["captions"].sort(key=lambda caption: caption.pop("rank", math.inf))
    return list(photos.values())


def _add_row(photos: dict[str, Entry], header: list[str], cells: list[str]) -> None:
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
    numbers = {key: _number(row[key], key, advice) for key in filled}
    photo = photos.setdefault(image := as_typed(row["image"]), {"image": image, "captions": [], "notes": []})
    photo["captions"].append({"text": as_typed(row["caption"]), **numbers})
    if row.get("notes"):
        photo["notes"] = [as_typed(row["notes"])]


def _number(cell: str, column: str, advice: str) -> float:
    try:
        number = float(cell.replace(",", ".").replace("\u2212", "-").removesuffix("%")) / (100 if "%" in cell else 1)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"has {cell!r} as its {column}, which is no number; {advice}")
    return number
