"""Keeping exported files up to date with their hidden store, and telling them from a person's.

The store has a mark for each file: its `checksum`, and while it is being replaced, also the one `before`.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from diverse_asg.output import image_folder
from diverse_asg.output.entries import Entry
from diverse_asg.output.exports import Export, as_bytes
from diverse_asg.output.store import BUFFER, Store, keep_file, staged
from diverse_asg.output.target import Target

MAIN = ""  # the name of the output itself, which may be renamed with its store; others lead from its folder


class Exporter:
    def __init__(self, target: Target, path: Path, store: Store, export: Export, copies: list[Path]) -> None:
        self.target, self.path, self.store, self.export, self.copies = target, path, store, export, copies
        self.format = target.format + " with --ids" * bool(target.annotations)
        self.left: set[Path] = set()  # metadata files of splits that are a person's

    def is_ours(self, name: str = MAIN) -> bool:
        """Whether the file holds nothing, or just what was exported last."""
        mark = self.store.marks.get(name, {})
        return _checksum(self._file(name)) in (0, mark.get("checksum"), mark.get("before"))

    def is_current(self) -> bool:
        return self.store.is_exported and self.store.marks.get(MAIN) == self.mark(MAIN)

    def mark(self, name: str) -> dict[str, Any]:
        return {"exported": name, "checksum": _checksum(self._file(name)), "format": self.format}

    def write(self) -> None:
        has_splits = self.format == "imagefolder" and self.path.name == image_folder.METADATA
        splits = image_folder.by_split(self.store.entries()) if has_splits else {}
        for name in filter(self.is_ours, self.store.marks.keys() - {MAIN, *splits}):
            self._file(name).unlink(missing_ok=True)
        for name, rows in splits.items():
            if self._file(name).parent.is_dir() and (self.target.overwrite or self.is_ours(name)):
                self._write(name, rows)
            elif self._file(name).exists():
                self.left.add(self._file(name))
        self._write(MAIN, self.store.entries())

    def _write(self, name: str, entries: Iterable[Entry]) -> None:
        file = self._file(name)
        as_private_as = self.target.source or (None if file.exists() else self.store.real)
        with staged(file, map(as_bytes, self.export(entries)), as_private_as) as scratch:
            if not self.is_ours(name):
                self.copies.append(keep_file(file))
            mark = {"exported": name, "checksum": _checksum(scratch), "format": self.format}
            self.store.append(mark | {"before": _checksum(file)})  # so that a kill is never taken for an edit
        self.store.append(mark)

    def _file(self, name: str) -> Path:
        return self.path if name == MAIN else self.store.real.parent / name


def _checksum(path: Path) -> int:
    """0 for a file that is empty or missing."""
    checksum = 0
    if path.exists():
        with path.open("rb") as file:
            while block := file.read(BUFFER):
                checksum = zlib.crc32(block, checksum)
    return checksum
