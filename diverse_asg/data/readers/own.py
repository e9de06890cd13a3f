"""A user's own data: a.jpg beside a.txt, or a file of captions without photos. One caption a line."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from diverse_asg.data.records import SPLITS, Annotation, Sample, split_by_name
from diverse_asg.errors import InputError
from diverse_asg.io.files import read_lines
from diverse_asg.io.folders import CaptionFiles, Skipped, photos_in

SPLIT_FOLDERS = {split: split for split in SPLITS} | {"valid": "val", "validation": "val"}


def read_folder(folder: Path) -> Iterator[Sample]:
    """Subfolders named for a split, in any case, give it; other photos are split by their names."""
    for photo, lines in _captioned(folder, Skipped(), []):
        name = photo.relative_to(folder)
        split = SPLIT_FOLDERS.get(name.parts[0].lower()) or split_by_name(name.with_suffix("").as_posix())
        yield Sample(name.as_posix(), split, str(photo), [Annotation(line) for line in lines])


def folder_notes(folder: Path) -> Iterator[str]:
    """What `read_folder` passes over."""
    skipped, unreadable = Skipped(), list[InputError]()
    for _ in _captioned(folder, skipped, unreadable):
        pass
    yield from (*skipped.notes(), *map(str, unreadable))
    if unreadable:
        yield f"caption files that could not be read, and were skipped: {len(unreadable)}"


def _captioned(folder: Path, skipped: Skipped, unreadable: list[InputError]) -> Iterator[tuple[Path, list[str]]]:
    files = CaptionFiles()
    for photo in photos_in(folder, skipped=skipped):
        try:
            yield photo, read_lines(file) if (file := files.with_text(photo)) else []
        except InputError as error:
            unreadable.append(error)


def read_captions(path: Path) -> Iterator[Sample]:
    for number, line in enumerate(read_lines(path), 1):
        yield Sample(str(number), "train", None, [Annotation(line)])
