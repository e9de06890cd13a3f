"""The store: a JSONL file with a photo a line. New lines are appended; any other change replaces the file whole."""

from __future__ import annotations

import errno
import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count, zip_longest
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import TypeAdapter, ValidationError

from diverse_asg.errors import InputError
from diverse_asg.io import permissions
from diverse_asg.io.console import note
from diverse_asg.io.files import replacing
from diverse_asg.output.entries import Entry, Settings, read_entry
from diverse_asg.result import VERSION

BUFFER = 2**20
EXPORT_MARK = b'{"exported": '  # opens a line that holds an export's checksum, and no photo
_OPENING = f'{{"version": {VERSION}, "image": "", "width": 0, "height": 0, "captions": [{{"text": "'


@dataclass(slots=True)
class Record:
    """The part of an entry that a later run needs."""

    version: Literal[1]
    image: str  # as it was typed
    width: int = 0
    height: int = 0
    sha256: str | None = None
    path: str | None = None  # from the folder of the store
    settings: Settings | None = None
    checked_with: Settings | None = None  # `check`'s settings, and a checksum of the `texts` that it was given
    txt_file: tuple[str, int] | None = None  # the name and checksum of the photo's own .txt file


RECORD = TypeAdapter(Record)


class Store:
    """Lines are numbered from 0. Change the file only under its lock, and only after reading it."""

    def __init__(self, path: Path, fingerprint: Callable[[bytes], object] = hash) -> None:
        """A caller that keeps the lines anyway may pass `bytes`, since comparing them is faster than hashing."""
        self.path, self.real, self._hash = path, Path(os.path.realpath(path)), fingerprint
        self.is_hidden = path.name.endswith(".store")  # and so holds no person's typing
        self.marks: dict[str, dict[str, Any]] = {}  # the last one of each exported file, by its name
        self.is_exported = False  # whether no photo has been added since the last mark
        self.unfinished = b""  # a last line that a kill or a full disk cut short
        self._last = b""
        self._hashes: list[object] = []  # of every line, since an editor takes no lock and file times may be coarse

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Those that hold a photo."""
        hashes, marks, is_exported, line, unfinished = list[object](), {}, False, b"", b""
        for number, line in enumerate(_lines_of(self.real)):
            hashes.append(self._hash(line))
            if not line.endswith(b"\n") and is_cut_short(line):
                unfinished = line
            elif self.is_hidden and line.startswith(EXPORT_MARK):
                mark, is_exported = decode(line, self.source(number)), True
                marks[mark["exported"]] = mark
            elif bare(line):
                is_exported = False
                yield number, line
        self._hashes, self._last, self.unfinished = hashes, line, unfinished
        self.marks, self.is_exported = marks, is_exported

    def entries(self) -> Iterator[Entry]:
        return (self.entry(number, line) for number, line in self.lines())

    def entry(self, number: int, line: bytes) -> Entry:
        return read_entry(decode(line, self.source(number)), self.source(number))

    def records(self) -> dict[int, Record]:
        """Much faster than `entries`, since no caption is built."""
        records, last = dict[int, Record](), None
        for number, line in self.lines():
            try:
                record = RECORD.validate_json(_without_captions(line) if self.is_hidden else line)
            except ValidationError:
                record = RECORD.validate_python(self.entry(number, line))
            if record.settings == last:
                record.settings = last  # one copy in memory
            records[number], last = record, record.settings
        return records

    def source(self, number: int) -> str:
        return f"{self.path}: line {number + 1}"

    def append(self, content: dict[str, Any]) -> None:
        """An entry, or an export's mark."""
        line = encode(content)
        with self.real.open("a+b") as file:
            self._end_last_line(file)
            file.write(line)
            self.is_exported = line.startswith(EXPORT_MARK)
            if self.is_exported:  # on the disk before the export is, or a power cut would read as an edit
                file.flush()
                os.fsync(file.fileno())
                self.marks[content["exported"]] = content
        self._hashes.append(self._hash(line))

    def _end_last_line(self, file: BinaryIO) -> None:
        """Cuts off a half-written line, and adds the line break that an editor left out."""
        end = file.seek(0, os.SEEK_END)
        file.seek(start := max(end - (len(self.unfinished) or 1), 0))
        if (last := file.read()) and last == self.unfinished:
            if not self.is_hidden:
                copy = keep_text(last, self.path)
                note(f"note: {self.path}: ended in a half-written result, which is now in {copy}")
            file.truncate(start)
            self._hashes.pop()
        elif last and not last.endswith(b"\n"):
            file.write(b"\n")
            self._hashes[-1:] = [self._hash(self._last + b"\n")]
        self.unfinished = b""

    def rewrite(self, changes: Mapping[int, bytes], keep: Callable[[dict[int, bytes]], None]) -> None:
        """Puts new lines in the place of old ones, which `keep` is given first. All others keep their bytes."""
        hashes, old, stamp = list(self._hashes), dict[int, bytes](), _stamp(self.real)
        changed = OSError(errno.EBUSY, "has changed since it was read, and is left as it is", str(self.path))

        def lines() -> Iterator[bytes]:
            for number, (line, known) in enumerate(zip_longest(_lines_of(self.real), self._hashes, fillvalue=b"")):
                if self._hash(line) != known:
                    raise changed
                if number in changes:  # with the byte order mark and the line ending that it had
                    old[number] = bare(line)
                    line = BOM_UTF8 * line.startswith(BOM_UTF8) + bare(changes[number]) + line[len(line.rstrip()) :]
                    hashes[number] = self._hash(line)
                self._last = line
                yield line

        with staged(self.real, lines()):
            keep(old)
            if _stamp(self.real) != stamp:
                raise changed
        self._hashes, self.is_exported = hashes, False

    def restart(self, lines: Iterable[bytes], copy_of: Path | None = None) -> None:
        """With these lines alone."""
        with staged(self.real, lines, copy_of):
            pass
        for _ in self.lines():
            pass


def encode(content: dict[str, Any]) -> bytes:
    return json.dumps(content).encode() + b"\n"


def bare(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()


def decode(line: bytes, source: str) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig"))
    except UnicodeError:
        raise InputError(f"{source} is not UTF-8 text; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        fault = f"goes wrong at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else "is too large"
        raise InputError(
            f"{source} is not one of our results (jsonl has one JSON object a line, and this one {fault})"
        ) from None


def is_cut_short(line: bytes) -> bool:
    """Whether it opens exactly as our lines do, and has no fault but that it stops."""
    try:
        json.loads(line)
    except json.JSONDecodeError as error:
        shape = re.sub(r'(?<="image": ")(?:[^"\\]|\\.?)*', "", error.doc, count=1)
        shape = re.sub(r'("width": |"height": )\d+', r"\g<1>0", shape)
        opens = any(opening.startswith(shape[: len(opening)]) for opening in (_OPENING, EXPORT_MARK.decode()))
        in_last_token = error.msg != "Extra data" and re.fullmatch(r"[\w.+\\-]*", error.doc[error.pos :])
        return line.isascii() and opens and bool(in_last_token or error.msg.startswith("Unterminated"))
    except (ValueError, RecursionError):
        pass
    return False


def hidden(file: Path, kind: str) -> Path:
    real = Path(os.path.realpath(file))
    return real.with_name(f".{real.name}.{kind}")


@contextmanager
def staged(path: Path, pieces: Iterable[bytes], copy_of: Path | None = None) -> Iterator[Path]:
    """Writes the pieces to a scratch file, which replaces `path` once the block has run without an error."""
    with replacing(Path(os.path.realpath(path)), copy_of, locked=True) as scratch:
        _write(scratch, pieces, "wb")
        yield scratch


def append_to(side_file: Path, text: bytes, copy_of: Path) -> None:
    with suppress(FileExistsError):
        permissions.create(side_file, copy_of)
    _write(side_file, [text], "ab")


def keep_text(text: bytes, file: Path) -> Path:
    """Adds lines that are about to leave a file to its copy, and gives that copy's path."""
    append_to(copy := file.with_name(f"{file.name}.replaced"), text + b"\n" * (not text.endswith(b"\n")), file)
    return copy


def keep_file(file: Path) -> Path:
    """Copies a whole file under a name that is free."""
    names = chain([f"{file.name}.replaced"], (f"{file.name}.{number}.replaced" for number in count(2)))
    copy = next(copy for name in names if not os.path.lexists(copy := file.with_name(name)))
    with staged(copy, _lines_of(file), file):
        return copy


def _without_captions(line: bytes) -> bytes:
    """They are nine tenths of a line. If it is not as we write lines, what is left is no JSON."""
    return line[: line.find(b', "captions": [')] + line[line.rfind(b', "diversity": {') :]


def _write(path: Path, pieces: Iterable[bytes], mode: str) -> None:
    with path.open(mode, buffering=BUFFER) as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def _lines_of(path: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), path.open("rb", buffering=BUFFER) as file:
        yield from file


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        return (status := path.stat()).st_ino, status.st_size, status.st_mtime_ns
    return None
