"""Which files of a folder are photos, and which hold their captions."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.imaging.formats import RAW_SUFFIXES, SUFFIXES, UNREAD_SUFFIXES
from diverse_asg.io.console import note

# The thumbnails, bins and snapshots that systems keep for themselves, in lower case.
SYSTEM_FOLDERS = frozenset(
    {
        *("@eadir", "#recycle", "#snapshot", "@sharebin", "@sharesnap"),  # Synology
        *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
        *("~snapshot", "~snapsht"),  # NetApp
        *("$recycle.bin", "system volume information"),  # Windows
        *("__macosx", "network trash folder"),  # macOS
        "lost+found",
    }
)
OLD_WINDOWS_BINS = ("RECYCLER", "RECYCLED")  # in other letters, these are words that a user may choose
CAPTION_SUFFIXES = (".txt", ".caption")  # in any case; the first that holds text is read
PICTURE_SUFFIXES = SUFFIXES | RAW_SUFFIXES | UNREAD_SUFFIXES
_PNG = "; export them as PNG to use them"
_MASK = re.compile(r"(.+)-(?:mask|cond)label\.png", re.IGNORECASE)  # as OneTrainer names them


@dataclass
class Skipped:
    """The pictures of a folder that are not captioned."""

    raw: list[Path] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)

    def notes(self) -> Iterator[str]:
        for files, one, many, advice in (
            (self.raw, "camera raw file", "camera raw files", "; export them as JPEG or TIFF to use them"),
            (self.unread, "picture in a format that we do not read", "pictures in formats that we do not read", _PNG),
            (self.masks, "mask of another photo", "masks of other photos", ""),
        ):
            if files:
                counted = f"1 {one} was" if len(files) == 1 else f"{len(files)} {many} were"
                examples = ", ".join({file.suffix.lower(): str(file) for file in reversed(files)}.values())
                yield f"{counted} passed over, such as {examples}{advice}"

    def report(self) -> None:
        for text in self.notes():
            note(f"note: {text}")


def photos_in(
    folder: Path, on_error: Callable[[InputError], None] | None = None, skipped: Skipped | None = None
) -> Iterator[Path]:
    """Recursively, sorted by name. A linked folder is read once.

    Hidden files, systems' own folders, and the pictures that `skipped` is told of are passed over.
    """
    skipped = skipped or Skipped()

    def refuse(error: OSError) -> None:
        refusal = InputError(f"{error.filename}: {error.strerror}")
        if on_error is None:
            raise refusal
        on_error(refusal)

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if _is_the_users(name))
        paths = list(map(Path(parent).joinpath, sorted(name for name in files if not name.startswith("."))))
        for path in paths:
            if (suffix := path.suffix.lower()) in RAW_SUFFIXES:
                skipped.raw.append(path)
            elif suffix in UNREAD_SUFFIXES:
                skipped.unread.append(path)
        photos = [path for path in paths if path.suffix.lower() in SUFFIXES and not path.is_fifo()]
        stems = {photo.stem for photo in photos}
        for photo in photos:
            if (mask := _MASK.fullmatch(photo.name)) and mask[1] in stems:
                skipped.masks.append(photo)
            else:
                yield photo


class CaptionFiles:
    """Finds a.txt, a.TXT or a.caption for a.jpg. It lists each folder once."""

    def __init__(self) -> None:
        self._by_stem = cache(_caption_files_in)

    def of(self, photo: Path) -> list[Path]:
        return self._by_stem(os.path.dirname(photo)).get(photo.stem, [])

    def with_text(self, photo: Path) -> Path | None:
        return next(filter(holds_text, self.of(photo)), None)


def holds_text(path: Path) -> bool:
    """Tools for data sets leave empty files as placeholders, some with a line end or a byte order mark."""
    return path.is_file() and bool(path.read_bytes().strip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe"))


def _caption_files_in(folder: str) -> dict[str, list[Path]]:
    files, parent = defaultdict[str, list[Path]](list), Path(folder)
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in sorted(os.listdir(folder or "."), key=lambda name: (name.lower(), name), reverse=True):
            stem, suffix = os.path.splitext(name)
            if suffix.lower() in CAPTION_SUFFIXES:
                files[stem].append(parent / name)
    return files


def _is_the_users(folder: str) -> bool:
    return not (folder.startswith(".") or folder.lower() in SYSTEM_FOLDERS or folder in OLD_WINDOWS_BINS)
