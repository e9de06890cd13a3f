"""The id that a COCO annotation file knows a photo by."""

from __future__ import annotations

import re
from pathlib import Path, PureWindowsPath

from diverse_asg.errors import InputError
from diverse_asg.io.endings import ByEnding
from diverse_asg.io.files import read_json

_NUMBERED = re.compile(r"(?:COCO_[a-z]+\d{4}_)?([0-9]+)")


def photo_id(value: object) -> str:
    """7, 7.0, "7" and "007" are one id."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return (text.lstrip("0") or "0") if text.isdigit() else text


class CocoIds:
    def __init__(self, annotations: Path | None) -> None:
        self.annotations, self._owners = annotations, dict[int | str, str]()
        try:
            images = read_json(annotations)["images"] if annotations else []
            self._by_number = {photo_id(image["id"]): image["id"] for image in images}
            self._by_name = ByEnding((image["file_name"], image["id"]) for image in images if "file_name" in image)
        except (KeyError, TypeError):
            raise InputError(
                f"{annotations}: not a COCO annotation file, whose `images` have `id` and `file_name`"
            ) from None

    def claim(self, image: str) -> None:
        """Refuses a photo that has no id of its own."""
        if (key := self.of(image)) in self._owners:
            raise InputError(f"{image}: refused, because it would share the id {key} with {self._owners[key]}")
        self._owners[key] = image

    def of(self, image: str) -> int | str:
        """By the photo's name in the annotations, or else by the number that is its name."""
        if len(found := self._by_name.find(image)) > 1:
            raise InputError(f"{image}: {len(found)} images of {self.annotations} have this name")
        if found:
            return found[0]
        number = int(match[1]) if (match := _NUMBERED.fullmatch(PureWindowsPath(image).stem)) else None
        if self.annotations is None:
            if number is None:
                raise InputError(f"{image}: its name is not a number; pass --ids with the annotations that list it")
            return number
        if number is None or str(number) not in self._by_number:
            raise InputError(f"{image}: is not among the images of {self.annotations}")
        return self._by_number[str(number)]
