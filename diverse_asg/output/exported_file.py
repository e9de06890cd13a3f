"""An output file that is an export of a hidden store. An `imagefolder` with splits is one file for each of them.

The store has a mark for each exported file: its `checksum`, and while it is being replaced, also the one `before`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.files import keep_file, narrow_permissions
from diverse_asg.output import image_folder, migration, odvg
from diverse_asg.output.entries import Entry, Placed, is_from_model
from diverse_asg.output.exports import Export, as_bytes
from diverse_asg.output.settings import START_AGAIN, RunSettings
from diverse_asg.output.store import MAIN, ResultRecord, encode, file_checksum, hidden, holds_bytes, staged
from diverse_asg.output.stored_file import StoreWriter
from diverse_asg.output.target import IsStale, Tally, Target


class ExportWriter(StoreWriter):
    def __init__(self, target: Target, tally: Tally, path: Path, export: Export) -> None:
        super().__init__(target, tally, path, hidden(path, "store"))
        self.export, self.format = export, target.format + " with --ids" * bool(target.annotations)
        self._may_split = self.format == "imagefolder" and path.name == image_folder.METADATA
        self._splits: set[str] = set()  # the files that this command may write, beside those that have a mark
        self._has_copy, self._has_new_ids = False, bool(target.annotations)

    def remaining(self, images: Sequence[str], settings: RunSettings, is_stale: IsStale | None = None) -> list[str]:
        if self._may_split:
            paths = (self.target.path_to({"image": image}, image, self.locator) for image in images)
            self._splits = image_folder.split_files(paths)
            self._may_split = bool(self._splits)
        return super().remaining(images, settings, is_stale)

    def replace(self, results: Iterable[Placed]) -> None:
        if self._may_split and not self.target.overwrite:
            below = (name for name in image_folder.metadata_files(self.path.parent) if name.endswith(self.path.name))
            self._splits = {file for name in below for file in image_folder.split_files([name])}
        super().replace(results)

    def _read(self) -> dict[int, ResultRecord]:
        if holds_bytes(self.path) and not self.store.real.exists():
            self._migrate()
        records = super()._read()
        for name in () if self._starts_again else self._names():
            self._refuse_others(name, self.store.marks.get(name, {}).get("format"), not self._is_ours(name))
            narrow_permissions(self.store.real, self._file(name))
        return records

    def _refuse_others(self, name: str, written_as: str | None, is_edited: bool) -> None:
        if written_as is None:
            cause = f"holds text that we did not write, or was moved without its hidden {self.store.path.name}"
        elif written_as != self.format:
            cause = f"written with different settings (format was {written_as}, now {self.format})"
        elif is_edited:
            cause = "was edited after we wrote it, and is left as it is; to go on with the edits, convert it to jsonl"
        else:
            return
        raise InputError(f"{self._file(name)}: {cause}; {START_AGAIN}")

    def _migrate(self) -> None:
        run = migration.earlier_run(self.path)
        self._refuse_others(MAIN, run.format, run.is_edited)
        if run.format in migration.UNREADABLE:
            cause = f"{self.path}: is of an earlier release and cannot be read back"
            if self.target.redo:
                raise InputError(f"{cause}; {START_AGAIN}")
            note(f"note: {cause}, so the run starts again")
            self._starts_again = True
            return
        if run.has_more_text:
            self.copies.append(keep_file(self.path))
        with self._restarting() as file:
            file.writelines(map(encode, run.entries + [self._mark(MAIN)] * run.is_finished))

    def _marked(self) -> set[str]:
        return {MAIN, *(name for name, mark in self.store.marks.items() if mark["checksum"])}

    def _names(self) -> list[str]:
        """Of the output's files that hold something."""
        return [name for name in sorted(self._marked() | self._splits) if holds_bytes(self._file(name))]

    def _files(self) -> list[Path]:
        return list(map(self._file, self._names()))

    def _is_ours(self, name: str = MAIN) -> bool:
        mark = self.store.marks.get(name, {})
        return file_checksum(self._file(name)) in (0, mark.get("checksum"), mark.get("before"))

    def _keep_files(self) -> None:
        """A split's file that is not ours is copied only when it is replaced."""
        self.copies += (keep_file(self._file(name)) for name in self._names() if name == MAIN or self._is_ours(name))

    @contextmanager
    def _restarting(self) -> Iterator[BinaryIO]:
        """The marks come along, so that after a kill the old files still count as ours."""
        with suppress(InputError):
            deque(self.store.lines(), maxlen=0)
        splits = [self._mark(name) for name in sorted(self.store.marks) if name != MAIN and self._is_ours(name)]
        as_private_as = next(iter(self._files()), self.target.source)
        with self.store.restarting(as_private_as, [self._mark(MAIN), *splits]) as file:
            yield file
        migration.remove_journal(self.path)

    def _keep(self, replaced: dict[int, bytes]) -> None:
        if not (self._has_copy or all(map(is_from_model, map(self.store.entry, replaced, replaced.values())))):
            self._keep_files()
            self._has_copy = True

    def _mark_stale(self) -> None:
        """So that after a kill, the export does not pass for the newest."""
        self.store.append(self.store.marks.get(MAIN, self._mark(MAIN)) | {"is_stale": True})

    def _save(self) -> None:
        super()._save()
        marks, names = self.store.marks, self._names()
        is_doubled = MAIN in names and len(names) > 1  # as release 0.3 wrote splits
        is_current = self.store.is_exported and all(mark == self._mark(name) for name, mark in marks.items())
        if is_doubled or self._has_new_ids or not is_current:
            self._export(self.store.entries())

    def _export(self, entries: Iterable[Entry]) -> None:
        files = image_folder.by_file(entries) if self._may_split else {MAIN: iter(entries)}
        for name, rows in files.items():
            self._write(name, rows)
        unused = self._marked() - files.keys()
        for name in sorted(unused, reverse=True):  # the output's own mark last, since it closes an export
            self._keep_unless_ours(name)
            self._file(name).unlink(missing_ok=True)
            self.store.append(self._mark(name))
        if not self.store.is_exported:
            self.store.append(self._mark(MAIN))
        self._has_new_ids = False

    def _write(self, name: str, entries: Iterable[Entry]) -> None:
        file = self._file(name)
        as_private_as = self.target.source or (None if file.exists() else self.store.real)
        with staged(file, map(as_bytes, self.export(entries)), as_private_as) as scratch:
            self._keep_unless_ours(name)
            mark = self._mark(name, scratch)
            self.store.append(mark | {"before": file_checksum(file)})  # so that a kill is never taken for an edit
        self.store.append(mark)

    def _keep_unless_ours(self, name: str) -> None:
        if not self._is_ours(name):
            self.copies.append(keep_file(self._file(name)))

    def _finish(self) -> None:
        super()._finish()
        if notes := {"imagefolder": image_folder.note_losses, "odvg": odvg.note_turned}.get(self.format):
            notes(self.path, [record.path or record.image for record in super()._read().values()])

    def _mark(self, name: str, content: Path | None = None) -> dict[str, Any]:
        return {"exported": name, "checksum": file_checksum(content or self._file(name)), "format": self.format}

    def _file(self, name: str) -> Path:
        return self.path if name == MAIN else self.path.parent / name
