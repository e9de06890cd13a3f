"""Which photos a store already holds, wherever the command is run from and wherever they have moved."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PureWindowsPath

from PIL import Image

from diverse_asg.io.places import likely_paths, path_from, place_of, sha256_of
from diverse_asg.output.store import Record


class Recogniser:
    """Records go by the number of their line."""

    def __init__(self, records: Mapping[int, Record], folder: Path) -> None:
        self.records, self.folder, self.moved = records, folder, 0
        self._sha256, self._real_folder = cache(sha256_of), cache(os.path.realpath)
        self.by_name, self._by_place = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        self._lost = defaultdict[tuple[str, str | None], list[int]](list)  # by file name and digest
        for number, record in records.items():
            self.by_name[os.path.normpath(record.image)].append(number)
            if found := next(filter(os.path.exists, likely_paths(folder, record.image, record.path)), None):
                self._by_place[self.place(found)].append(number)
            else:
                self._lost[PureWindowsPath(record.image).name, record.sha256].append(number)

    def place(self, image: str) -> str:
        return place_of(image, self._real_folder)

    def find(self, image: str) -> list[int]:
        """The records of the file at this place, even if it has changed; or else of this photo at another."""
        namesakes = (number for number in self.by_name.get(os.path.normpath(image), ()) if self.fits(number, image))
        return self._by_place.get(self.place(image)) or list(namesakes) or self._claim_lost(image)

    def fits(self, number: int, image: str) -> bool:
        """By content or, for a record without a digest, by size. A photo that cannot be read is taken on trust."""
        record = self.records[number]
        if record.sha256:
            return self._sha256(image) in (record.sha256, None)
        return not record.width or _sides(image) in (sorted((record.width, record.height)), None)

    def _claim_lost(self, image: str) -> list[int]:
        """A record whose own photo is gone answers for one other photo of its file name."""
        for sha256 in (self._sha256(image), None) if self._lost else ():
            for number in (lost := self._lost.get((os.path.basename(image), sha256), [])):
                if sha256 or (self._ends_alike(self.records[number].image, image) and self.fits(number, image)):
                    lost.remove(number)
                    self.moved += 1
                    return [number]
        return []

    def _ends_alike(self, recorded: str, image: str) -> bool:
        """Whether it was typed from another folder, or the photo has moved with the results."""
        old, new = (f"/{PureWindowsPath(p).as_posix().lstrip('./')}" for p in (recorded, path_from(self.folder, image)))
        return old.endswith(new) or Path(image).absolute().as_posix().endswith(old)


def _sides(image: str) -> list[int] | None:
    """From the header alone, and so whichever way up."""
    try:
        with Image.open(image) as opened:
            return sorted(opened.size)
    except PermissionError:
        return None
    except Exception:  # Pillow raises many kinds; what was captioned could be opened, so this is another file
        return []
