"""What `--format` and `--output` ask for, how an entry is written there, and what became of each photo."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice, starmap
from pathlib import Path
from typing import BinaryIO, TypeVar

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress
from diverse_asg.io.folders import PICTURE_SUFFIXES
from diverse_asg.output import exports, image_folder, odvg, report
from diverse_asg.output.entries import FILE_KEYS, Entry, Placed, Settings, without, without_removed_words
from diverse_asg.output.exports import CocoIds
from diverse_asg.output.recognition import Locator
from diverse_asg.output.settings import RunSettings
from diverse_asg.output.store import ResultRecord

T = TypeVar("T")
BY_SUFFIX = {".jsonl": "jsonl", ".json": "json", ".csv": "csv", ".html": "html", ".htm": "html"}
FORMATS = (*exports.EXPORTS, "coco-results", "txt")
TABLE_SUFFIXES = ("", ".txt", ".text", ".log", ".out")
WHOLE = ("json", "jsonl")  # the formats that show all of an entry
BY_PATH = ("imagefolder", "odvg")  # those that lead a trainer from their folder to each photo
STANDARD_OUTPUT = Path("-")
IsStale = Callable[[str, ResultRecord], bool]  # whether a photo must be done again, although it has this record


@dataclass
class Tally:
    written: int = 0
    done_before: int = 0
    without_captions: int = 0
    without_boxes: int = 0
    unreviewed: int = 0
    changed_since: int = 0  # in the file that they were read from, and that is written back to
    refused: list[InputError] = field(default_factory=list)  # one for each photo that failed

    def fail(self, error: object) -> None:
        self.refused.append(InputError(str(error)))  # a new error, since a traceback would keep the photo in memory
        note(f"error: {error}")

    @contextmanager
    def skipping_failure(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.fail(error)

    def without_failures(self, outcomes: Iterable[T | InputError], title: str, count: int) -> Iterator[T]:
        """Shows progress through the `count` photos that are left to do."""
        with progress(title, self.done_before + count, "photos", self.done_before) as advance:
            for outcome in outcomes:
                if isinstance(outcome, InputError):
                    self.fail(outcome)
                else:
                    yield outcome
                advance(1)

    def summary(self, verb: str, hint: str = "") -> str:
        others = {
            f"already done{hint}": self.done_before,
            "left as they were changed after they were read": self.changed_since,
            "left out for having no captions": self.without_captions,
            "left out for having no phrase with a box": self.without_boxes,
            "left out as not reviewed": self.unreviewed,
        }
        counted = "".join(f"{count} {what}, " for what, count in others.items() if count)
        return f"{self.written} {verb}, {counted}{len(self.refused)} failed"


@dataclass(frozen=True)
class Target:
    asked_format: str | None
    path: Path | None
    overwrite: bool = False
    redo: bool = False
    annotations: Path | None = None  # that `coco-results` takes its ids from
    source: Path | None = None  # that the results are read from; what is written is no more readable
    columns: dict[str, None] = field(default_factory=dict)  # of the results that were read; a header needs them first

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")
        if self.annotations and self.format != "coco-results":
            raise InputError("--ids is only for --format coco-results")

    @property
    def format(self) -> str:
        return self.asked_format or BY_SUFFIX.get(self.path.suffix.lower() if self.path else "", "table")

    @property
    def usual_count(self) -> int | None:
        """COCO's own scorer refuses more than one caption a photo."""
        return 1 if self.format == "coco-results" else None

    @cached_property
    def file(self) -> Path | None:
        """None for standard output."""
        if (path := self.path) is None or path == STANDARD_OUTPUT:
            return None
        if self.format == "imagefolder" and (path.is_dir() or not (path.suffix or path.exists())):
            return path / image_folder.METADATA
        if path.is_dir() or path.suffix.lower() in PICTURE_SUFFIXES:
            raise InputError(f"{path}: names a folder or a picture; only txt and imagefolder take a folder as --output")
        if not self.asked_format and path.suffix.lower() not in (*BY_SUFFIX, *TABLE_SUFFIXES):
            raise InputError(f"{path}: we write no {path.suffix} files; take {', '.join(BY_SUFFIX)}, or pass --format")
        return path

    @cached_property
    def ids(self) -> CocoIds:
        return CocoIds(self.annotations)

    def export(self, one_photo: bool, to_file: bool) -> exports.Export:
        if self.format == "coco-results":
            return partial(exports.coco_results, ids=self.ids)
        if self.format == "csv":
            return partial(exports.csv_table, columns=self.columns, for_excel=to_file)
        return exports.json_object if self.format == "json" and one_photo else exports.EXPORTS[self.format]

    def add_columns(self, records: Iterable[ResultRecord]) -> None:
        self.columns.update((name, None) for record in records for name in record.columns or ())

    def path_to(self, entry: Entry, place: str, locator: Locator) -> str:
        return locator.path_inside(entry, place) if self.format in BY_PATH else locator.path(place)

    def as_written(self, entry: Entry, place: str, locator: Locator) -> Entry:
        """With all that its export needs of the photo."""
        entry = entry if self.format in WHOLE else without_removed_words(entry)
        entry = entry | {"path": self.path_to(entry, place, locator)}
        return entry | {"thumbnail_jpeg": report.thumbnail_of(place)} if self.format == "html" else entry


class ResultWriter:
    """Takes entries, and knows which photos are done. What is there stays until there is something to write."""

    def __init__(self, target: Target, tally: Tally, folder: Path) -> None:
        self.target, self.tally, self.locator = target, tally, Locator(folder.resolve())
        self.copies: list[Path] = []  # of text that was replaced

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        return list(filter(self.admits, images))

    def count_done(self, used: Sequence[Settings | None]) -> None:
        """`used` has the settings of each photo that is done already, where they are known."""
        self.tally.done_before = len(used)
        if others := sum(not settings for settings in used):
            note(
                f"note: {others} photos have captions that this command did not write, and its options do not apply "
                "to them; --redo replaces them, and keeps a copy"
            )

    def admits(self, image: str) -> bool:
        with self.tally.skipping_failure():
            if self.target.format == "coco-results":
                self.target.ids.claim(image)
            return True
        return False

    def add(self, results: Iterable[Placed]) -> None:
        """Writes each as it comes."""
        raise NotImplementedError

    def replace(self, results: Iterable[Placed]) -> None:
        """Writes a finished set of results."""
        if entries := unless_empty(results):
            self.add(entries)

    def _counted(self, entry: Entry, place: str) -> Entry:
        if self.target.format == "odvg" and not any(odvg.groundings(entry)):
            self.tally.without_boxes += 1
        else:
            self.tally.written += 1
        return self.target.as_written(entry, place, self.locator)


class StreamWriter(ResultWriter):
    """Standard output, a pipe or a device, which cannot be resumed."""

    def __init__(self, target: Target, tally: Tally, file: BinaryIO, export: exports.Export) -> None:
        super().__init__(target, tally, Path())
        self.file, self.export = file, export

    def add(self, results: Iterable[Placed]) -> None:
        entries = unless_empty(starmap(self._counted, results))  # before any header, since the model may fail to load
        if entries and self.target.format in WHOLE:
            entries = (without(entry, FILE_KEYS) for entry in entries)
        for piece in self.export(entries or ()):
            self.file.write(exports.as_bytes(piece))
            self.file.flush()


def unless_empty(items: Iterable[T]) -> Iterator[T] | None:
    first = list(islice(coming := iter(items), 1))
    return chain(first, coming) if first else None
