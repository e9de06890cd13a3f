"""A user's own data: a.jpg beside a.txt, or a file of captions without photos. One caption a line."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from diverse_asg.data.records import SPLITS, Annotation, Sample, split_by_name
from diverse_asg.io.files import read_lines
from diverse_asg.io.folders import photos_in

SPLIT_FOLDERS = {split: split for split in SPLITS} | {"valid": "val", "validation": "val"}
CAPTION_SUFFIXES = (".txt", ".TXT", ".Txt", ".caption", ".CAPTION", ".Caption")  # the first that holds any is read


def read_folder(folder: Path) -> Iterator[Sample]:
    """Subfolders named for a split, in any case, give it; other photos are split by their names."""
    for photo in photos_in(folder):
        name = photo.relative_to(folder)
        files = [photo.with_suffix(suffix) for suffix in CAPTION_SUFFIXES]
        lines = next((found for file in files if file.is_file() and (found := read_lines(file))), [])
        split = SPLIT_FOLDERS.get(name.parts[0].lower()) or split_by_name(name.with_suffix("").as_posix())
        yield Sample(name.as_posix(), split, str(photo), [Annotation(line) for line in lines])


def raw_files(folder: Path) -> list[Path]:
    """The camera raw files that `read_folder` passes over."""
    found: list[Path] = []
    for _ in photos_in(folder, on_raw=found.append):
        pass
    return found


def read_captions(path: Path) -> Iterator[Sample]:
    for number, line in enumerate(read_lines(path), 1):
        yield Sample(str(number), "train", None, [Annotation(line)])
