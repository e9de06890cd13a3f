"""Finding one photo in files that name it differently: by an id, a file name or a path."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath

from diverse_asg.errors import InputError
from diverse_asg.io.endings import ByEnding
from diverse_asg.output.coco_ids import photo_id

_SUFFIX = re.compile(r"\.[a-z][a-z0-9]+$", re.IGNORECASE)  # the id "v1.2" has none


class PhotoIndex:
    def __init__(self, file_names: Mapping[str, str], source: Path) -> None:
        """`file_names` has each photo's file name by its key. Where there is none, the key stands for it."""
        self.source, self._keys = source, file_names.keys()
        self._by_path = ByEnding((name, key) for key, name in file_names.items())
        self._by_stem = ByEnding((_SUFFIX.sub("", name), key) for key, name in file_names.items())
        self._by_number = defaultdict[str, list[str]](list)
        for key, name in file_names.items():
            self._by_number[_stem_id(name)].append(key)

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """The key of each name that has one."""
        owners: dict[str, str] = {}
        for name in names:
            for key in (keys := self._find(name)):
                if len(keys) > 1 or key in owners:
                    both = " or ".join(keys[:2]) if len(keys) > 1 else f"{key}, as {owners[key]} is"
                    raise InputError(f"{self.source}: cannot tell whether {name} is {both}; photos share that name")
                owners[key] = name
        return {name: key for key, name in owners.items()}

    def _find(self, name: str) -> list[str]:
        """By key, by the longest end of the path, by that without its suffix, or else 007.jpg is the id 7."""
        if name in self._keys:
            return [name]
        if keys := self._by_path.find(name) or self._by_stem.find(_SUFFIX.sub("", name)):
            return keys
        number = _stem_id(name)
        return [number] if number in self._keys else self._by_number.get(number, [])


def _stem_id(name: str) -> str:
    """COCO 2014 puts the split before the id."""
    stem = _SUFFIX.sub("", PureWindowsPath(name).name)
    return photo_id(stem.rpartition("_")[2] if stem.startswith("COCO_") else stem)
