"""The `txt` format: a.txt for a.jpg, one caption a line, beside the photo or mirrored under a folder."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Sequence
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.console import progress
from diverse_asg.io.files import check_version, read_json, write_json, write_text
from diverse_asg.io.places import sha256_of
from diverse_asg.output.ledger import Ledger
from diverse_asg.output.records import Entry, Settings
from diverse_asg.output.sinks import REMEDY, encode
from diverse_asg.result import Result

VERSION = 1
SETTINGS = ".diverse-asg.json"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # which would fail every later photo too


class TextFiles:
    def __init__(self, arguments: Sequence[str], folder: Path | None, overwrite: bool) -> None:
        self.folder, self.overwrite, self.root, self.ledger = folder, overwrite, common_folder(arguments), Ledger()
        self.earlier, self.precisions = list[Settings](), set[str]()
        if folder is not None and (folder / SETTINGS).exists() and not overwrite:
            if not isinstance(before := read_json(folder / SETTINGS), dict):
                raise InputError(f"{folder / SETTINGS}: is damaged; {REMEDY}")
            check_version(before.get("version"), VERSION, folder / SETTINGS)
            self.earlier, self.precisions = [before], {str(before.get("precision"))}
        self._has_settings = bool(self.earlier)

    def target(self, image: str) -> Path:
        path = Path(image) if self.folder is None else self.folder / mirrored(image, self.root)
        return path.with_suffix(".txt")

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        owners: dict[str, str] = {}
        remaining: list[str | InputError] = []
        with progress("checking", len(images), "photos") as advance:
            for image in images:
                target = self.target(image)
                if (key := os.path.realpath(target)) not in owners:
                    owners[key] = image
                    remaining += [verdict] if (verdict := self._verdict(image, target)) else []
                elif os.path.realpath(owner := owners[key]) != os.path.realpath(image):
                    remaining.append(InputError(f"{image}: refused, because it would share {target} with {owner}"))
                advance(1)
        return remaining

    def _verdict(self, image: str, target: Path) -> str | InputError | None:
        """The photo if it is to do, None if it is done, or why it can be neither."""
        try:
            if self.overwrite or not holds_text(target):
                folder = next(filter(os.path.exists, target.absolute().parents))
                return image if os.access(folder, os.W_OK) else _skipped(image, target, "its folder is read-only")
            return self._verdict_on_text(image, target)
        except OSError as error:
            return _skipped(image, error.filename or target, error.strerror)

    def _verdict_on_text(self, image: str, target: Path) -> str | InputError | None:
        origin = self.ledger.origin(target)
        if origin and origin.sha256 and sha256_of(image) not in (origin.sha256, None):
            return InputError(
                f"{image}: has changed, or is another picture than {target} was written for; "
                "pass --redo with this photo, or delete that file, to caption it again"
            )
        self.precisions |= {origin.precision} if origin else set()
        return None

    def write(self, entry: Entry) -> None:
        result, target, text = entry.result, self.target(entry.place), lines_of(entry.result)
        try:
            self._make_way(result.image, target)
            if self.folder is not None and not self._has_settings and entry.content is None:
                write_json(self.folder / SETTINGS, {"version": VERSION, **entry.settings})
                self._has_settings = True
            write_text(target, text)
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            raise _skipped(result.image, target, error.strerror) from None
        try:
            self.ledger.add(target, entry, encode(text))
        except PermissionError as error:
            raise InputError(f"{result.image}: captioned, but {error.filename}: {error.strerror}") from None

    def _make_way(self, image: str, target: Path) -> None:
        # Another run's, or under a name that differs only in case on a disk that ignores case.
        if not self.overwrite and holds_text(target):
            raise InputError(f"{image}: refused, because {target} has appeared since the run began")

    def finish(self, settings: Settings) -> None:
        """Each file was whole as soon as it appeared."""


def lines_of(result: Result) -> str:
    """A line break inside a caption would make two of it."""
    return "".join(" ".join(caption.text.splitlines()) + "\n" for caption in result.captions)


def common_folder(arguments: Sequence[str]) -> str | None:
    """None if they lie on several drives."""
    paths = map(os.path.abspath, arguments)
    try:
        return os.path.commonpath([path if os.path.isdir(path) else os.path.dirname(path) for path in paths])
    except ValueError:
        return None


def mirrored(image: str, root: str | None) -> str:
    """A photo's path under the output folder. Without a common root, it starts with a folder named for its drive."""
    if root is not None:
        return os.path.relpath(image, root)
    drive, rest = os.path.splitdrive(os.path.abspath(image))
    return os.path.join(*re.findall(r"[^\\/:?]+", drive), rest.lstrip(os.sep))


def holds_text(path: Path) -> bool:
    """Tools for data sets leave empty files as placeholders, some with a line end or a byte order mark."""
    return path.is_file() and bool(path.read_text("utf-8-sig", errors="replace").strip())


def _skipped(image: str, file: Path, cause: str | None) -> InputError:
    return InputError(f"{image}: skipped, because of {file}: {cause}")
