"""From `--format` and `--output` to a sink."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.locks import lock_all_names, lock_file_of, only_writer
from diverse_asg.output.coco_ids import CocoIds
from diverse_asg.output.formats import FORMATS, CocoResults, Format, JsonLines
from diverse_asg.output.journal import JournalledFile
from diverse_asg.output.json_lines import JsonLinesFile
from diverse_asg.output.redo import Redo
from diverse_asg.output.rewriting import Rewriter, hidden
from diverse_asg.output.sinks import Sink, Stream
from diverse_asg.output.text_files import TextFiles
from diverse_asg.output.text_redo import RedoneTextFiles
from diverse_asg.photo import RAW_SUFFIXES, SUFFIXES

BY_SUFFIX = {".jsonl": "jsonl", ".json": "json", ".csv": "csv", ".html": "html", ".htm": "html"}
NAMES = (*FORMATS, "coco-results", "txt")
METADATA = "metadata.jsonl"  # the name that `datasets` looks for
STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class Destination:
    format: str | None
    path: Path | None
    overwrite: bool
    redo: bool = False
    ids: Path | None = None  # the annotations that `coco-results` takes its ids from

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise InputError(f"unknown format {self.name!r}; choose from {', '.join(NAMES)}")

    @property
    def name(self) -> str:
        return self.format or BY_SUFFIX.get(self.path.suffix.lower() if self.path else "", "table")

    @property
    def usual_count(self) -> int | None:
        """COCO's own scorer refuses more than one caption a photo."""
        return 1 if self.name == "coco-results" else None

    @property
    def shows_notes(self) -> bool:
        """Whether a person sees each result's notes as they come, and so need not be told twice."""
        return self.path is None and self.format in (None, "table") and sys.stdout.isatty()

    @contextmanager
    def open(self, arguments: Sequence[str]) -> Iterator[Sink]:
        """For a run, which adds to what is there."""
        with ExitStack() as stack:
            if self.name == "txt":
                yield stack.enter_context(self.text_files(arguments))
                return
            path, one_photo = self._file(), len(arguments) == 1 and not os.path.isdir(arguments[0])
            if path is None or _is_device(path):
                yield self._stream(path, one_photo, stack)
                return
            real = Path(os.path.realpath(path))
            form = self._form(real.parent, one_photo)
            stack.enter_context(only_writer(lock_file_of(path), path))
            file = stack.enter_context(path.open("a+b"))
            lock_all_names(file, path)
            rewriter = Rewriter(file, path)
            sink = (JsonLinesFile if self.name == "jsonl" else JournalledFile)(file, path, form, self.overwrite)
            yield Redo(sink, rewriter) if self.redo and sink.records else sink

    @contextmanager
    def export(self, one_photo: bool, inputs: Sequence[Path | None]) -> Iterator[Stream]:
        """For a conversion, whose file appears whole or, if nothing was written, not at all."""
        with ExitStack() as stack:
            if (path := self._file()) is None or _is_device(path):
                yield self._stream(path, one_photo, stack)
                return
            real = Path(os.path.realpath(path))
            form = self._form(real.parent, one_photo)
            stack.enter_context(only_writer(lock_file_of(path), path))
            if real.exists() and any(source and real.samefile(source) for source in inputs):
                raise InputError(f"{path}: is being read; choose another --output")
            if real.exists() and real.stat().st_size and not self.overwrite:
                raise InputError(f"{path}: exists; pass --overwrite to replace it")
            scratch = hidden(real, "part")
            stack.callback(scratch.unlink, missing_ok=True)
            with scratch.open("wb") as file:
                yield (stream := Stream(file, form))
                os.fsync(file.fileno())
            if stream.written:
                os.replace(scratch, real)
                hidden(real, "journal").unlink(missing_ok=True)

    @contextmanager
    def text_files(self, arguments: Sequence[str]) -> Iterator[TextFiles]:
        folder = None if self.path == STANDARD_OUTPUT else self.path
        if folder is not None and folder.is_file():
            raise InputError(f"{folder}: is a file, but the txt format needs a folder as --output")
        with only_writer(folder / ".diverse-asg.lock", folder) if folder else nullcontext():
            yield RedoneTextFiles(arguments, folder) if self.redo else TextFiles(arguments, folder, self.overwrite)

    def _file(self) -> Path | None:
        if (path := self.path) is None or path == STANDARD_OUTPUT:
            return None
        if self.name == "imagefolder" and (path.is_dir() or not (path.suffix or path.exists())):
            return path / METADATA
        if path.is_dir() or path.suffix.lower() in SUFFIXES | RAW_SUFFIXES:
            raise InputError(f"{path}: names a folder or a picture; only txt and imagefolder take a folder as --output")
        return path

    def _stream(self, device: Path | None, one_photo: bool, stack: ExitStack) -> Stream:
        form = self._form(None, one_photo)
        return Stream(stack.enter_context(device.open("wb")) if device else sys.stdout.buffer, form)

    def _form(self, folder: Path | None, one_photo: bool) -> Format:
        if self.name == "coco-results":
            return CocoResults(folder, CocoIds(self.ids))
        return (JsonLines if self.name == "json" and one_photo else FORMATS[self.name])(folder)


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()
