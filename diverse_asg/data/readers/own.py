"""A user's own data: a.jpg beside a.txt, or a file of captions without photos. One caption a line."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from diverse_asg.data.records import SPLITS, Annotation, Sample, split_by_name
from diverse_asg.io.files import read_lines
from diverse_asg.io.folders import photos_in


def read_folder(folder: Path) -> Iterator[Sample]:
    """Subfolders named train, val and test give the splits; other photos are split by their names."""
    for photo in photos_in(folder):
        name = photo.relative_to(folder)
        files = [photo.with_suffix(suffix) for suffix in (".txt", ".TXT")]
        lines = next((read_lines(file) for file in files if file.is_file()), [])
        split = name.parts[0] if name.parts[0] in SPLITS else split_by_name(name.with_suffix("").as_posix())
        yield Sample(name.as_posix(), split, str(photo), [Annotation(line) for line in lines])


def read_captions(path: Path) -> Iterator[Sample]:
    for number, line in enumerate(read_lines(path), 1):
        yield Sample(str(number), "train", None, [Annotation(line)])
