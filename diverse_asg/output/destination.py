"""Opening the output that a target names."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.files import note_copies
from diverse_asg.io.locks import locked, only_writer
from diverse_asg.output.exported_file import ExportedFile
from diverse_asg.output.exports import Export, table
from diverse_asg.output.stored_file import StoredFile
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import Output, Stream, Target
from diverse_asg.output.text_files import TextFiles


@contextmanager
def open_output(target: Target, photos: Sequence[str], tally: Tally, table: Export = table) -> Iterator[Output]:
    """`photos` are the files and folders that were named."""
    with ExitStack() as stack:
        if target.format == "txt":
            output: Output = (files := TextFiles(target, tally, photos))
            if files.top and files.top.is_file():
                raise InputError(f"{files.top}: is a file, but the txt format needs a folder as --output")
            if files.top:
                stack.enter_context(only_writer(files.top / ".diverse-asg.lock", files.top))
        else:
            path, one_photo = target.file, len(photos) == 1 and not os.path.isdir(photos[0])
            is_stream = path is None or (path.exists() and not path.is_file())
            export = table if target.format == "table" else target.export(one_photo, to_file=not is_stream)
            if path is None or is_stream:
                file = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
                output = Stream(target, tally, file, export)
            elif any(read and _is_same(path, read) for read in (target.source, target.annotations)):
                raise InputError(f"{path}: is being read; choose another --output")
            else:
                stack.enter_context(locked(path))
                is_store = target.format == "jsonl"
                output = (
                    StoredFile(target, tally, path, path) if is_store else ExportedFile(target, tally, path, export)
                )
        try:
            yield output
        finally:
            note_copies(dict.fromkeys(output.copies))


def _is_same(output: Path, read: Path) -> bool:
    return output.exists() and read.exists() and output.samefile(read)
