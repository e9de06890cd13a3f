"""What Hugging Face `datasets` needs of a folder, beyond its metadata.jsonl."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from diverse_asg.io.console import note
from diverse_asg.io.endings import endings
from diverse_asg.io.places import path_from, place_of, sha256_of
from diverse_asg.output.entries import Entry

METADATA = "metadata.jsonl"
HEIC = (".heic", ".heif", ".hif")  # `datasets` opens a file with Pillow, which needs a plug-in for these
# `datasets` takes a folder with such a word for a split or, if there is none, a file; it then loads only those.
_SPLIT_WORD = r"(^|[-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)"
_SPLIT_FOLDER, _SPLIT_FILE = re.compile(_SPLIT_WORD + "([-._ 0-9]|$)"), re.compile(_SPLIT_WORD + "[-._ 0-9]")


def file_name(folder: Path, entry: Entry, place: str) -> str:
    """The path from the folder to the photo, or to a copy of it that lies inside."""
    with suppress(ValueError):  # a linked folder lies inside only by the name that it was given
        if place_of(typed := os.path.abspath(entry["image"])) == place_of(place):
            return Path(typed).relative_to(folder).as_posix()
    if not (Path(place_of(place)).is_relative_to(folder) and os.path.isfile(place)):
        copies = filter(os.path.isfile, (os.path.join(folder, *ending) for ending in endings(place_of(place))[1:]))
        place = next((copy for copy in copies if sha256_of(copy) == (entry.get("sha256") or sha256_of(place))), place)
    return path_from(folder, place)


def by_split(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Each split's folder needs a metadata file of its own. These are their names and rows."""
    files = defaultdict[str, list[Entry]](list)
    for entry in entries:
        if split := _split_of(entry["path"]):
            captions = [{"text": caption["text"]} for caption in entry["captions"]]
            files[f"{split}/{METADATA}"].append({"path": entry["path"][len(split) + 1 :], "captions": captions})
    return files


def note_losses(metadata: Path, names: list[str]) -> None:
    """Says what `load_dataset("imagefolder", data_dir=...)` would lose of the photos that the file names."""
    folder = metadata.parent
    if outside := [name for name in names if name.startswith("../") or os.path.isabs(name)]:
        note(f"note: `datasets` loads no photo outside {folder}, such as {outside[0]}; write above them")
    elif metadata.name == METADATA and not _is_found(folder, names):
        call = f'load_dataset("imagefolder", data_files={glob.escape(metadata.as_posix())!r})'
        note(f'note: `datasets` takes a name here with a word such as "train" or "test" for a split; call {call}')
    for name in (name for name in names if name.lower().endswith(HEIC)):
        note(f"note: {name}: `datasets` cannot open HEIC; save it as JPEG, or call pillow_heif.register_heif_opener()")


def _split_of(name: str) -> str | None:
    folders = name.split("/")[:-1]
    at = next((at for at, folder in enumerate(folders) if _SPLIT_FOLDER.search(folder)), None)
    return None if at is None or folders[0] in ("", "..") or ":" in folders[0] else "/".join(folders[: at + 1])


def _is_found(folder: Path, names: list[str]) -> bool:
    on_disk = glob.glob("**", root_dir=folder, recursive=True)
    splits = {name for name in on_disk if _SPLIT_FOLDER.search(Path(name).name) and (folder / name).is_dir()}
    if splits:
        return {Path(split).as_posix() for split in splits} == set(map(_split_of, names))
    return not any(_SPLIT_FILE.search(os.path.basename(name)) for name in on_disk)
