"""The `txt` format: a.txt for a.jpg, beside the photo or mirrored under a folder.

Each folder of .txt files has a hidden store, so that it can be moved, or captioned again, without the others.
"""

from __future__ import annotations

import errno
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io import permissions
from diverse_asg.io.console import note, progress
from diverse_asg.io.files import write_bytes
from diverse_asg.io.folders import CaptionFiles, holds_text
from diverse_asg.io.places import path_from, place_of, sha256_of
from diverse_asg.output import migration
from diverse_asg.output.entries import Entry, Placed, Settings, is_from_model, redone
from diverse_asg.output.exports import text_file
from diverse_asg.output.settings import RunSettings
from diverse_asg.output.store import RECORD, Record, Store, encode, keep_text
from diverse_asg.output.target import STANDARD_OUTPUT, IsStale, Output, Target

STORE = ".diverse-asg.store"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # which would fail every later photo too


class _Folder:
    """Its store only grows, since runs beside the photos take no lock. The last line that fits a file holds."""

    def __init__(self, path: Path, top: Path | None) -> None:
        self.store, self.real = Store(path / STORE), os.path.realpath(path)
        self._migrated = [] if self.store.real.exists() else list(migration.text_entries(path, top))
        try:
            records = self.store.records() or dict(enumerate(map(RECORD.validate_python, self._migrated)))
        except InputError as error:
            raise InputError(f"{error}; remove that line, or the file") from None
        self._records = defaultdict[str, dict[int, Record]](dict)
        for number, record in records.items():
            self._records[record.txt_file[0] if record.txt_file else ""][number] = record
        self._from_model = cache(self._lines_from_model)

    def record(self, file: Path) -> Record | None:
        records = list(self._records.get(file.name, {}).values())
        matching = self._matching(file).values() if len(records) > 1 else ()
        return [None, *records, *matching][-1]

    def is_from_model(self, file: Path) -> bool:
        return any(number in self._from_model() for number in self._matching(file))

    def _matching(self, file: Path) -> dict[int, Record]:
        exported = (file.name, zlib.crc32(file.read_bytes())) if file.is_file() else None
        return {n: record for n, record in self._records.get(file.name, {}).items() if record.txt_file == exported}

    def _lines_from_model(self) -> set[int]:
        lines = ((n, self.store.entry(n, line)) for n, line in self.store.lines())
        return {number for number, entry in list(enumerate(self._migrated)) or lines if is_from_model(entry)}

    def add(self, entry: Entry, copy_of: Path | None) -> None:
        if self._migrated and not self.store.real.exists():
            self.store.restart(map(encode, self._migrated))
            self.store.path.with_name(migration.PHOTO_LIST).unlink(missing_ok=True)
        self.store.path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            permissions.create(self.store.real)
        if copy_of:
            permissions.narrow(self.store.real, copy_of)
        self.store.append(entry)


class TextFiles(Output):
    def __init__(self, target: Target, fail: Callable[[InputError], None], arguments: Sequence[str]) -> None:
        super().__init__(target, fail)
        self.top, self.root = None if target.path == STANDARD_OUTPUT else target.path, common_folder(arguments)
        self._folders = cache(lambda path: _Folder(Path(path), self.top))
        self._mirror = cache(lambda path: self.top / mirrored(path or ".", self.root) if self.top else Path(path))
        self._caption_files, self._file = CaptionFiles(), cache(self._find_file)
        self._owners: dict[tuple[str, str], str] = {}  # the photo of each folder's file

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        todo, refusals, earlier = list[str](), list[InputError](), list[Settings | None]()
        with progress("checking", len(images), "photos") as advance:
            for image in images:
                try:
                    if self._claim(image):
                        if kept := self._kept(image):
                            earlier.append(self._settings_of(kept, settings))
                        else:
                            todo.append(image)
                except InputError as refusal:
                    refusals.append(refusal)
                except OSError as error:
                    refusals.append(_skipped(image, error.filename or self._file(image), error.strerror))
                advance(1)
        settings.resume(earlier, self.top or "the .txt files")
        for failure in refusals:
            self.fail(failure)
        self.done_before = len(earlier)
        if others := earlier.count(None):
            note(
                f"note: {others} photos have captions that this command did not write, and its options do not apply "
                "to them; --redo replaces them, and keeps a copy"
            )
        return todo

    def _folder(self, file: Path) -> _Folder:
        return self._folders(os.path.dirname(file))

    def _claim(self, image: str) -> bool:
        """False for a photo that was named before."""
        file = self._file(image)
        if (key := (self._folder(file).real, file.name)) not in self._owners:
            self._owners[key] = image
            return True
        if os.path.realpath(self._owners[key]) != os.path.realpath(image):
            raise InputError(f"{image}: refused, because it would share {file} with {self._owners[key]}")
        return False

    def _kept(self, image: str) -> Path | None:
        """The file that holds its captions, unless the photo is to do."""
        file = self._file(image)
        if self.target.overwrite or not (kept := self._caption_files.with_text(file)):
            if not os.access(next(filter(os.path.exists, file.absolute().parents)), os.W_OK):
                raise _skipped(image, file, "its folder is read-only")
            return None
        record = self._folder(file).record(kept)
        if record and record.sha256 and sha256_of(image) not in (record.sha256, None):
            if not self.target.redo:
                raise InputError(
                    f"{image}: has changed, or is another picture than {kept} was written for; "
                    "pass --redo with this photo, or delete that file, to caption it again"
                )
            if not self._is_at(kept, image):
                raise InputError(f"{image}: refused, because {kept} is of another picture; delete that file first")
        return None if self.target.redo else kept

    def _settings_of(self, file: Path, settings: RunSettings) -> Settings | None:
        """Where they are not known, the model's own text still shows whether it has the prefix."""
        folder, prefix = self._folder(file), settings.asked["prefix"].strip()
        if (record := folder.record(file)) and not record.settings and prefix and folder.is_from_model(file):
            return settings.asked | ({} if file.read_bytes().startswith(prefix.encode()) else {"prefix": "another"})
        return record.settings if record else None

    def _find_file(self, image: str) -> Path:
        folder, name = os.path.split(image)
        usual = self._mirror(folder) / name
        if self.top and self.target.redo:  # the first run may have mirrored a folder further up or down
            parts = Path(os.path.abspath(image)).with_suffix(".txt").parts
            files = [self.top.joinpath(*parts[at:]) for at in range(1, len(parts))]
            own = [f for f in files if self._is_at(f, image)] or [f for f in files if self._is_of(f, image)]
            deeper = [file for file in files if len(file.parts) > len(usual.parts) and file.parent.is_dir()]
            usual = [*own, *deeper, usual][0]
        present = (file for file in self._caption_files.of(usual) if file.suffix.lower() == ".txt")
        return next(present, None) or usual.with_suffix(".txt")

    def _is_at(self, file: Path, image: str) -> bool:
        record = self._folder(file).record(file)
        return bool(record and record.path and place_of(os.path.join(file.parent, record.path)) == place_of(image))

    def _is_of(self, file: Path, image: str) -> bool:
        record = self._folder(file).record(file)
        return bool(record and record.sha256 and record.sha256 == sha256_of(image))

    def add(self, results: Iterable[Placed]) -> int:
        return sum(self._attempt(self._write, entry, place) for entry, place in results)

    def replace(self, results: Sequence[Placed]) -> int:
        # Of two photos that would share a file, one with captions gets it.
        return sum(self._attempt(self._convert, *pair) for pair in sorted(results, key=lambda r: not r[0]["captions"]))

    def has_file(self, place: str) -> bool:
        return holds_text(self._file(place))

    def _attempt(self, write: Callable[[Entry, str], None], entry: Entry, place: str) -> bool:
        try:
            write(entry, place)
            return True
        except InputError as refusal:
            self.fail(refusal)
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            self.fail(_skipped(entry["image"], error.filename or self._file(place), error.strerror))
        return False

    def _convert(self, entry: Entry, place: str) -> None:
        if self.top is None and not os.path.isfile(place):
            raise InputError(f"{entry['image']}: is not at {place}; pass --output with a folder for its .txt file")
        if not self._claim(place):
            raise InputError(f"{entry['image']}: stands twice, and its .txt file holds its first entry")
        if holds_text(file := self._file(place)):
            lines = file.read_text("utf-8-sig", errors="replace").split("\n")
            if list(filter(None, map(str.strip, lines))) == text_file(entry).decode().splitlines():
                return  # it keeps its bytes
            if not self.target.overwrite:
                raise InputError(f"{file}: holds other captions; pass --overwrite to replace them")
        self._write(entry, place)

    def _write(self, entry: Entry, place: str) -> None:
        file, text = self._file(place), text_file(entry)
        folder = self._folder(file)
        if holds_text(file):
            # Another run's, or under a name that differs only in case on a disk that ignores case.
            if not (self.target.overwrite or self.target.redo):
                raise InputError(f"{entry['image']}: refused, because {file} has appeared since the run began")
            if (old := file.read_bytes()) != text and not folder.is_from_model(file):
                self.copies.append(keep_text(old, file))
            if self.target.redo:
                record = folder.record(file)
                entry = redone(entry, entry["image"], record.settings if record else None)
        about = {"path": path_from(Path(folder.real), place), "txt_file": [file.name, zlib.crc32(text)]}
        folder.add(entry | about, file if file.exists() else self.target.source)
        write_bytes(file, text, self.target.source)


def common_folder(arguments: Sequence[str]) -> str | None:
    """None if they lie on several drives."""
    paths = map(os.path.abspath, arguments)
    try:
        return os.path.commonpath([path if os.path.isdir(path) else os.path.dirname(path) for path in paths])
    except ValueError:
        return None


def mirrored(image: str, root: str | None) -> str:
    """A path under the output folder. Without a common root, it starts with a folder named for its drive."""
    if root is not None:
        return os.path.relpath(image, root)
    drive, rest = os.path.splitdrive(os.path.abspath(image))
    return os.path.join(*re.findall(r"[^\\/:?]+", drive), rest.lstrip(os.sep))


def _skipped(image: str, file: Path, cause: str | None) -> InputError:
    return InputError(f"{image}: skipped, because of {file}: {cause}")
