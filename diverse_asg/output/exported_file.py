"""An output file that is an export of a hidden store.

The store has a mark for each exported file: its `checksum`, and while it is being replaced, also the one `before`.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io import permissions
from diverse_asg.io.console import note
from diverse_asg.io.files import keep_file
from diverse_asg.output import image_folder, migration
from diverse_asg.output.entries import Entry, is_from_model
from diverse_asg.output.exports import Export, as_bytes
from diverse_asg.output.settings import START_AGAIN
from diverse_asg.output.store import Record, encode, hidden, lines_of, staged
from diverse_asg.output.stored_file import StoredFile
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import Target

MAIN = ""  # the name of the output itself, which may be renamed with its store; others lead from its folder


class ExportedFile(StoredFile):
    def __init__(self, target: Target, tally: Tally, path: Path, export: Export) -> None:
        super().__init__(target, tally, path, hidden(path, "store"))
        self.export, self.format = export, target.format + " with --ids" * bool(target.annotations)
        self._left: set[Path] = set()  # metadata files of splits that are a person's
        self._has_copy = False

    def _read(self) -> dict[int, Record]:
        if not (self._is_empty() or self.store.real.exists()):
            self._migrate()
        records = super()._read()
        if not (self._is_empty() or self._starts_again):
            self._refuse_others(self.store.marks.get(MAIN, {}).get("format"), is_edited=not self._is_ours())
            permissions.narrow(self.store.real, self.path)
        return records

    def _refuse_others(self, written_as: str | None, is_edited: bool) -> None:
        if written_as is None:
            cause = f"holds text that we did not write, or was moved without its hidden {self.store.path.name}"
        elif written_as != self.format:
            cause = f"written with different settings (format was {written_as}, now {self.format})"
        elif is_edited:
            cause = "was edited after we wrote it, and is left as it is; to go on with the edits, convert it to jsonl"
        else:
            return
        raise InputError(f"{self.path}: {cause}; {START_AGAIN}")

    def _migrate(self) -> None:
        run = migration.earlier_run(self.path)
        self._refuse_others(run.format, run.is_edited)
        if run.format in migration.UNREADABLE:
            cause = f"{self.path}: is of an earlier release and cannot be read back"
            if self.target.redo:
                raise InputError(f"{cause}; {START_AGAIN}")
            note(f"note: {cause}, so the run starts again")
            self._starts_again = True
            return
        if run.has_more_text:
            self.copies.append(keep_file(self.path))
        self._restart(chain(map(encode, run.entries), [encode(self._mark(MAIN))] * run.is_finished))

    def _is_ours(self, name: str = MAIN) -> bool:
        mark = self.store.marks.get(name, {})
        return _checksum(self._file(name)) in (0, mark.get("checksum"), mark.get("before"))

    def _restart(self, lines: Iterable[bytes]) -> None:
        """The marks come along, so that after a kill the old files still count as ours."""
        marks = [encode(self._mark(name)) for name in sorted({MAIN, *filter(self._is_ours, self.store.marks)})]
        self.store.restart(chain(marks, lines), self.path if self.path.exists() else self.target.source)
        migration.remove_journal(self.path)

    def _keep(self, replaced: dict[int, bytes]) -> None:
        entries = map(self.store.entry, replaced, replaced.values())
        if not (self._has_copy or self._is_empty() or all(map(is_from_model, entries))):
            self.copies.append(keep_file(self.path))
            self._has_copy = True

    def _save(self) -> None:
        if self._waiting:  # so that after a kill, the export does not pass for the newest
            self.store.append(self.store.marks.get(MAIN, self._mark(MAIN)) | {"is_stale": True})
        super()._save()
        is_current = self.store.is_exported and self.store.marks.get(MAIN) == self._mark(MAIN)
        if is_current and not self.target.annotations:  # whose ids may be new
            return
        has_splits = self.format == "imagefolder" and self.path.name == image_folder.METADATA
        splits = image_folder.by_split(self.store.entries()) if has_splits else {}
        for name in filter(self._is_ours, self.store.marks.keys() - {MAIN, *splits}):
            self._file(name).unlink(missing_ok=True)
        for name, entries in splits.items():
            if not (self.target.overwrite or self._is_ours(name)):
                self._left.add(self._file(name))
            elif self._file(name).parent.is_dir():
                self._export(name, entries)
        self._export(MAIN, self.store.entries())

    def _export(self, name: str, entries: Iterable[Entry]) -> None:
        file = self._file(name)
        as_private_as = self.target.source or (None if file.exists() else self.store.real)
        with staged(file, map(as_bytes, self.export(entries)), as_private_as) as scratch:
            if not self._is_ours(name):
                self.copies.append(keep_file(file))
            mark = self._mark(name, scratch)
            self.store.append(mark | {"before": _checksum(file)})  # so that a kill is never taken for an edit
        self.store.append(mark)

    def _finish(self) -> None:
        super()._finish()
        if self.format == "imagefolder":
            records = super()._read().values()
            image_folder.note_losses(self.path, [record.path or record.image for record in records])
        for file in sorted(self._left):
            self.tally.fail(f"{file}: is not as we wrote it, and is left; pass --overwrite to replace it")

    def _mark(self, name: str, content: Path | None = None) -> dict[str, Any]:
        return {"exported": name, "checksum": _checksum(content or self._file(name)), "format": self.format}

    def _file(self, name: str) -> Path:
        return self.path if name == MAIN else self.folder / name


def _checksum(path: Path) -> int:
    """0 for a file that is empty or missing."""
    return reduce(lambda checksum, line: zlib.crc32(line, checksum), lines_of(path), 0)
