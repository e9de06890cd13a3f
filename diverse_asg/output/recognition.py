"""Which photo an entry is about: by its content first, then by its path from the folder of the results."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Literal, NamedTuple

from PIL import Image

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, tracked
from diverse_asg.io.folders import photos_in
from diverse_asg.io.paths import endings, path_from, place_of, sha256_of
from diverse_asg.output.entries import Entry, updated, without_picture
from diverse_asg.output.store import ResultRecord


class Location(NamedTuple):
    """Where the photo is or, if that is nowhere, where it was. There, a `replaced` one is now another entry's."""

    place: str
    state: Literal["same", "moved", "changed", "replaced", "missing"]
    image: str  # its name today


class Locator:
    """For the results in `folder`. It reads each photo at most once."""

    def __init__(self, folder: Path, sha256: Callable[[str], str | None] = sha256_of) -> None:
        self.folder, self._sha256, self._real_folder = folder, cache(sha256), cache(os.path.realpath)
        self._path_to, self._copies_of = cache(partial(path_from, folder)), cache(self._find_copies)

    def place(self, image: str) -> str:
        return place_of(image.replace("\0", "?"), self._real_folder)

    def path(self, image: str) -> str:
        """From the folder to the photo."""
        parent, name = os.path.split(image)
        return f"{self._path_to(self._real_folder(parent))}/{name}".removeprefix("./")

    def path_inside(self, entry: Entry, place: str) -> str:
        """From the folder to the photo or, if that is not inside, to a copy of it that is."""
        if not is_outside(path := self.path(place)) and os.path.isfile(place):
            return path
        parent, name = os.path.split(place := self.place(place))
        typed = os.path.abspath(entry["image"])  # a linked folder lies inside only by the name that it was given
        if typed.startswith(os.path.join(self.folder, "")) and self.place(typed) == place:
            return Path(typed).relative_to(self.folder).as_posix()
        for copy in (folder + name for folder in self._copies_of(parent)):
            sha256 = self._sha256(os.path.join(self.folder, copy))
            if sha256 and sha256 == (entry.get("sha256") or self._sha256(place)):
                return copy
        return path

    def _find_copies(self, parent: str) -> list[str]:
        """The folders inside whose paths end as this one does, the deepest first."""
        paths = ["/".join(ending) + "/" for ending in endings(parent)[1:]]
        return [*(path for path in paths if os.path.isdir(self.folder / path)), ""]

    def locate(
        self, records: Mapping[int, ResultRecord], named: Mapping[str, str] | None = None
    ) -> dict[int, Location]:
        """`named` has a command's photos by place. Then any other that stands in its place is taken on trust."""
        base, found = self._base(records.values()), dict[int, Location]()
        for number, record in tracked("checking", records.items(), "photos"):
            found[number] = self._in_place(record, base, named)
        return found | self._search(found, records, named or {})

    def locate_one(self, record: ResultRecord, among: Collection[ResultRecord]) -> Location:
        """As `locate` would for all of them, but if the photo is in its place, no other is read."""
        if (at := self._in_place(record, base := self._base(among))).state == "same":
            return at
        digests = {record.sha256, self._sha256(at.place)} - {None}
        rivals = dict(enumerate([record, *(r for r in among if r.sha256 in digests and r is not record)]))
        found = {number: self._in_place(rival, base) for number, rival in rivals.items()}
        return self._search(found, rivals, {}).get(0, at)

    def _in_place(self, record: ResultRecord, base: str, named: Mapping[str, str] | None = None) -> Location:
        place = self.place(os.path.join(self.folder if record.path else base, record.path or record.image))
        if not os.path.exists(place):
            return Location(place, "missing", record.image)
        is_same = (named is not None and place not in named) or self.fits(record, place)
        return Location(place, "same" if is_same else "changed", record.image)

    def fits(self, record: ResultRecord, image: str) -> bool:
        """By content or, for a record without a digest, by size. A photo that cannot be read is taken on trust."""
        if record.sha256:
            return self._sha256(image) in (record.sha256, None)
        return not record.width or _sides(image) in (sorted((record.width, record.height)), None)

    def _base(self, records: Iterable[ResultRecord]) -> str:
        """Names without a `path` were typed in the working folder only if none of them leads anywhere from ours."""
        names = [record.image for record in records if not (record.path or os.path.isabs(record.image))]
        is_here = any(os.path.exists(os.path.join(self.folder, name)) for name in names)
        return str(self.folder) if is_here or not any(map(os.path.exists, names)) else ""

    def _search(
        self, found: dict[int, Location], records: Mapping[int, ResultRecord], named: Mapping[str, str]
    ) -> dict[int, Location]:
        """Each photo that no record fits answers for one lost record."""
        if not (lost := {number: at for number, at in found.items() if at.state != "same"}):
            return {}
        taken = {at.place for at in found.values() if at.state == "same"}
        by_digest, by_name, moved = defaultdict[str | None, list[str]](list), defaultdict[str, list[str]](list), {}
        nearby = self._nearby([at for number, at in lost.items() if records[number].sha256])
        for place in dict.fromkeys(place for place in chain(named, nearby) if place not in taken):
            by_digest[self._sha256(place)].append(place)
            by_name[os.path.basename(place)] += [place] * (place in named)
        for number, at in lost.items():
            if (record := records[number]).sha256:
                places = by_digest[record.sha256]
            else:
                namesakes = by_name[PureWindowsPath(record.image).name] if at.state == "missing" else []
                places = [p for p in namesakes if self._ends_alike(record.image, p) and self.fits(record, p)]
            if free := [place for place in places if place not in taken]:
                taken.add(place := max(free, key=lambda place: (place in named, _shared_end(place, at.place))))
                moved[number] = Location(place, "moved", self._name(at, place, named.get(place)))
        return {n: at._replace(state="replaced") for n, at in lost.items() if at.place in taken} | moved

    def _nearby(self, lost: list[Location]) -> Iterator[str]:
        """The photos of the folders that these were in, and their namesakes below those or below the results."""
        folders, names = {os.path.dirname(at.place) for at in lost}, {os.path.basename(at.place) for at in lost}
        roots = {Path(folder) if os.path.isdir(folder) else self.folder for folder in folders}
        yield from (self.place(at.image) for at in lost if os.path.isfile(at.image))
        for root in sorted(root for root in roots if roots.isdisjoint(root.parents)):
            for place in (self.place(str(photo)) for photo in photos_in(root, on_error=lambda _: None)):
                if os.path.dirname(place) in folders or os.path.basename(place) in names:
                    yield place

    def _name(self, was: Location, place: str, typed: str | None) -> str:
        """As it was typed now or, failing that, as it would have been typed then."""
        if self.place(was.image) == place:
            return was.image
        if typed and not os.path.isabs(typed):
            return typed
        if os.path.isabs(was.image):
            return place
        return os.path.normpath(os.path.join(os.path.dirname(was.image), path_from(Path(was.place).parent, place)))

    def _ends_alike(self, recorded: str, place: str) -> bool:
        """Whether it was typed from another folder, or the photo has moved with the results."""
        old, new = (f"/{PureWindowsPath(p).as_posix().lstrip('./')}" for p in (recorded, self.path(place)))
        return old.endswith(new) or Path(place).as_posix().endswith(old)


def relocated(entry: Entry, at: Location, allow_changed: bool) -> Entry:
    """Under its photo's name of today. It is refused if that name is another picture's."""
    if at.state == "replaced":
        raise InputError(f"{at.image}: its photo is gone, and the photo of another entry now has this name")
    if at.state != "changed":
        return updated(entry, {"image": at.image}) if at.state == "moved" else entry
    cause = f"{at.image}: has changed since it was captioned"
    if not allow_changed:
        raise InputError(f"{cause}; if it still shows the same, pass --allow-changed")
    note(f"note: {cause}")
    return without_picture(entry) | {"sha256": sha256_of(at.place)}


def is_outside(path: str) -> bool:
    return path.startswith("../") or os.path.isabs(path)


def _shared_end(one: str, other: str) -> int:
    return len({*endings(one)} & {*endings(other)})


def _sides(image: str) -> list[int] | None:
    """From the header alone, and so whichever way up."""
    try:
        with Image.open(image) as opened:
            return sorted(opened.size)
    except PermissionError:
        return None
    except Exception:  # Pillow raises many kinds; what was captioned could be opened, so this is another file
        return []
