"""Resuming a file of any format. A hidden journal beside it holds the length and checksum of each piece written."""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version
from diverse_asg.output.formats import Format, Written
from diverse_asg.output.sinks import REMEDY, check_settings, encode, not_yet_done
from diverse_asg.result import Result

VERSION = 1


class JournalledFile:
    """A piece enters the journal before the file, so a kill leaves a short last piece, and anything else is an edit."""

    def __init__(self, file: BinaryIO, journal: BinaryIO, path: Path, form: Format) -> None:
        self.file, self.journal, self.form, self.written = file, journal, form, list[Written]()
        settings = form.settings | {"format": type(form).__name__.lower()}
        file_end, journal_end = self._verify(path, settings) if path.stat().st_size else (0, 0)
        file.truncate(file_end)
        journal.truncate(journal_end)
        if not journal_end:
            self._append(form.header(), version=VERSION, settings=settings)

    def _verify(self, path: Path, settings: dict[str, object]) -> tuple[int, int]:
        """Where the last whole piece before the footer ends, in the file and in the journal."""
        self.file.seek(0)
        self.journal.seek(0)
        ends = (0, 0)
        for line in self.journal:
            try:
                entry = json.loads(line)
            except ValueError:
                break
            if "settings" in entry:
                check_version(entry["version"], VERSION, path)
                check_settings(entry["settings"], settings, path)
            piece = self.file.read(entry["length"])
            if len(piece) < entry["length"]:
                return ends
            if zlib.crc32(piece) != entry["checksum"]:
                raise InputError(f"{path}: was edited after we wrote it; {REMEDY}")
            if "footer" not in entry and line.endswith(b"\n"):
                ends = self.file.tell(), self.journal.tell()
                self.written += [Written(*entry["photo"])] if "photo" in entry else []
        if self.file.read(1):
            raise InputError(f"{path}: holds text that this command did not write; {REMEDY}")
        return ends

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        return not_yet_done(images, (photo.image for photo in self.written))

    def write(self, result: Result) -> None:
        photo = Written(result.image, result.width, result.height)
        self._append(self.form.item(result, len(self.written)), photo=photo)
        self.written.append(photo)

    def finish(self) -> None:
        self._append(self.form.footer(self.written), footer=True)

    def _append(self, text: str, **about: object) -> None:
        piece = encode(text)
        entry = json.dumps({"length": len(piece), "checksum": zlib.crc32(piece), **about})
        for file, content in ((self.journal, encode(entry + "\n")), (self.file, piece)):
            file.write(content)
            file.flush()
