"""What Hugging Face `datasets` needs of a folder, beyond its metadata.jsonl."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from diverse_asg.io.console import listed, note
from diverse_asg.output.entries import Entry, texts_of
from diverse_asg.output.exports import first_columns
from diverse_asg.output.recognition import is_outside
from diverse_asg.output.store import MAIN

METADATA = "metadata.jsonl"
METADATA_NAMES = (METADATA, "metadata.csv", "metadata.parquet")  # `datasets` reads every file of these names
HEIC = (".heic", ".heif", ".hif")  # `datasets` opens a file with Pillow, which needs a plug-in for these
# `datasets` takes a folder with such a word for a split or, if there is none, a file; it then loads only those.
_SPLIT_WORD = r"(^|[-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)"
_SPLIT_FOLDER, _SPLIT_FILE = re.compile(_SPLIT_WORD + "([-._ 0-9]|$)"), re.compile(_SPLIT_WORD + "[-._ 0-9]")
_Row = tuple[str, list[str], dict[str, Any]]  # a path, its captions and its further columns


def split_files(paths: Iterable[str]) -> set[str]:
    """The metadata files of these photos' splits. There are none unless every photo is in one."""
    files = set(map(_split_file, paths))
    return set() if MAIN in files else files


def by_file(entries: Iterable[Entry]) -> dict[str, Iterator[Entry]]:
    """Each caption stands in one file: that of its split if all photos have one, and else the top one."""
    coming, rows = iter(entries), list[_Row]()
    for entry in coming:
        if _split_file(entry["path"]) == MAIN:
            return {MAIN: chain(_entries(rows, MAIN), [entry], coming)}
        rows.append((entry["path"], texts_of(entry), first_columns(entry)))
    files = defaultdict[str, list[_Row]](list)
    for row in rows:
        files[_split_file(row[0])].append(row)
    return {name: _entries(rows, name) for name, rows in (files or {MAIN: []}).items()}


def _entries(rows: list[_Row], file: str) -> Iterator[Entry]:
    for path, texts, columns in rows:
        name = path.removeprefix(file.removesuffix(METADATA))
        yield {"path": name, "captions": [{"text": text} for text in texts], "columns": columns}


def metadata_files(folder: Path) -> list[str]:
    """The paths from the folder to all that `datasets` would find."""
    found = map(Path, glob.glob("**/metadata.*", root_dir=folder, recursive=True))
    return sorted(file.as_posix() for file in found if file.name in METADATA_NAMES)


def note_losses(metadata: Path, names: list[str]) -> None:
    """Says what `load_dataset("imagefolder", data_dir=...)` would get wrong about the photos of this export."""
    folder, splits = metadata.parent, set() if metadata.exists() else split_files(names)
    if outside := list(filter(is_outside, names)):
        note(f"note: `datasets` loads no photo outside {folder}, such as {outside[0]}; write above them")
    elif metadata.name == METADATA:
        ours = sorted(splits) or [METADATA]
        files = [glob.escape((folder / name).as_posix()) for name in ours]
        call = f'call load_dataset("imagefolder", data_files={(files if files[1:] else files[0])!r})'
        if not _is_found(folder, splits):
            note(f'note: `datasets` takes a name here with a word such as "train" or "test" for a split; {call}')
        if others := [folder / n for n in metadata_files(folder) if n not in ours and (_split_file(n) or not splits)]:
            note(f"note: `datasets` also reads {listed(others)}, and fails or doubles rows; move that away, or {call}")
    for name in (name for name in names if name.lower().endswith(HEIC)):
        note(f"note: {name}: `datasets` cannot open HEIC; save it as JPEG, or call pillow_heif.register_heif_opener()")


def _split_file(path: str) -> str:
    folders = path.split("/")[:-1]
    at = next((at for at, folder in enumerate(folders) if _SPLIT_FOLDER.search(folder)), None)
    return MAIN if at is None or is_outside(path) else "/".join([*folders[: at + 1], METADATA])


def _is_found(folder: Path, splits: Collection[str]) -> bool:
    on_disk = glob.glob("**", root_dir=folder, recursive=True)
    named = {name for name in on_disk if _SPLIT_FOLDER.search(os.path.basename(name)) and (folder / name).is_dir()}
    if named:
        return {Path(name, METADATA).as_posix() for name in named} == splits
    return not any(_SPLIT_FILE.search(os.path.basename(name)) for name in on_disk)
