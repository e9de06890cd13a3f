"""Downloads some of the tensors of a safetensors file, by asking for their ranges of bytes."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.request import Request, urlopen

from diverse_asg.io.files import replacing
from diverse_asg.io.tensor_header import LENGTH_BYTES, Entries, read_header

MAX_HEADER, CHUNK = 1 << 20, 1 << 20  # bytes


@dataclass(frozen=True)
class Part:
    """A published file without the tensors whose names begin with one of `skipped`."""

    skipped: tuple[str, ...]
    megabytes: int
    sha256: str


def download_part(url: str, part: Part, path: Path, timeout: float, advance: Callable[[int], object]) -> None:
    """Writes a whole safetensors file or none. The caller holds a lock on `path`."""
    with _opened(url, range(MAX_HEADER), timeout) as answer:
        start, entries = read_header(answer)
    header, spans = _layout({name: entry for name, entry in entries.items() if not name.startswith(part.skipped)})
    digest = hashlib.sha256(header)
    with replacing(path, locked=True) as scratch, scratch.open("wb") as file:
        file.write(header)
        for span in spans:
            with _opened(url, range(start + span.start, start + span.stop), timeout) as answer:
                while chunk := answer.read(CHUNK):
                    digest.update(chunk)
                    advance(file.write(chunk))
        if digest.hexdigest() != part.sha256:
            raise ValueError("other bytes came than were published")


def _layout(entries: Entries) -> tuple[bytes, list[range]]:
    """The header of a file of just these tensors, and the stretches of the old file's data that follow it."""
    moved, spans, size = Entries(), list[range](), 0
    for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        moved[name] = entry | {"data_offsets": [size, size := size + end - begin]}
        spans.append(range(spans.pop().start if spans and spans[-1].stop == begin else begin, end))
    text = json.dumps(moved).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)  # so that the tensors stay aligned
    return len(text).to_bytes(LENGTH_BYTES, "little") + text, spans


@contextmanager
def _opened(url: str, span: range, timeout: float) -> Iterator[IO[bytes]]:
    with urlopen(Request(url, headers={"Range": f"bytes={span.start}-{span.stop - 1}"}), timeout=timeout) as answer:
        if answer.status != 206:
            raise ValueError("the server sends only whole files")
        yield answer
