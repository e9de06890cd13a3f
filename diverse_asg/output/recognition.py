"""Which photos a results file already holds, wherever the command is run from and wherever they have moved."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from PIL import Image

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress
from diverse_asg.io.places import likely_paths, path_from, place_of, sha256_of
from diverse_asg.output.records import Record

Parts = tuple[str, ...]


def still_to_do(images: Sequence[str], records: Sequence[Record], results: Path) -> list[str | InputError]:
    """A record answers for one photo, so a photo that is named twice is written twice."""
    return _Recogniser(records, results).still_to_do(images) if records else list(images)


def entries_of(images: Sequence[str], records: Sequence[Record], results: Path) -> dict[str, list[int]]:
    """Each photo once, with the numbers of its records, also if it has changed since. A new photo has none."""
    return _Recogniser(records, results).entries_of(images)


class _Recogniser:
    def __init__(self, records: Sequence[Record], results: Path) -> None:
        self.records, self.results, self.folder = records, results, results.resolve().parent
        self.sha256, self.place = cache(sha256_of), cache(place_of)
        self.unclaimed, self.claimed = set(range(len(records))), dict[str, int]()
        self.by_place, self.by_name = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for number, record in enumerate(records):
            self.by_name[os.path.normpath(record.image)].append(number)
            for place in self._places(number):
                self.by_place[place].append(number)

    def still_to_do(self, images: Sequence[str]) -> list[str | InputError]:
        return [self._verdict(image) for image in self._unknown(images)]

    def entries_of(self, images: Sequence[str]) -> dict[str, list[int]]:
        once = list({self.place(image): image for image in images}.values())
        self._unknown(once)
        entries = {}
        for image in once:
            numbers = {number for number in self._own(image) if number in self.unclaimed}
            numbers |= {self.claimed[image]} if image in self.claimed else set()
            entries[image if numbers else self._new_name(image)] = sorted(numbers)
        return entries

    def _unknown(self, images: Sequence[str]) -> list[str]:
        """Those that no record answers for."""
        unknown = {}
        with progress("checking", len(images), "photos") as advance:
            for position, image in enumerate(images):
                if not self._claim(image, self.by_place[self.place(image)]):
                    unknown[position] = image
                advance(1)
        moved = self._moved(unknown)
        return [image for position, image in unknown.items() if position not in moved]

    def _places(self, number: int) -> list[str]:
        """Where a record's photo may be, the likeliest first."""
        record = self.records[number]
        return [self.place(path) for path in likely_paths(self.folder, record.image, record.path)]

    def _home(self, number: int) -> str | None:
        return next(filter(os.path.exists, self._places(number)), None)

    def _fits(self, number: int, image: str) -> bool:
        record = self.records[number]
        if record.sha256:
            return self.sha256(image) in (record.sha256, None)
        return not record.width or _sides(image) in (sorted((record.width, record.height)), None)

    def _claim(self, image: str, candidates: Iterable[int]) -> bool:
        for number in candidates:
            if number in self.unclaimed and self._fits(number, image):
                self.unclaimed.remove(number)
                self.claimed[image] = number
                return True
        return False

    def _moved(self, unknown: dict[int, str]) -> set[int]:
        """The positions of the photos that answer to a record whose own photo is nowhere to be found."""
        by_content = defaultdict[str, dict[str | None, list[int]]](dict)
        by_whole_name, by_ending = defaultdict[Parts, list[int]](list), defaultdict[Parts, list[int]](list)
        lost = sorted((_parts(self.records[n].image), n) for n in self.unclaimed if self._home(n) is None)
        # Of a.jpg and sub/a.jpg, the shallower photo must meet the shallower record first.
        for parts, number in sorted(lost, key=lambda pair: len(pair[0])):
            if sha256 := self.records[number].sha256:
                by_content["".join(parts[-1:])].setdefault(sha256, []).append(number)
            else:
                by_whole_name[parts].append(number)
                for ending in _endings(parts):
                    by_ending[ending].append(number)

        by_content_found, by_name_found = set(), set()
        for position, image in sorted(unknown.items(), key=lambda pair: len(_parts(self.place(pair[1])))):
            namesakes = by_content.get(os.path.basename(image))
            if namesakes and self._claim(image, namesakes.get(self.sha256(image), ())):
                by_content_found.add(position)
            elif by_whole_name:
                typed_elsewhere = [n for end in _endings(_parts(os.path.abspath(image))) for n in by_whole_name[end]]
                moved_together = by_ending[_parts(path_from(self.folder, image))]
                if self._claim(image, typed_elsewhere + moved_together):
                    by_name_found.add(position)
        for found, evidence in ((by_content_found, "content"), (by_name_found, "size alone")):
            if found:
                note(f"note: {self.results}: holds {len(found)} of these under other paths, by name and {evidence}")
        return by_content_found | by_name_found

    def _verdict(self, image: str) -> str | InputError:
        """The name under which to caption a photo that no record answers for, or why it must be left."""
        own = self._own(image)
        if own and not any(self._fits(number, image) for number in own):
            return InputError(
                f"{image}: has changed since it was captioned, so its captions in {self.results} are of another "
                "picture; pass --redo with this photo to caption it again"
            )
        return self._new_name(image)

    def _own(self, image: str) -> list[int]:
        place = self.place(image)
        return [number for number in self.by_place[place] if self._home(number) == place]

    def _new_name(self, image: str) -> str:
        place, own = self.place(image), self._own(image)
        if any(number not in own for number in self.by_name[os.path.normpath(image)]):
            note(f"note: {image}: {self.results} holds another photo of this name, so this one is written as {place}")
            return place
        return image


def _sides(image: str) -> list[int] | None:
    """From the header alone, and so whichever way up."""
    if not (os.path.isfile(image) and os.access(image, os.R_OK)):
        return None
    try:
        with Image.open(image) as opened:
            return sorted(opened.size)
    except MemoryError:
        raise
    except Exception:  # of Pillow's many kinds; what was captioned could be opened, so this is something else
        return []


def _parts(path: str) -> Parts:
    return tuple(part for part in re.split(r"[\\/]", path) if part not in ("", ".", ".."))


def _endings(parts: Parts) -> list[Parts]:
    return [parts[at:] for at in range(len(parts))]
