"""From `--format` and `--output` to a sink."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from diverse_asg.errors import InputError
from diverse_asg.output.formats import FORMATS, JsonLines
from diverse_asg.output.journal import JournalledFile
from diverse_asg.output.sinks import JsonLinesFile, Sink, Stream
from diverse_asg.output.text_files import TextFiles
from diverse_asg.photo import SUFFIXES

BY_SUFFIX = {".jsonl": "jsonl", ".json": "json", ".csv": "csv", ".html": "html", ".htm": "html"}


@dataclass(frozen=True)
class Destination:
    format: str | None
    path: Path | None
    overwrite: bool

    @contextmanager
    def open(self, arguments: Sequence[str], settings: dict[str, Any]) -> Iterator[Sink]:
        path = None if self.path == Path("-") else self.path
        name = self.format or BY_SUFFIX.get(path.suffix.lower() if path else "", "table")
        if name == "txt":
            yield TextFiles(arguments, path, settings, self.overwrite)
            return
        one_photo = len(arguments) == 1 and not os.path.isdir(arguments[0])
        form = (JsonLines if name == "json" and one_photo else FORMATS[name])(settings, to_file=path is not None)
        if path is None:
            yield Stream(sys.stdout.buffer, form)
            return
        if path.is_dir() or path.suffix.lower() in SUFFIXES:
            raise InputError(f"{path}: names a folder or a picture; --output takes a folder only with --format txt")
        with ExitStack() as stack:
            if path.exists() and not path.is_file():
                yield Stream(stack.enter_context(path.open("wb")), form)
                return
            stack.enter_context(_only_writer(path))
            file = stack.enter_context(path.open("a+b"))
            if self.overwrite:
                file.truncate(0)
            if name == "jsonl":
                yield JsonLinesFile(file, path, form)
            else:
                journal = stack.enter_context(path.with_name(f".{path.name}.journal").open("a+b"))
                yield JournalledFile(file, journal, path, form)


@contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    lock = path.with_name(f".{path.name}.lock")
    try:
        with FileLock(lock, timeout=0):
            yield
    except Timeout:
        raise InputError(f"{path}: another run is writing to it") from None
    lock.unlink(missing_ok=True)
