"""The `txt` format: a.txt for a.jpg, beside the photo or mirrored under a folder.

Each folder of .txt files has a hidden store, so that it can be moved, or captioned again, without the others.
"""

from __future__ import annotations

import errno
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io import permissions
from diverse_asg.io.console import tracked
from diverse_asg.io.files import write_bytes
from diverse_asg.io.folders import CaptionFiles, holds_text
from diverse_asg.io.places import path_from, place_of, sha256_of
from diverse_asg.output import migration
from diverse_asg.output.entries import Entry, Placed, Settings, is_from_model, redone
from diverse_asg.output.exports import text_file
from diverse_asg.output.settings import RunSettings
from diverse_asg.output.store import RECORD, Record, Store, encode, keep_text
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import STANDARD_OUTPUT, IsStale, Output, Target

STORE = ".diverse-asg.store"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # which would fail every later photo too
UNKNOWN = Record(1, "")


class _Folder:
    """Its store only grows, since runs beside the photos take no lock."""

    def __init__(self, path: Path, top: Path | None) -> None:
        self.store, self._records = Store(path / STORE), defaultdict[str, list[Record]](list)
        self.owners: dict[str, str] = {}  # the photo of each file, in this run
        self._migrated = [] if self.store.real.exists() else list(migration.text_entries(path, top))
        records = self.store.records(advice="or delete the file").values()
        for record in records or map(RECORD.validate_python, self._migrated):
            self._records[record.txt_file[0] if record.txt_file else ""].append(record)

    def record(self, file: Path) -> Record:
        """The last one, unless a kill kept its text from replacing an earlier one's."""
        records = self._records.get(file.name, [UNKNOWN])
        return ((records[1:] and self.from_model(file)) or records)[-1]

    def from_model(self, file: Path) -> list[Record]:
        """The records by which the file holds just what the model wrote."""
        exported = (file.name, zlib.crc32(file.read_bytes()) if file.is_file() else 0)
        return [record for record in self._records.get(file.name, ()) if record.txt_file == exported]

    def add(self, entry: Entry, copy_of: Path | None) -> None:
        if not self.store.real.exists():
            self.store.restart(map(encode, self._migrated), copy_of)
            self.store.path.with_name(migration.PHOTO_LIST).unlink(missing_ok=True)
        if copy_of:
            permissions.narrow(self.store.real, copy_of)
        self.store.append(entry)


class TextFiles(Output):
    def __init__(self, target: Target, tally: Tally, arguments: Sequence[str]) -> None:
        super().__init__(target, tally)
        self.top, self.root = None if target.path == STANDARD_OUTPUT else target.path, common_folder(arguments)
        self._mirror = cache(lambda path: self.top / mirrored(path or ".", self.root) if self.top else Path(path))
        self._real, self._folders = cache(os.path.realpath), cache(lambda real: _Folder(Path(real), self.top))
        self._caption_files, self.file = CaptionFiles(), cache(self._find_file)

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        todo, earlier = list[str](), list[Settings | None]()
        for image in tracked("checking", images, "photos"):
            with self._skipping_failure(image):
                if not self._claim(image):
                    continue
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

    def _folder(self, file: Path) -> _Folder:
        return self._folders(self._real(os.path.dirname(file)))

    def _claim(self, image: str) -> bool:
        """False for a photo that was named before."""
        file = self.file(image)
        if (owner := self._folder(file).owners.get(file.name)) and os.path.realpath(owner) != os.path.realpath(image):
            raise InputError(f"{image}: refused, because it would share {file} with {owner}")
        self._folder(file).owners[file.name] = image
        return not owner

    def _kept(self, image: str) -> Path | None:
        """The file that holds its captions, unless the photo is to do."""
        file = self.file(image)
        if self.target.overwrite or not (kept := self._caption_files.with_text(file)):
            if not os.access(next(filter(os.path.exists, file.absolute().parents)), os.W_OK):
                raise PermissionError(errno.EACCES, "its folder is read-only", file)
            return None
        if (sha256 := self._folder(kept).record(kept).sha256) and sha256_of(image) not in (sha256, None):
            if not self.target.redo:
                raise InputError(
                    f"{image}: has changed, or is another picture than {kept} was written for; "
                    "pass --redo with this photo, or delete that file, to caption it again"
                )
            if not self._was_written_for(kept, image):
                raise InputError(f"{image}: refused, because {kept} is of another picture; delete that file first")
        return None if self.target.redo else kept

    def _settings_of(self, file: Path, settings: RunSettings) -> Settings | None:
        """Where they are not known, the model's own text still shows whether it has the prefix."""
        folder, prefix = self._folder(file), settings.asked["prefix"].strip()
        if not (used := folder.record(file).settings) and prefix and folder.from_model(file):
            return settings.asked | ({} if file.read_bytes().startswith(prefix.encode()) else {"prefix": "another"})
        return used

    def _find_file(self, image: str) -> Path:
        folder, name = os.path.split(image)
        usual = self._mirror(folder) / name
        if self.top and self.target.redo:  # the first run may have mirrored a folder further up or down
            parts, sha256 = Path(os.path.abspath(image)).with_suffix(".txt").parts, sha256_of(image)
            files = [self.top.joinpath(*parts[at:]) for at in range(1, len(parts))]
            own = [file for file in files if self._was_written_for(file, image)]
            moved = [file for file in files if sha256 and self._folder(file).record(file).sha256 == sha256]
            deeper = [file for file in files if len(file.parts) > len(usual.parts) and file.parent.is_dir()]
            usual = [*own, *moved, *deeper, usual][0]
        present = (file for file in self._caption_files.of(usual) if file.suffix.lower() == ".txt")
        return next(present, None) or usual.with_suffix(".txt")

    def _was_written_for(self, file: Path, image: str) -> bool:
        return place_of(os.path.join(file.parent, self._folder(file).record(file).path or "")) == place_of(image)

    def add(self, results: Iterable[Placed]) -> None:
        for entry, place in results:
            with self._skipping_failure(place):
                self._write(entry, place, "has appeared since the run began")

    def replace(self, results: Sequence[Placed]) -> None:
        # Of two photos that would share a file, one with captions gets it.
        for entry, place in sorted(results, key=lambda result: not result[0]["captions"]):
            with self._skipping_failure(entry["image"]):
                if self.top is None and not os.path.isfile(place):
                    raise InputError(f"{entry['image']}: is not at {place}; pass --output with a folder for its file")
                if not self._claim(place):
                    raise InputError(f"{entry['image']}: stands twice, and its .txt file holds its first entry")
                if holds_text(self.file(place)) and _lines(self.file(place).read_bytes()) == _lines(text_file(entry)):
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
        checksum = zlib.crc32(text) if is_from_model(entry) else None
        about = {"path": path_from(folder.store.path.parent, place), "txt_file": [file.name, checksum]}
        folder.add(entry | about, file if file.exists() else self.target.source)
        write_bytes(file, text, self.target.source)
        self.tally.written += 1


def _lines(text: bytes) -> list[str]:
    return list(filter(None, map(str.strip, text.decode("utf-8-sig", errors="replace").splitlines())))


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
