"""Resuming a `jsonl` file. Its lines say which picture and settings they are of, so it may be edited freely."""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.files import check_version
from diverse_asg.output.edits import is_edited
from diverse_asg.output.formats import Format
from diverse_asg.output.recognition import still_to_do
from diverse_asg.output.records import REDONE, Entry, Record, Settings
from diverse_asg.output.rewriting import Rewriter, keep_replaced
from diverse_asg.output.sinks import REMEDY, encode, set_aside
from diverse_asg.result import VERSION

_RECORD = TypeAdapter(Record)
_OPENING = f'{{"version": {VERSION}, "image": "", "width": 0, "height": 0, "captions": [{{"text": "'


class JsonLinesFile:
    def __init__(self, file: BinaryIO, path: Path, form: Format, overwrite: bool) -> None:
        self.file, self.path, self.form = file, path, form
        self.records, self.earlier, self.precisions = list[Record](), list[Settings](), set[str]()
        self._begun, self._end, self._half_line, self._lacks_newline = False, 0, b"", False
        self._lines, self._line_count = list[int](), 0  # the number of each record's line, and of all whole ones
        if not overwrite:
            self._read()

    def _read(self) -> None:
        self.file.seek(0)
        for number, line in enumerate(self.file, 1):
            try:
                if text := line.decode("utf-8-sig").strip():
                    self._adopt(json.loads(text))
                    self._lines.append(number)
            except InputError:
                raise
            except (ValueError, KeyError, TypeError, RecursionError) as error:
                if is_cut_short(line, error):
                    self._half_line = line
                    return
                cause = "is not UTF-8 text" if isinstance(error, UnicodeError) else "is not one of our results"
                if isinstance(error, json.JSONDecodeError):
                    cause += f" (a line holds one JSON object, and this one goes wrong at column {error.pos + 1})"
                raise InputError(f"{self.path}: line {number} {cause}; mend or remove it, {REMEDY}") from None
            self._end, self._lacks_newline = self._end + len(line), not line.endswith(b"\n")
            self._line_count = number

    def _adopt(self, entry: dict[str, Any]) -> None:
        check_version(entry["version"], VERSION, self.path)
        self.records.append(_RECORD.validate_python(entry | {"notes": ()}))
        if (settings := {**entry["settings"]}) not in self.earlier and not settings.get(REDONE):
            self.earlier.append(settings)
        self.precisions.add(str(settings.get("precision")))

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        return still_to_do(images, self.records, self.path)

    def write(self, entry: Entry) -> None:
        line = self.form.item(entry, 0)
        if not self._begun:
            if self._half_line:
                set_aside(self._half_line, self.path)
            self.file.truncate(self._end)
            self._begun, line = True, "\n" * self._lacks_newline + line
        self.file.write(encode(line))
        self.file.flush()

    def finish(self, settings: Settings) -> None:
        if self._half_line and not self._begun:
            raise InputError(f"{self.path}: its last line is unfinished, and no photo was left to write; remove it")

    def replace(self, entries: dict[int, Entry], rewriter: Rewriter) -> None:
        """By the number of their record, in order; the numbers past the last are added."""
        if self._half_line:
            set_aside(self._half_line, self.path)
            self._half_line = b""
        added = sum(number >= len(self._lines) for number in entries)
        self._lines += range(self._line_count + 1, self._line_count + 1 + added)
        rewriter.rewrite(self._with({self._lines[number]: entry for number, entry in entries.items()}))
        self._line_count += added

    def _with(self, by_line: dict[int, Entry]) -> Iterator[bytes]:
        """No mark shows that captions were dropped or reordered, so every line that goes is kept."""
        old, added = list[tuple[str, bytes]](), dict(by_line)
        with self.path.open("rb") as file:
            for number, line in enumerate(islice(file, self._line_count), 1):
                if entry := added.pop(number, None):
                    old.append((entry.result.image, line.removeprefix(BOM_UTF8).strip()))
                yield encode(self.form.item(entry, 0)) if entry else line + b"\n" * (not line.endswith(b"\n"))
        yield from (encode(self.form.item(entry, 0)) for entry in added.values())
        if old:
            copy = keep_replaced(b"\n".join(line for _, line in old), self.path)
            for image in (image for image, line in old if is_edited(json.loads(line))):
                note(f"note: {image}: a person had edited its entry, which is now in {copy}")


def is_cut_short(line: bytes, error: Exception) -> bool:
    """Whether it opens exactly as our lines do, and has no fault but that it stops."""
    if not isinstance(error, json.JSONDecodeError) or line.endswith(b"\n") or not line.isascii():
        return False
    shape = re.sub(r'(?<="image": ")(?:[^"\\]|\\.?)*', "", line.decode(), count=1)
    shape = re.sub(r'("width": |"height": )\d+', r"\g<1>0", shape)
    in_last_token = error.msg != "Extra data" and re.fullmatch(r"[\w.+\\-]*", error.doc[error.pos :])
    return _OPENING.startswith(shape[: len(_OPENING)]) and bool(in_last_token or error.msg.startswith("Unterminated"))
