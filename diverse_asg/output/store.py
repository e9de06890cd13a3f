"""The store: a JSONL file with a photo a line. New lines are appended; any other change replaces the file whole."""

from __future__ import annotations

import errno
import io
import json
import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.files import create_empty, replacing
from diverse_asg.io.paths import stamp_of
from diverse_asg.output.entries import Entry, Settings, read_entry

BUFFER = 2**20
CHANGED = "has changed since it was read, and is left as it is"
MAIN = ""  # in a mark, the name of the output itself, which may be renamed; other names lead from its folder
MARK_START = b'{"exported": '
FIRST_KEYS = (["version", "image", "width"], ["exported", "checksum", "format"])  # of an entry, and of a mark
_USUAL_KEYS = ["version", "image", "width", "height", "captions", "diversity"]
_CAPTIONS, _DIVERSITY = b', "captions": ', b', "diversity": {'


@dataclass(slots=True)
class ResultRecord:
    """The part of an entry that a later run needs."""

    version: Literal[1]
    image: str  # as it was typed
    width: int = 0
    height: int = 0
    sha256: str | None = None
    path: str | None = None  # from the folder of the store
    settings: Settings | None = None
    checked_with: Settings | None = None  # `check`'s settings, and a checksum of the `texts` that it was given
    txt_file: tuple[str, int | None] | None = None  # its name, and its checksum if the text is the model's own
    columns: dict[str, Any] | None = None
    written_back: tuple[int, int] | None = None


RESULT_RECORD = TypeAdapter(ResultRecord)


class _Unchanged(list[Any]):
    """Captions as they were read. `encode` writes their bytes again, which saves half the time of a conversion."""

    encoded: bytes


class ResultStore:
    """Lines are numbered from 0. A hidden store also holds marks, each with the checksum of an exported file."""

    def __init__(self, path: Path) -> None:
        self.path, self.real, self.is_hidden = path, Path(os.path.realpath(path)), path.name.endswith(".store")
        self.marks: dict[str, dict[str, Any]] = {}  # the last one of each exported file, by its name
        self.is_exported = False  # whether no photo has been added since the output's last mark
        self.unfinished = b""  # a last line that a kill or a full disk cut short
        self._offsets = {0: 0}  # of each line
        self._stamp = stamp_of(self.real)

    def has_changed(self) -> bool:
        """Other than through this object. Editors take no lock, so this is how we notice them."""
        return stamp_of(self.real) != self._stamp

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Those that hold a photo."""
        marks, is_exported, self.unfinished = {}, False, b""
        for number, line in enumerate(lines_of(self.real)):
            self._offsets[number + 1] = self._offsets[number] + len(line)
            if not line.endswith(b"\n") and is_cut_short(line):
                self.unfinished = line
            elif self.is_hidden and line.startswith(MARK_START):
                mark = decode(line, f"{self.path}: line {number + 1}")
                marks[mark["exported"]], is_exported = mark, mark["exported"] == MAIN
            elif bare(line):
                is_exported = False
                yield number, line
        self.marks, self.is_exported = marks, is_exported

    def entries(self) -> Iterator[Entry]:
        return (self.entry(number, line) for number, line in self.lines())

    def entry(self, number: int, line: bytes) -> Entry:
        source = f"{self.path}: line {number + 1}"
        return read_entry(decode(line, source), source)

    def line(self, number: int) -> bytes:
        """One that `lines` has passed."""
        with open(self.real, "rb", buffering=0) as file:
            if self._stamp and os.fstat(file.fileno()).st_ino != self._stamp[0]:
                raise InputError(f"{self.path}: was replaced while it was being read; try again")
            return file.read(self._offsets[number + 1] - file.seek(self._offsets[number]))

    def read(self, number: int) -> Entry:
        """The entry of such a line. Its captions must not be changed in place."""
        source = f"{self.path}: line {number + 1}"
        entry = read_entry(content := decode(line := self.line(number), source), source)
        if list(content)[:6] == _USUAL_KEYS and entry["captions"] == content["captions"] and line.isascii():
            with suppress(ValueError):  # a person's own key may hold a `diversity` too; then the rest is no JSON
                from_json(line[: (start := line.index(_CAPTIONS))] + line[(end := line.rindex(_DIVERSITY)) :])
                entry["captions"] = captions = _Unchanged(entry["captions"])
                captions.encoded = line[start:end]
        return entry

    def records(self, advice: str, checks_captions: bool = False) -> dict[int, ResultRecord]:
        """Much faster than `entries`, since no caption is built."""
        records, last = dict[int, ResultRecord](), None
        for number, line in self.lines():
            try:
                record = RESULT_RECORD.validate_json(line if checks_captions else _without_captions(line))
            except ValidationError:
                try:
                    record = RESULT_RECORD.validate_python(self.entry(number, line))
                except InputError as error:
                    raise InputError(f"{error}; mend or remove that line, {advice}") from None
            if record.settings == last:
                record.settings = last  # one copy in memory
            records[number], last = record, record.settings
        return records

    def append(self, content: dict[str, Any]) -> None:
        """Adds an entry or a mark, in the place of a half-written line."""
        line, was_unchanged = encode(content), not self.has_changed()
        with self.real.open("a+b") as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - (len(self.unfinished) or 1), 0))
            if (last := file.read()) and last == self.unfinished:
                if not self.is_hidden:
                    note(f"note: {self.path}: its half-written last result is now in {keep_text(last, self.path)}")
                file.truncate(start)
            elif last and not last.endswith(b"\n"):  # as editors leave it
                file.write(b"\n")
            file.write(line)
            is_mark = line.startswith(MARK_START)
            self.unfinished, self.is_exported = b"", is_mark and content["exported"] == MAIN
            if is_mark:  # on the disk before the export is, or a power cut would read as an edit
                _sync(file)
                self.marks[content["exported"]] = content
        self._stamp = stamp_of(self.real) if was_unchanged else self._stamp

    def rewrite(self, changes: Mapping[int, bytes], keep: Callable[[dict[int, bytes]], None]) -> None:
        """Puts new lines in the place of old ones, which `keep` is given first."""
        old = dict[int, bytes]()

        def change(number: int, line: bytes) -> bytes:
            old[number] = line
            return changes[number]

        self.edit(changes, change, lambda: keep(old))

    def edit(self, numbers: Container[int], change: Callable[[int, bytes], bytes], keep: Callable[[], None]) -> None:
        """Changes these lines, or removes those that `change` empties. All other bytes stay."""

        def lines() -> Iterator[bytes]:
            for number, line in enumerate(lines_of(self.real)):
                if number not in numbers:
                    yield line
                elif new := bare(change(number, bare(line))):  # with the byte order mark and line ending that it had
                    yield BOM_UTF8 * line.startswith(BOM_UTF8) + new + line[len(line.rstrip()) :]

        with staged(self.real, lines()):
            if not self.has_changed():
                keep()
            if self.has_changed():  # also while they were being kept
                raise OSError(errno.EBUSY, CHANGED, str(self.path))
        self._stamp = stamp_of(self.real)

    @contextmanager
    def restarting(self, copy_of: Path | None, marks: Sequence[dict[str, Any]] = ()) -> Iterator[BinaryIO]:
        """Yields a file for the new lines, which replaces the store once the block has run without an error."""
        with replacing(self.real, copy_of, locked=True) as scratch, scratch.open("ab", buffering=BUFFER) as file:
            file.writelines(map(encode, marks))
            yield file
            _sync(file)
        self.marks, self.is_exported, self.unfinished = {mark["exported"]: mark for mark in marks}, False, b""
        self._stamp = stamp_of(self.real)


def encode(content: dict[str, Any]) -> bytes:
    if isinstance(captions := content.get("captions"), _Unchanged):
        return encode(content | {"captions": 0}).replace(_CAPTIONS + b"0", captions.encoded, 1)
    return json.dumps(content).encode() + b"\n"


def bare(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()


def decode(line: bytes, source: str) -> Any:
    with suppress(ValueError):  # faster than json, but it refuses a byte order mark, and a name that is not UTF-8
        return from_json(line)
    try:
        return json.loads(line.decode("utf-8-sig"))
    except UnicodeError:
        raise InputError(f"{source} is not UTF-8 text; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        fault = f"goes wrong at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else "is too large"
        raise InputError(f"{source} is not one of our results (a line is one JSON object; this {fault})") from None


def is_cut_short(line: bytes) -> bool:
    """Whether it opens as our lines do, and has no fault but that it stops."""
    try:
        from_json(line := line.replace(b"\\ud", b"\\u0"))  # a lone surrogate is no fault
    except ValueError as error:
        if "EOF" in str(error) and line.startswith(b"{"):
            keys = list(from_json(line, allow_partial=True))[:3]
            return any(keys == first[: len(keys)] for first in FIRST_KEYS)
    return False


def hidden(file: Path, kind: str) -> Path:
    real = Path(os.path.realpath(file))
    return real.with_name(f".{real.name}.{kind}")


@contextmanager
def staged(path: Path, pieces: Iterable[bytes], copy_of: Path | None = None) -> Iterator[Path]:
    """Writes the pieces to a scratch file, which replaces `path` once the block has run without an error."""
    with replacing(Path(os.path.realpath(path)), copy_of, locked=True) as scratch:
        _write(scratch, pieces)
        yield scratch


def append_to(side_file: Path, pieces: Iterable[bytes], copy_of: Path) -> Path:
    with suppress(FileExistsError):
        create_empty(side_file, copy_of)
    _write(side_file, pieces)
    return side_file


def keep_text(text: bytes, file: Path) -> Path:
    """Adds lines that are about to leave a file to its copy, and gives that copy's path."""
    return append_to(file.with_name(f"{file.name}.replaced"), [text.removesuffix(b"\n"), b"\n"], file)


def _without_captions(line: bytes) -> bytes:
    """They are nine tenths of a line. If it is not as we write lines, it stays whole, or what is left is no JSON."""
    rest = line[: line.find(_CAPTIONS)] + line[line.rfind(_DIVERSITY) :]
    return rest if b'"sha256": ' in rest and b'"path": ' in rest else line


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    with path.open("ab", buffering=BUFFER) as file:
        file.writelines(pieces)
        _sync(file)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def lines_of(path: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), path.open("rb", buffering=BUFFER) as file:
        yield from file


def holds_bytes(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def file_checksum(path: Path) -> int:
    """0 for a file that is empty or missing."""
    checksum = 0
    with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        while piece := file.read(io.DEFAULT_BUFFER_SIZE):
            checksum = zlib.crc32(piece, checksum)
    return checksum
