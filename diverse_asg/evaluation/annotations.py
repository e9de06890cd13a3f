"""What captions are scored against: people's captions, and COCO's instance labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from diverse_asg.data.records import Instance
from diverse_asg.errors import InputError
from diverse_asg.evaluation.matching import PhotoIndex
from diverse_asg.io.files import read_json, read_lines
from diverse_asg.output.coco_ids import photo_id

Item = TypeVar("Item")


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
