"""The `txt` format: a.txt for a.jpg, beside the photo or mirrored under a folder, with a hidden store per folder."""

from __future__ import annotations

import errno
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, tracked
from diverse_asg.io.files import narrow_permissions, write_bytes
from diverse_asg.io.folders import PICTURE_SUFFIXES, CaptionFiles, holds_text
from diverse_asg.io.locks import locked
from diverse_asg.io.paths import place_of, sha256_of
from diverse_asg.output import migration
from diverse_asg.output.entries import (
    WRITTEN_BACK,
    Entry,
    Placed,
    Settings,
    is_from_model,
    merged,
    redone,
    updated,
    without_removed_words,
)
from diverse_asg.output.exports import text_file
from diverse_asg.output.recognition import Locator, is_outside
from diverse_asg.output.settings import RunSettings
from diverse_asg.output.store import RESULT_RECORD, ResultRecord, ResultStore, encode, file_checksum, keep_text
from diverse_asg.output.target import STANDARD_OUTPUT, IsStale, ResultWriter, Tally, Target

STORE = ".diverse-asg.store"
UNKNOWN = ResultRecord(1, "")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # which would fail every later photo too


class TextStore:
    """Each folder has its own, so that it can move without the others.

    A run only adds to it, since runs beside the photos take no lock, and tidies it at the end.
    """

    def __init__(self, path: Path, top: Path | None) -> None:
        self.path, self.locator = path, Locator(path)
        self.owners: dict[str, str] = {}  # the photo of each file, in this run
        self._migrated = [] if (path / STORE).exists() else list(migration.text_entries(path, top))
        self._read()
        self._needs_tidying = bool(self._records)

    def _read(self) -> None:
        self.store, self._by_name, self._has_grown = (
            ResultStore(self.path / STORE),
            defaultdict[str, list[int]](list),
            False,
        )
        self._records = self.store.records(advice="or delete the file")
        self._by_digest = {record.sha256: number for number, record in self._records.items() if record.sha256}
        self._records = self._records or dict(enumerate(map(RESULT_RECORD.validate_python, self._migrated)))
        for number, record in self._records.items():
            self._by_name[_file_name(record)].append(number)

    def record(self, file: Path) -> ResultRecord:
        return self._records[self._number(file)] if file.name in self._by_name else UNKNOWN

    def _number(self, file: Path) -> int:
        """The last one, unless a kill kept its text from replacing an earlier one's."""
        numbers = self._by_name[file.name]
        return ((numbers[1:] and self.from_model(file)) or numbers)[-1]

    def from_model(self, file: Path) -> list[int]:
        """The records by which the file holds just what the model wrote."""
        numbers = self._by_name.get(file.name, [])
        exported = (file.name, file_checksum(file) if numbers and file.is_file() else 0)
        return [number for number in numbers if self._records[number].txt_file == exported]

    def photo_of(self, record: ResultRecord) -> str:
        return place_of(os.path.join(self.path, record.path or ""))

    def follow(self, file: Path, image: str, sha256: str | None) -> None:
        """A renamed photo takes its record along, and also its file if that was left behind alone."""
        if (number := self._by_digest.get(sha256 or "")) is None or self.record(file).sha256 == sha256:
            return
        old = self.path / _file_name(record := self._records[number])
        if self.from_model(file) or old.name == file.name or sha256_of(self.photo_of(record)) == sha256:
            return
        if not holds_text(file):
            if old not in self.left_behind or not holds_text(old):
                return
            old.replace(file)
        about: Entry = {"path": self.locator.path(image), "txt_file": (file.name, (record.txt_file or (0, None))[1])}
        self.add(updated(self.store.read(number), {"image": image}) | about, None)
        self._by_name[file.name].append(key := -len(self._records))  # which is no line's number
        self._records[key] = replace(record, **about)

    @cached_property
    def left_behind(self) -> set[Path]:
        """The files that no photo has any more."""
        photos = (other for other in self.path.glob("*") if other.suffix.lower() in PICTURE_SUFFIXES)
        stems = {photo.stem for photo in photos}
        unclaimed = (self.path / name for name in self._by_name if name not in self.owners)
        return {f for f in unclaimed if f.stem not in stems and not os.path.isfile(self.photo_of(self.record(f)))}

    def add(self, entry: Entry, copy_of: Path | None) -> None:
        if not self.store.real.exists():
            with self.store.restarting(copy_of) as file:
                file.writelines(map(encode, self._migrated))
            self.store.path.with_name(migration.PHOTO_LIST).unlink(missing_ok=True)
        narrow_permissions(self.store.real, copy_of)
        self.store.append(entry)
        self._has_grown = True

    def tidy(self) -> None:
        """Leaves no words in the store that were taken out of their file, or whose file is gone."""
        if not (self._needs_tidying and self.store.real.exists()):
            return
        if self._has_grown:
            self._read()
        changes = dict[int, bytes]()
        for file in map(self.path.joinpath, filter(None, self._by_name)):
            changes |= dict.fromkeys({*self._by_name[file.name]} - {self._number(file)}, b"")
            changes |= {} if self.from_model(file) else self._caught_up(file)
        if changes:
            with locked(self.store.path):
                self.store.edit(changes, lambda number, _: changes[number], lambda: None)

    def _caught_up(self, file: Path) -> dict[int, bytes]:
        """The new line of the file's record, if it needs one."""
        entry = self.store.read(number := self._number(file))
        texts = caption_lines(file.read_bytes()) if file.is_file() else []
        if not (texts or (WRITTEN_BACK in entry and os.path.isfile(self.photo_of(self.record(file))))):
            return {number: b""}
        new = without_removed_words(merged({"captions": [{"text": text} for text in texts]}, entry))
        return {} if new == entry or not entry["captions"] else {number: encode(new | {"txt_file": [file.name, None]})}


def _file_name(record: ResultRecord) -> str:
    return record.txt_file[0] if record.txt_file else ""


def caption_lines(text: bytes) -> list[str]:
    return list(filter(None, map(str.strip, text.decode("utf-8-sig", errors="replace").splitlines())))


class TextFileWriter(ResultWriter):
    def __init__(self, target: Target, tally: Tally, arguments: Sequence[str]) -> None:
        self.top, self.root = None if target.path == STANDARD_OUTPUT else target.path, common_folder(arguments)
        super().__init__(target, tally, self.top or Path())
        self._real, self._folders = cache(os.path.realpath), dict[str, TextStore]()
        self._caption_files, self.file, self._mirror = CaptionFiles(), cache(self._find_file), cache(self._find_folder)

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        claimed, todo, earlier = list[str](), list[str](), list[Settings | None]()
        for image in images:
            with self._skipping_failure(image):
                claimed += [image] * self._claim(image)
        for image in tracked("checking", claimed, "photos"):
            with self._skipping_failure(image):
                if kept := self._kept(image):
                    earlier.append(self._settings_of(kept, settings))
                else:
                    todo.append(image)
        settings.resume(earlier, self.top or "the .txt files")
        self.count_done(earlier)
        return todo

    @contextmanager
    def _skipping_failure(self, image: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.tally.fail(error)
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            self.tally.fail(f"{image}: skipped, because of {error.filename or 'its .txt file'}: {error.strerror}")

    def _folder(self, file: Path) -> TextStore:
        if (real := self._real(os.path.dirname(file))) not in self._folders:
            self._folders[real] = TextStore(Path(real), self.top)
        return self._folders[real]

    def is_beside(self, image: str) -> bool:
        return str(self._folder(self.file(image)).path) == self._real(os.path.dirname(image))

    def _claim(self, image: str) -> bool:
        """False for a photo that was named before."""
        owners = self._folder(file := self.file(image)).owners
        if (owner := owners.get(file.name)) and os.path.realpath(owner) != os.path.realpath(image):
            raise InputError(f"{image}: refused, because it would share {file} with {owner}")
        owners[file.name] = image
        return not owner

    def _kept(self, image: str) -> Path | None:
        """The file that holds its captions, unless the photo is to do."""
        folder = self._folder(file := self.file(image))
        sha256 = sha256_of(image) if holds_text(file) or folder.left_behind else None
        folder.follow(file, image, sha256)
        if self.target.overwrite or not holds_text(file):
            if not os.access(next(filter(os.path.exists, file.absolute().parents)), os.W_OK):
                raise PermissionError(errno.EACCES, "its folder is read-only", file)
            return None
        if (record := folder.record(file)).sha256 and sha256 not in (record.sha256, None):
            self._refuse_unless_its_own(file, image, folder.photo_of(record))
        return None if self.target.redo else file

    def _refuse_unless_its_own(self, file: Path, image: str, written_for: str) -> None:
        """The file was written for another picture. Beside the photo, it is still the photo's if no other has it."""
        is_in_place = written_for == place_of(image)
        is_its_own = self.is_beside(image) and (is_in_place or not os.path.isfile(written_for))
        cause = f"{image}: has changed, or is another picture than {file} was written for"
        if self.target.redo:
            if not (is_in_place or is_its_own):
                raise InputError(f"{image}: refused, because {file} is of another picture; delete that file first")
        elif is_its_own:
            note(f"note: {cause}; it keeps that file, and --redo captions it again")
        else:
            raise InputError(f"{cause}; pass --redo with this photo, or delete that file, to caption it again")

    def _settings_of(self, file: Path, settings: RunSettings) -> Settings | None:
        """Where they are not known, the model's own text still shows whether it has the prefix."""
        folder, prefix = self._folder(file), settings.asked["prefix"].strip()
        if not (used := folder.record(file).settings) and prefix and folder.from_model(file):
            return settings.asked | ({} if file.read_bytes().startswith(prefix.encode()) else {"prefix": "another"})
        return used

    def _find_folder(self, photos: str) -> Path:
        """A conversion names no folder to mirror, so there a photo in the output folder has its file beside it."""
        if not self.top or (self.target.source and Path(photos).is_relative_to(self.locator.folder)):
            return Path(photos)
        return self.top / mirrored(photos or ".", self.root)

    def _find_file(self, image: str) -> Path:
        """The one that is read for the photo, if there is any."""
        folder, name = os.path.split(image)
        usual = self._mirror(folder) / name
        if self.top and self.target.redo:  # the first run may have mirrored a folder further up or down
            parts, sha256 = Path(os.path.abspath(image)).with_suffix(".txt").parts, sha256_of(image)
            files = [self.top.joinpath(*parts[at:]) for at in range(1, len(parts))]
            records = {file: self._folder(file).record(file) for file in files}
            recorded = [file for file in files if self._folder(file).photo_of(records[file]) == place_of(image)]
            moved = [file for file in files if sha256 and records[file].sha256 == sha256]
            deeper = [file for file in files if len(file.parts) > len(usual.parts) and file.parent.is_dir()]
            usual = [*recorded, *moved, *deeper, usual][0]
        present = self._caption_files.of(usual)
        placeholders = (file for file in present if file.suffix.lower() == ".txt")
        return next(chain(filter(holds_text, present), placeholders), None) or usual.with_suffix(".txt")

    def add(self, results: Iterable[Placed]) -> None:
        for entry, place in results:
            with self._skipping_failure(place):
                self._write(entry, place, "has appeared since the run began")
        self._tidy()

    def replace(self, results: Iterable[Placed]) -> None:
        emptied = list[Placed]()
        for entry, place in ((entry, self._copy_inside(entry, place)) for entry, place in results):
            if entry["captions"]:
                self._replace(entry, place)
            else:
                emptied.append((entry, place))
        for entry, place in emptied:  # last, since of two photos that would share a file, one with captions gets it
            file = self.file(place)
            is_there = file.is_file() if self.target.overwrite else holds_text(file)
            if is_there and file.name not in self._folder(file).owners:
                self._replace(entry, place)
            else:
                self.tally.without_captions += 1
        self._tidy()

    def _copy_inside(self, entry: Entry, place: str) -> str:
        """The photo, or its copy in the output folder."""
        if self.top and not is_outside(path := self.locator.path_inside(entry, place)):
            return os.path.join(self.locator.folder, path)
        return place

    def _replace(self, entry: Entry, place: str) -> None:
        with self._skipping_failure(entry["image"]):
            if self.top is None and not os.path.isfile(place):
                raise InputError(f"{entry['image']}: is not at {place}; pass --output with a folder for its file")
            if not self._claim(place):
                raise InputError(f"{entry['image']}: stands twice, and its .txt file holds its first entry")
            file = self.file(place)
            if holds_text(file) and caption_lines(file.read_bytes()) == caption_lines(text_file(entry)):
                self._folder(file).follow(file, place, entry.get("sha256"))
                self.tally.written += 1  # it keeps its bytes
            else:
                self._write(entry, place, "holds other captions; pass --overwrite to replace them")

    def _write(self, entry: Entry, place: str, if_present: str) -> None:
        file, text = self.file(place), text_file(entry)
        folder = self._folder(file)
        if holds_text(file):
            if not (self.target.overwrite or self.target.redo):
                raise InputError(f"{entry['image']}: refused, because {file} {if_present}")
            if (old := file.read_bytes()) != text and not folder.from_model(file):
                self.copies.append(keep_text(old, file))
            if self.target.redo:
                entry = redone(entry, entry["image"], folder.record(file).settings)
        checksum = zlib.crc32(text) if text and is_from_model(entry) else None
        about = {"path": folder.locator.path(place), "txt_file": [file.name, checksum]}
        folder.add(without_removed_words(entry) | about, file if file.exists() else self.target.source)
        if text:
            write_bytes(file, text, self.target.source)
        else:  # kohya's scripts stop at an empty file
            file.unlink(missing_ok=True)
        self.tally.written += 1

    def _tidy(self) -> None:
        for folder in self._folders.values():
            try:
                folder.tidy()
            except (InputError, OSError) as error:  # another run is at work there, or the folder is read-only
                note(f"note: {folder.store.path}: still holds captions that are no longer in the files ({error})")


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
