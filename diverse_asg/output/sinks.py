"""A sink takes results one by one, and knows which photos an earlier run has done."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, Protocol

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.output.formats import Format
from diverse_asg.output.records import Entry, Record, Settings

REMEDY = "pass --overwrite to start again, or choose another --output"


class Sink(Protocol):
    """What is there already stays untouched until there is something to write."""

    earlier: list[Settings]  # each different one that the results already there were written with
    precisions: set[str]  # of those results; complete once `remaining` has been called

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        """The photos still to do; one that cannot be written gives the reason in its place."""

    def write(self, entry: Entry) -> None: ...

    def finish(self, settings: Settings) -> None: ...


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def set_aside(half_line: bytes, results: Path) -> None:
    """Keeps a copy of what looks like a killed run's last words, where nothing proves that it is."""
    copy = results.with_name(f"{results.name}.cut")
    with copy.open("ab") as file:
        file.write(half_line + b"\n")
    note(f"note: {results}: ended in a half-written result, which is now in {copy}")


class Stream:
    """Standard output, or a pipe or device: nothing to resume."""

    def __init__(self, file: BinaryIO, form: Format) -> None:
        self.file, self.form, self.written = file, form, list[Record]()
        self.earlier, self.precisions = list[Settings](), set[str]()
        self.header_settings: Settings | None = None  # if not those of the first entry

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        return self.form.admit(images)

    def write(self, entry: Entry) -> None:
        self._send(self.form.item(entry, len(self.written)), self.header_settings or entry.settings)
        self.written.append(Record.of(entry))

    def finish(self, settings: Settings) -> None:
        self._send(self.form.footer(self.written), settings)

    def _send(self, text: str, settings: Settings) -> None:
        self.file.write(encode(text if self.written else self.form.header(settings) + text))
        self.file.flush()
