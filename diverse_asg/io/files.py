"""Reading users' text files, and writing files that are whole or absent.

A new file is as readable as the umask allows, and a copy only by those who may read the original.
"""

from __future__ import annotations

import json
import os
import secrets
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io.console import listed, note

OWNER = stat.S_IRUSR | stat.S_IWUSR


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte order mark, with any line endings."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_lines(path: Path) -> list[str]:
    """The lines that hold something, stripped."""
    return [stripped for line in read_text(path).split("\n") if (stripped := line.strip())]


def parse_json(text: str | bytes, source: object) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries = dict(pairs)
        if len(entries) < len(pairs):
            keys = [key for key, _ in pairs]
            raise InputError(f"{source}: the key {max(entries, key=keys.count)!r} stands twice in one object")
        return entries

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


@contextmanager
def replacing(path: Path, copy_of: Path | None = None, locked: bool = False) -> Iterator[Path]:
    """Yield an empty scratch file that becomes `path` on success, so a kill or a rival run never leaves half a file.

    A file that is replaced keeps its permissions, and a new one gets the umask's. Either is as private as `copy_of`.
    A `locked` file has no rival, so its scratch file has a fixed name, and the one that a kill left is cleared away.
    """
    if not (folder := path.parent).is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f".{path.name if locked else secrets.token_hex(16)}.part"
    try:
        if locked:
            scratch.unlink(missing_ok=True)
        mode = create_empty(scratch, copy_of, in_place_of=path)
        yield scratch
        _set_mode(scratch, mode)  # safetensors puts a file of its own there, which only we could read
        os.replace(scratch, path)
    except BaseException as error:
        if isinstance(error, OSError) and error.filename in (scratch, str(scratch)):  # a name that the user never saw
            if isinstance(error, PermissionError) and error.filename2:  # Windows renames nothing over an open file
                error.strerror = f"{error.strerror}; if another program has it open, close it there"
            error.filename, error.filename2 = str(path), None
        scratch.unlink(missing_ok=True)
        raise


def write_bytes(path: Path, content: bytes, copy_of: Path | None = None) -> None:
    with replacing(path, copy_of) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str, copy_of: Path | None = None) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"), copy_of)


def keep_file(file: Path) -> Path:
    """Copies a whole file under a name that is free."""
    names = chain([f"{file.name}.replaced"], (f"{file.name}.{number}.replaced" for number in count(2)))
    copy = next(copy for name in names if not os.path.lexists(copy := file.with_name(name)))
    with replacing(copy, file, locked=True) as scratch, file.open("rb") as original, scratch.open("wb") as written:
        shutil.copyfileobj(original, written)
        written.flush()
        os.fsync(written.fileno())
    return copy


def write_keeping_copy(path: Path, text: str) -> None:
    """For a file without a store, where nothing tells whether a person wrote the text that it holds."""
    if path.is_file() and path.read_bytes() not in (b"", text.encode(errors="backslashreplace")):
        note_copies([keep_file(path)])
    write_text(path, text)


def note_copies(copies: Collection[Path]) -> None:
    if copies:
        note(f"note: the text that was replaced is kept in {listed(copies)}")


def write_json(path: Path, content: Any) -> None:
    write_text(path, as_json(content))


def as_json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def check_version(found: object, supported: int, source: object) -> None:
    if found != supported:
        raise InputError(f"{source}: format version {found!r}, but this release reads version {supported}")


def create_empty(path: Path, copy_of: Path | None = None, in_place_of: Path | None = None) -> int:
    """Make an empty file that is as private as these two, where they exist. Raises `FileExistsError` if it is there.

    Returns the mode that it should end with. Until then its owner may write it, even in place of a read-only file.
    """
    original, replaced = _status(copy_of), _status(in_place_of)
    mode = stat.S_IMODE(replaced.st_mode) if replaced else 0o666
    if original:
        mode &= original.st_mode | OWNER
    path.touch(mode | OWNER, exist_ok=False)
    made = path.stat()
    if not replaced:
        mode = stat.S_IMODE(made.st_mode)  # less the umask
    if (model := replaced or original) and model.st_gid != made.st_gid:
        try:
            os.chown(path, -1, model.st_gid)
        except OSError:  # we are not in that group, so ours gets no more than anyone
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if mode | OWNER != stat.S_IMODE(made.st_mode):
        _set_mode(path, mode | OWNER)
    return mode


def narrow_permissions(path: Path, copy_of: Path | None) -> None:
    """Make a file that is there already as private as its original, if that exists."""
    if (original := _status(copy_of)) and (mode := stat.S_IMODE(path.stat().st_mode)) & ~(original.st_mode | OWNER):
        _set_mode(path, mode & (original.st_mode | OWNER))


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # some network and FAT drives have no permissions
        path.chmod(mode)


def _status(path: Path | None) -> os.stat_result | None:
    try:
        return path.stat() if path else None
    except (FileNotFoundError, NotADirectoryError):
        return None
