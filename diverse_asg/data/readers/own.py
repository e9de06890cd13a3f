"""A user's own data: a.jpg beside a.txt, or a file of captions without photos. One caption a line."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from diverse_asg.data.records import SPLITS, Annotation, Sample, split_by_name
from diverse_asg.io.files import read_lines
from diverse_asg.io.folders import CaptionFiles, Skipped, photos_in

SPLIT_FOLDERS = {split: split for split in SPLITS} | {"valid": "val", "validation": "val"}


def read_folder(folder: Path) -> Iterator[Sample]:
    """Subfolders named for a split, in any case, give it; other photos are split by their names."""
    files = CaptionFiles()
    for photo in photos_in(folder):
        name = photo.relative_to(folder)
        lines = read_lines(file) if (file := files.with_text(photo)) else []
        split = SPLIT_FOLDERS.get(name.parts[0].lower()) or split_by_name(name.with_suffix("").as_posix())
        yield Sample(name.as_posix(), split, str(photo), [Annotation(line) for line in lines])


def skipped_pictures(folder: Path) -> Skipped:
    """Those that `read_folder` passes over."""
    for _ in photos_in(folder, skipped=(skipped := Skipped())):
        pass
    return skipped


def read_captions(path: Path) -> Iterator[Sample]:
    for number, line in enumerate(read_lines(path), 1):
        yield Sample(str(number), "train", None, [Annotation(line)])
