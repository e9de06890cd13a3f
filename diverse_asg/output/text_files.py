"""The `txt` format: a.txt for a.jpg, one caption a line, beside the photo or mirrored under a folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json, write_json, write_text
from diverse_asg.output.sinks import check_settings
from diverse_asg.result import Result

VERSION = 1
SETTINGS = ".diverse-asg.json"


class TextFiles:
    def __init__(
        self, arguments: Sequence[str], folder: Path | None, settings: dict[str, Any], overwrite: bool
    ) -> None:
        self.folder, self.overwrite = folder, overwrite
        if folder is not None:
            if folder.is_file():
                raise InputError(f"{folder}: is a file, but the txt format needs a folder as --output")
            paths = map(os.path.abspath, arguments)
            self.root = os.path.commonpath([path if os.path.isdir(path) else os.path.dirname(path) for path in paths])
            if (folder / SETTINGS).exists() and not overwrite:
                before = read_json(folder / SETTINGS)
                check_version(before.get("version"), VERSION, folder / SETTINGS)
                check_settings(before, settings, folder)
            write_json(folder / SETTINGS, {"version": VERSION, **settings})

    def target(self, image: str) -> Path:
        path = Path(image) if self.folder is None else self.folder / os.path.relpath(image, self.root)
        return path.with_suffix(".txt")

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        owners: dict[str, str] = {}
        remaining: list[str | InputError] = []
        for image in images:
            target = self.target(image)
            if (key := os.path.realpath(target)) not in owners:
                owners[key] = image
                remaining += [image] if self.overwrite or not target.exists() else []
            elif os.path.realpath(owners[key]) != os.path.realpath(image):
                remaining.append(InputError(f"{image}: refused, because it would share {target} with {owners[key]}"))
        return remaining

    def write(self, result: Result) -> None:
        target = self.target(result.image)
        if target.exists() and not self.overwrite:  # a name that differs only in case, on a disk that ignores case
            raise InputError(f"{result.image}: refused, because {target} has appeared since the run began")
        write_text(target, "".join(f"{caption.text}\n" for caption in result.captions))

    def finish(self) -> None:
        """Each file was whole as soon as it appeared."""
