"""From `--format` and `--output` to a sink."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from diverse_asg.errors import InputError
from diverse_asg.output.formats import FORMATS, JsonLines
from diverse_asg.output.journal import JournalledFile
from diverse_asg.output.json_lines import JsonLinesFile
from diverse_asg.output.sinks import Sink, Stream
from diverse_asg.output.text_files import TextFiles
from diverse_asg.photo import RAW_SUFFIXES, SUFFIXES

BY_SUFFIX = {".jsonl": "jsonl", ".json": "json", ".csv": "csv", ".html": "html", ".htm": "html"}
BUSY = "another run is writing to it"


@dataclass(frozen=True)
class Destination:
    format: str | None
    path: Path | None
    overwrite: bool

    @property
    def shows_notes(self) -> bool:
        """Whether a person sees each result's notes as they come, and so need not be told twice."""
        return self.path is None and self.format in (None, "table") and sys.stdout.isatty()

    @contextmanager
    def open(self, arguments: Sequence[str]) -> Iterator[Sink]:
        path = None if self.path == Path("-") else self.path
        name = self.format or BY_SUFFIX.get(path.suffix.lower() if path else "", "table")
        with ExitStack() as stack:
            if name == "txt":
                yield self._text_files(arguments, path, stack)
                return
            one_photo = len(arguments) == 1 and not os.path.isdir(arguments[0])
            form = JsonLines if name == "json" and one_photo else FORMATS[name]
            if path is None:
                yield Stream(sys.stdout.buffer, form(None))
            elif path.is_dir() or path.suffix.lower() in SUFFIXES | RAW_SUFFIXES:
                raise InputError(f"{path}: names a folder or a picture; --output takes a folder only with --format txt")
            elif path.exists() and not path.is_file():
                yield Stream(stack.enter_context(path.open("wb")), form(None))
            else:
                real = Path(os.path.realpath(path))
                stack.enter_context(_only_writer(real.with_name(f".{real.name}.lock"), path))
                file = stack.enter_context(path.open("a+b"))
                _lock_all_names(file, path)
                sink = JsonLinesFile if name == "jsonl" else JournalledFile
                yield sink(file, path, form(real.parent), self.overwrite)

    def _text_files(self, arguments: Sequence[str], folder: Path | None, stack: ExitStack) -> TextFiles:
        if folder is not None:
            if folder.is_file():
                raise InputError(f"{folder}: is a file, but the txt format needs a folder as --output")
            stack.enter_context(_only_writer(folder / ".diverse-asg.lock", folder))
        return TextFiles(arguments, folder, self.overwrite)


@contextmanager
def _only_writer(lock_file: Path, output: Path) -> Iterator[None]:
    try:
        lock = FileLock(lock_file, timeout=0).acquire()
    except Timeout:
        raise InputError(f"{output}: {BUSY}") from None
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            lock_file.unlink()


def _lock_all_names(file: BinaryIO, output: Path) -> None:
    """A hard link has a lock file of its own, so the file itself is locked too, where the system can."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{output}: {BUSY}") from None
        except OSError:  # a network drive without locks
            pass
