"""A .txt file has room only for captions, so a hidden file in each folder says which picture each one is of."""

from __future__ import annotations

import json
import zlib
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version
from diverse_asg.io.places import path_from
from diverse_asg.output.records import Entry

VERSION = 1
NAME = ".diverse-asg.pictures"


class Origin(BaseModel):
    version: int
    file: str
    sha256: str | None
    precision: str
    path: str | None = None  # of the photo, from this folder
    checksum: int | None = None  # of the text, if it came straight from the model


class Ledger:
    def __init__(self) -> None:
        self._folder = cache(_read)

    def origin(self, text_file: Path) -> Origin | None:
        return self._folder(text_file.parent / NAME).get(text_file.name)

    def add(self, text_file: Path, entry: Entry, text: bytes) -> None:
        origin = Origin(
            version=VERSION,
            file=text_file.name,
            sha256=entry.result.sha256,
            precision=str(entry.settings.get("precision", "auto")),
            path=path_from(text_file.parent.resolve(), entry.place),
            checksum=None if entry.content else zlib.crc32(text),
        )
        with (text_file.parent / NAME).open("ab") as file:
            file.write(b"\n" + json.dumps(dict(origin)).encode())  # on a new line even after a half-written one


def _read(path: Path) -> dict[str, Origin]:
    origins = {}
    for number, line in enumerate(path.read_bytes().split(b"\n") if path.exists() else (), 1):
        try:
            origin = Origin.model_validate(json.loads(line))
        except ValidationError:
            raise InputError(f"{path}: line {number} is damaged; remove that line, or the file") from None
        except ValueError:  # blank, or cut short by a full disk
            continue
        check_version(origin.version, VERSION, path)
        origins[origin.file] = origin
    return origins
