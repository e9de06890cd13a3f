"""Which photos a store already holds, wherever the command is run from and wherever they have moved."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from PIL import Image

from diverse_asg.io.console import note, progress
from diverse_asg.io.endings import Parts, endings
from diverse_asg.io.places import likely_paths, path_from, sha256_of
from diverse_asg.output.store import Record


class Recogniser:
    """Records go by the number of their line."""

    def __init__(self, records: Mapping[int, Record], results: Path) -> None:
        self.records, self.results, self.folder = records, results, results.resolve().parent
        self.sha256, self._real_folder = cache(sha256_of), cache(os.path.realpath)
        self.unclaimed, self.by_place = set(records), defaultdict[str, list[int]](list)
        for number in records:
            for place in self._places(number):
                self.by_place[place].append(number)

    def find(self, images: Sequence[str]) -> list[int | None]:
        """Each photo's record. A record answers for one photo, so a photo that is named twice is written twice."""
        if not self.records:
            return [None] * len(images)
        found = list[int | None]()
        with progress("checking", len(images), "photos") as advance:
            for image in images:
                found.append(self._claim(image, self.by_place.get(self.place(image), ())))
                advance(1)
        if moved := self._moved({at: image for at, image in enumerate(images) if found[at] is None}):
            note(f"note: {self.results}: holds {len(moved)} of these under other paths")
        return [moved.get(at, number) for at, number in enumerate(found)]

    def at_place_of(self, image: str) -> list[int]:
        """The records of the file that lies there, even if it has changed since."""
        place = self.place(image)
        return [number for number in dict.fromkeys(self.by_place.get(place, ())) if self._home(number) == place]

    def fits(self, number: int, image: str) -> bool:
        """By content or, for a record without a digest, by size. A photo that cannot be read is taken on trust."""
        record = self.records[number]
        if record.sha256:
            return self.sha256(image) in (record.sha256, None)
        return not record.width or _sides(image) in (sorted((record.width, record.height)), None)

    def place(self, image: str) -> str:
        """As `place_of`, with each folder resolved once."""
        folder, name = os.path.split(image)
        return os.path.join(self._real_folder(folder), name)

    def _places(self, number: int) -> list[str]:
        record = self.records[number]
        return [self.place(path) for path in likely_paths(self.folder, record.image, record.path)]

    def _home(self, number: int) -> str | None:
        return next(filter(os.path.exists, self._places(number)), None)

    def _claim(self, image: str, candidates: Iterable[int]) -> int | None:
        for number in candidates:
            if number in self.unclaimed and self.fits(number, image):
                self.unclaimed.remove(number)
                return number
        return None

    def _moved(self, unknown: dict[int, str]) -> dict[int, int]:
        """Matches photos with records whose own photo is gone: by name and content, or else by the end of the path."""
        lost = [number for number in sorted(self.unclaimed) if self._home(number) is None] if unknown else []
        by_content, by_path, by_ending = (defaultdict[Parts, list[int]](list) for _ in range(3))
        # Of a.jpg and sub/a.jpg, the shallower photo must meet the shallower record first.
        for number in sorted(lost, key=lambda number: len(endings(self.records[number].image))):
            record = self.records[number]
            ends = [end for end in endings(record.image) if end[0] != ".."]
            if record.sha256:
                by_content[os.path.basename(record.image.replace("\\", "/")), record.sha256].append(number)
                continue
            for at, ending in enumerate(ends):
                by_ending[ending].append(number)
                by_path[ending] += [] if at else [number]
        moved = {}
        for at, image in sorted(unknown.items(), key=lambda pair: self.place(pair[1]).count(os.sep)) if lost else ():
            candidates = by_content.get((os.path.basename(image), self.sha256(image) or ""), []) if by_content else []
            typed_elsewhere = [number for end in endings(os.path.abspath(image)) for number in by_path.get(end, ())]
            moved_together = by_ending.get(tuple(path_from(self.folder, image).lstrip("./").split("/")), [])
            if (found := self._claim(image, candidates + typed_elsewhere + moved_together)) is not None:
                moved[at] = found
        return moved


def _sides(image: str) -> list[int] | None:
    """From the header alone, and so whichever way up."""
    if not (os.path.isfile(image) and os.access(image, os.R_OK)):
        return None
    try:
        with Image.open(image) as opened:
            return sorted(opened.size)
    except MemoryError:
        raise
    except Exception:  # Pillow raises many kinds; what was captioned could be opened, so this is another file
        return []
