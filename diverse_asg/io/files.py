"""Reading users' text files, and writing files that are whole or absent."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io import permissions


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
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name if locked else uuid.uuid4().hex}.part")
    try:
        scratch.unlink(missing_ok=True)
        mode = permissions.create(scratch, copy_of, in_place_of=path)
        yield scratch
        permissions.set_mode(scratch, mode)  # safetensors puts a file of its own there, which only we could read
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, copy_of: Path | None = None) -> None:
    with replacing(path, copy_of) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str, copy_of: Path | None = None) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"), copy_of)


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def check_version(found: object, supported: int, source: object) -> None:
    if found != supported:
        raise InputError(f"{source}: format version {found!r}, but this release reads version {supported}")
