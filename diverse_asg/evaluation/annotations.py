"""What captions are scored against: people's captions, and COCO's instance labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.evaluation.matching import PhotoIndex
from diverse_asg.io.files import read_json, read_lines
from diverse_asg.output.coco_ids import photo_id


@dataclass(frozen=True)
class Annotations:
    file_names: dict[str, str]  # by each photo's key
    index: PhotoIndex
    of: Callable[[str], list[str]]  # a key's captions or labels


def read_references(path: Path) -> Annotations:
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


def read_instances(path: Path) -> tuple[Annotations, list[str]]:
    """Each photo's labels, and the names of all classes."""
    content = read_json(path)
    try:
        names = {photo_id(entry["id"]): entry["name"].strip().lower() for entry in content["categories"]}
        return _read_coco(content, path, lambda entry: names[photo_id(entry["category_id"])]), list(names.values())
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path}: not a COCO instances file, whose `annotations` have `image_id` and the `category_id` "
            "of one of its `categories`"
        ) from None


def _read_coco(content: Any, path: Path, text_of: Callable[[Any], str]) -> Annotations:
    texts = defaultdict[str, list[str]](list)
    for entry in content["annotations"]:
        texts[photo_id(entry["image_id"])].append(text_of(entry))
    names = {key: key for key in texts} | _file_names(content.get("images") or (), path)
    return Annotations(names, PhotoIndex(names, path), lambda key: texts.get(key, []))


def _file_names(images: Iterable[Any], path: Path) -> dict[str, str]:
    names: dict[str, str] = {}
    for image in images:
        key = photo_id(image["id"])
        name = str(image.get("file_name") or key)
        if names.setdefault(key, name) != name:
            raise InputError(f"{path}: the id {key} is given to two photos, {names[key]} and {name}")
    return names


def _read_folder(folder: Path) -> Annotations:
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
