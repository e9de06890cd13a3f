"""A .txt file has room only for captions, so a hidden file in each folder says which picture each one is of."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version

VERSION = 1
NAME = ".diverse-asg.pictures"


class Origin(BaseModel):
    version: int
    file: str
    sha256: str | None
    precision: str


class Ledger:
    def __init__(self) -> None:
        self._folder = cache(_read)

    def origin(self, text_file: Path) -> Origin | None:
        return self._folder(text_file.parent / NAME).get(text_file.name)

    def add(self, text_file: Path, sha256: str | None, precision: str) -> None:
        origin = Origin(version=VERSION, file=text_file.name, sha256=sha256, precision=precision)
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
