"""A sink takes results one by one, and knows which photos an earlier run has done."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version
from diverse_asg.output.formats import Format, Written
from diverse_asg.result import VERSION, Result

REMEDY = "pass --overwrite to start again, or choose another --output"


class Sink(Protocol):
    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        """The photos still to do; one that cannot be written gives the reason in its place."""

    def write(self, result: Result) -> None: ...

    def finish(self) -> None: ...


def check_settings(before: dict[str, Any], now: dict[str, Any], path: Path) -> None:
    if changes := [
        f"{key} was {before.get(key)}, now {value}" for key, value in now.items() if before.get(key) != value
    ]:
        raise InputError(f"{path}: written with different settings ({'; '.join(changes)}); {REMEDY}")


def not_yet_done(images: Sequence[str], done: Iterable[str]) -> list[str | InputError]:
    """A photo that is named twice is written twice."""
    left, remaining = Counter(map(os.path.abspath, done)), list[str | InputError]()
    for image in images:
        left[key := os.path.abspath(image)] -= 1
        if left[key] < 0:
            remaining.append(image)
    return remaining


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


class Stream:
    """Standard output, or a pipe or device: nothing to resume."""

    def __init__(self, file: BinaryIO, form: Format) -> None:
        self.file, self.form, self.written = file, form, list[Written]()

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        return list(images)

    def write(self, result: Result) -> None:
        self._send(self.form.item(result, len(self.written)))
        self.written.append(Written(result.image, result.width, result.height))

    def finish(self) -> None:
        self._send(self.form.footer(self.written))

    def _send(self, text: str) -> None:
        self.file.write(encode(text if self.written else self.form.header() + text))
        self.file.flush()


class JsonLinesFile:
    """Its lines say which photo and which settings they are of, so the file itself is the record of what is done."""

    def __init__(self, file: BinaryIO, path: Path, form: Format) -> None:
        self.file, self.form, self.done = file, form, list[str]()
        file.seek(0)
        whole, line = 0, b"\n"
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    self._adopt(json.loads(line), path)
            except InputError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                cut_short = not line.endswith(b"\n") and (self.done or b'{"version"'.startswith(line[:10]))
                if not cut_short:
                    raise InputError(f"{path}: line {number} is not one of our results; {REMEDY}") from None
                file.truncate(whole)
                return
            whole += len(line)
        file.write(b"" if line.endswith(b"\n") else b"\n")

    def _adopt(self, entry: dict[str, Any], path: Path) -> None:
        check_version(entry["version"], VERSION, path)
        check_settings(entry["settings"], self.form.settings, path)
        self.done.append(entry["image"])

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        return not_yet_done(images, self.done)

    def write(self, result: Result) -> None:
        self.file.write(encode(self.form.item(result, 0)))
        self.file.flush()

    def finish(self) -> None:
        self.file.flush()
