"""What `score` reads: captions, people's references and COCO's labels, whose files may name a photo differently."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from diverse_asg.data.records import Instance
from diverse_asg.errors import InputError, explain
from diverse_asg.io.console import note
from diverse_asg.io.files import read_json, read_lines
from diverse_asg.io.paths import ByEnding
from diverse_asg.metrics.ngrams import Words
from diverse_asg.output.entries import Entry, texts_of
from diverse_asg.output.exports import photo_id
from diverse_asg.output.imports import read_source
from diverse_asg.result import Caption
from diverse_asg.text import tokenize

_SUFFIX = re.compile(r"\.[a-z][a-z0-9]+$", re.IGNORECASE)  # the id "v1.2" has none
Item = TypeVar("Item")
_CAPTION = TypeAdapter(Caption)


class PhotoIndex:
    """Finds a photo by an id, a file name or a path."""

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


@dataclass(frozen=True)
class Annotations(Generic[Item]):
    file_names: dict[str, str]  # by each photo's key
    index: PhotoIndex
    of: Callable[[str], list[Item]]  # a key's captions or instances
    sizes: dict[str, tuple[float, float]] = field(default_factory=dict)  # where the file gives them


def read_references(path: Path) -> Annotations[str]:
    """A COCO captions file, or a folder with a.txt or a.caption for a.jpg."""
    if path.is_dir():
        return _read_folder(path)
    content = read_json(path)
    try:
        return _read_coco(content, path, lambda entry: entry["caption"].strip())
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path}: not a COCO captions file, whose `annotations` have `image_id` and `caption`, "
            "and whose `images` have `id`"
        ) from None


def read_instances(path: Path) -> tuple[Annotations[Instance], list[str]]:
    """Each photo's labels, and the names of all classes."""
    content = read_json(path)
    try:
        names = {photo_id(entry["id"]): entry["name"].strip().lower() for entry in content["categories"]}

        def instance(entry: Any) -> Instance:
            x, y, width, height = map(float, entry.get("bbox") or (0, 0, 0, 0))
            return Instance(names[photo_id(entry["category_id"])], (x, y, x + width, y + height))

        return _read_coco(content, path, instance), list(names.values())
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError):
        raise InputError(
            f"{path}: not a COCO instances file, whose `annotations` have `image_id` and the `category_id` "
            "of one of its `categories`"
        ) from None


def _read_coco(content: Any, path: Path, text_of: Callable[[Any], Item]) -> Annotations[Item]:
    texts = defaultdict[str, list[Item]](list)
    for entry in content["annotations"]:
        texts[photo_id(entry["image_id"])].append(text_of(entry))
    names = {key: key for key in texts} | _file_names(content.get("images") or (), path)
    sized = (image for image in content.get("images") or () if image.get("width") and image.get("height"))
    sizes = {photo_id(image["id"]): (image["width"], image["height"]) for image in sized}
    return Annotations(names, PhotoIndex(names, path), lambda key: texts.get(key, []), sizes)


def _file_names(images: Iterable[Any], path: Path) -> dict[str, str]:
    names: dict[str, str] = {}
    for image in images:
        key = photo_id(image["id"])
        name = str(image.get("file_name") or key)
        if names.setdefault(key, name) != name:
            raise InputError(f"{path}: the id {key} is given to two photos, {names[key]} and {name}")
    return names


def _read_folder(folder: Path) -> Annotations[str]:
    """A file is read only when its photo is scored, so other text files in the folder do no harm."""
    files, names = defaultdict[str, list[Path]](list), dict[str, str]()
    for file in sorted(folder.rglob("*"), key=lambda file: file.suffix.lower() != ".txt"):
        name = file.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in name.parts)
        if file.suffix.lower() in (".txt", ".caption") and not is_hidden and file.is_file():
            key = name.with_suffix("").as_posix()
            files[key].append(file)
            names[key] = name.as_posix()
    return Annotations(
        names, PhotoIndex(names, folder), lambda key: next(filter(None, map(read_lines, files[key])), [])
    )


@dataclass(frozen=True)
class Captions:
    """Of one photo."""

    words: list[Words]
    aligned: list[Caption]  # those that have a graph and an alignment
    size: tuple[float, float] | None


def read_results(path: Path) -> dict[str, Captions]:
    """By photo, in the file's order, which is their rank."""
    source, said = read_source(path), dict[str, Captions]()
    for entry in source.entries:
        if entry["image"] in said:
            raise InputError(f"{path}: {entry['image']} stands twice")
        said[entry["image"]] = _captions_of(entry, path)
    for refusal in source.refused:
        note(f"error: {refusal}")
    if source.refused:
        note(f"note: {path}: {len(source.refused)} files could not be read, and are not scored")
    if not any(captions.words for captions in said.values()):
        raise InputError(f"{path}: holds no captions")
    if empty := [name for name, captions in said.items() if not captions.words]:
        note(f"note: {path}: {len(empty)} photos have no captions and are not scored, such as {empty[0]}")
    return {name: captions for name, captions in said.items() if captions.words}


def _captions_of(entry: Entry, path: Path) -> Captions:
    size = (entry["width"], entry["height"]) if entry.get("width") and entry.get("height") else None
    aligned = [
        _aligned(caption, f"{path}: {entry['image']}: caption {rank}")
        for rank, caption in enumerate(entry["captions"], 1)
        if size and caption.get("alignment") and "graph" in caption
    ]
    return Captions(list(map(tokenize, texts_of(entry))), aligned, size)


def _aligned(content: Entry, source: str) -> Caption:
    try:
        return _CAPTION.validate_python({"score": 0} | content)
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from None
