"""One reader for each published layout. Each takes a path and yields `Sample`s."""

from __future__ import annotations

import contextlib
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

from pycocotools.coco import COCO

from diverse_asg.data.records import SPLITS, Annotation, Instance, Mention, Sample, split_by_name
from diverse_asg.errors import InputError, require
from diverse_asg.io.files import read_json, read_lines
from diverse_asg.io.folders import CaptionFiles, Skipped, photos_in
from diverse_asg.text import tokenize
from diverse_asg.vision.boxes import Box

SPLIT_FOLDERS = {split: split for split in SPLITS} | {"valid": "val", "validation": "val"}
_ENTITY = re.compile(r"\[/EN#(\d+)\S* ([^\]]*)\]")


def read_folder(folder: Path) -> Iterator[Sample]:
    """a.jpg beside a.txt. Subfolders named for a split, in any case, give it; other photos are split by name."""
    for photo, lines in _captioned(folder, Skipped(), []):
        name = photo.relative_to(folder)
        split = SPLIT_FOLDERS.get(name.parts[0].lower()) or split_by_name(name.with_suffix("").as_posix())
        yield Sample(name.as_posix(), split, str(photo), [Annotation(line) for line in lines])


def folder_notes(folder: Path) -> Iterator[str]:
    """What `read_folder` passes over."""
    skipped, unreadable = Skipped(), list[InputError]()
    for _ in _captioned(folder, skipped, unreadable):
        pass
    yield from (*skipped.notes(), *map(str, unreadable))
    if unreadable:
        yield f"caption files that could not be read, and were skipped: {len(unreadable)}"


def _captioned(folder: Path, skipped: Skipped, unreadable: list[InputError]) -> Iterator[tuple[Path, list[str]]]:
    files = CaptionFiles()
    for photo in photos_in(folder, skipped=skipped):
        try:
            yield photo, read_lines(file) if (file := files.with_text(photo)) else []
        except InputError as error:
            unreadable.append(error)


def read_captions(path: Path) -> Iterator[Sample]:
    """One a line, without photos."""
    for number, line in enumerate(read_lines(path), 1):
        yield Sample(str(number), "train", None, [Annotation(line)])


def read_coco(folder: Path) -> Iterator[Sample]:
    """MS COCO's captions and instances."""
    found = False
    for year in ("", "2017", "2014"):  # the two years hold the same photos, split differently
        for split in SPLITS:
            if (folder / "annotations" / f"captions_{split}{year}.json").is_file():
                found = True
                yield from _read_coco_split(folder, split, split + year)
        if found:
            return
    raise InputError(f"{folder}: no annotations/captions_train2017.json, or a file named like it")


def _read_coco_split(folder: Path, split: str, name: str) -> Iterator[Sample]:
    captions = _coco_index(folder / "annotations" / f"captions_{name}.json")
    instances_path = folder / "annotations" / f"instances_{name}.json"
    instances = _coco_index(instances_path) if instances_path.is_file() else COCO()
    images = folder / name if (folder / name).is_dir() else folder / "images"
    for key, image in captions.imgs.items():
        labelled = []
        for entry in instances.imgToAnns[key]:
            x, y, width, height = entry["bbox"]
            labelled.append(Instance(instances.cats[entry["category_id"]]["name"], (x, y, x + width, y + height)))
        annotations = [Annotation(entry["caption"]) for entry in captions.imgToAnns[key]]
        size = (image["width"], image["height"]) if "width" in image else None
        yield Sample(key, split, str(images / image["file_name"]), annotations, size, labelled)


def _coco_index(path: Path) -> COCO:
    """Ids are compared as text, since exporters write them both ways."""
    coco = COCO()
    coco.dataset = read_json(path)
    if path.name.startswith("captions"):
        coco.dataset.pop("categories", None)  # or pycocotools looks for each caption's category
    for entry in (entry for key in ("images", "annotations", "categories") for entry in coco.dataset.get(key, ())):
        entry.update({key: str(entry[key]) for key in ("id", "image_id", "category_id") if key in entry})
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
    return coco


def read_coco_entities(path: Path) -> Iterator[Sample]:
    """Noun chunks with detections. `path` is `coco_entities_release.json`, beside `train2014/` and `val2014/`."""
    for key, captions in read_json(path).items():
        annotations = []
        for text, entry in captions.items():
            words, mentions, position = text.split(), [], 0
            for category, run in groupby(entry["det_sequences"]):
                end = position + len(list(run))
                if boxes := [tuple(box) for _, box in entry["detections"].get(category, ())]:
                    start, stop = (len(tokenize(" ".join(words[:at]))) for at in (position, end))
                    mentions.append(Mention(start, stop, boxes))
                position = end
            annotations.append(Annotation(text, mentions))
        places = [path.parent / part / f"COCO_{part}_{int(key):012}.jpg" for part in ("train2014", "val2014")]
        split = next((entry["split"] for entry in captions.values()), "train")
        yield Sample(key, split, str(next(filter(Path.exists, places), places[0])), annotations)


def read_flickr30k(folder: Path) -> Iterator[Sample]:
    """Flickr30k Entities: sentences whose phrases are linked to boxes."""
    splits = [split for split in SPLITS if (folder / f"{split}.txt").is_file()]
    if not splits:
        raise InputError(f"{folder}: no train.txt, val.txt or test.txt here")
    for split in splits:
        for name in read_lines(folder / f"{split}.txt"):
            size, boxes = _read_boxes(folder / "Annotations" / f"{name}.xml")
            image = folder / "flickr30k-images" / f"{name}.jpg"
            yield Sample(name, split, str(image), _read_sentences(folder, name, boxes), size)


def read_flickr30k_text(listing: Path) -> Iterator[Sample]:
    """`listing` names the ids, and lies beside `Sentences/`."""
    for name in read_lines(listing):
        yield Sample(name, "train", None, _read_sentences(listing.parent, name, {}))


def _read_sentences(folder: Path, name: str, boxes: dict[str, list[Box]]) -> list[Annotation]:
    annotations = []
    for line in read_lines(folder / "Sentences" / f"{name}.txt"):
        mentions = []
        for match in _ENTITY.finditer(line):
            if match[1] in boxes:
                start = len(tokenize(_ENTITY.sub(r"\2", line[: match.start()])))
                mentions.append(Mention(start, start + len(tokenize(match[2])), boxes[match[1]]))
        annotations.append(Annotation(_ENTITY.sub(r"\2", line), mentions))
    return annotations


def _read_boxes(path: Path) -> tuple[tuple[float, float], dict[str, list[Box]]]:
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    boxes: dict[str, list[Box]] = defaultdict(list)
    for entry in root.iter("object"):
        for entity in (name.text.strip() for name in entry.iter("name") if name.text):
            if entry.find("bndbox") is not None:
                x1, y1, x2, y2 = (
                    float(entry.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
                )
                boxes[entity].append((x1, y1, x2, y2))
            elif entry.findtext("scene", "").strip() == "1":
                boxes.setdefault(entity, [])
    return (float(root.findtext("size/width", "")), float(root.findtext("size/height", ""))), dict(boxes)


def read_karpathy(path: Path) -> Iterator[Sample]:
    """The photos lie beside the file: in each entry's `filepath`, else in `flickr30k-images/` or `images/`."""
    default = "flickr30k-images" if (path.parent / "flickr30k-images").is_dir() else "images"
    for entry in read_json(path)["images"]:
        image = path.parent / entry.get("filepath", default) / entry["filename"]
        split = "train" if entry["split"] == "restval" else entry["split"]
        annotations = [Annotation(sentence["raw"]) for sentence in entry["sentences"]]
        yield Sample(str(entry.get("cocoid", image.stem)), split, str(image), annotations)


def read_visual_genome(folder: Path) -> Iterator[Sample]:
    """Each region's phrase is a caption, and the region's objects ground its nouns.

    With `densecap_splits.json` in the folder, only its photos are read, in its splits.
    """
    listing = folder / "densecap_splits.json"
    listed = read_json(listing) if listing.is_file() else {}
    splits = {str(key): split for split in SPLITS for key in listed.get(split, ())}
    for entry in _region_graphs(folder / "region_graphs.json"):
        key = str(entry["image_id"])
        if split := splits.get(key) if splits else split_by_name(key):
            places = [folder / part / f"{key}.jpg" for part in ("VG_100K", "VG_100K_2")]
            image = next(filter(Path.exists, places), places[0])
            yield Sample(key, split, str(image), [_region_annotation(region) for region in entry["regions"]])


def _region_graphs(path: Path) -> Iterator[dict[str, Any]]:
    """One photo's at a time: the published file is gigabytes long."""
    ijson, entry = require("ijson", "train"), None
    try:
        with path.open(encoding="utf-8-sig") as text:
            file = SimpleNamespace(read=lambda size: text.read(size).encode())  # ijson takes no byte order mark
            for entry in ijson.items(file, "item", use_float=True):
                yield entry
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except ijson.JSONError as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise InputError(f"{path}: not valid JSON: {cause.splitlines()[0]}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if entry is None:
        raise InputError(f"{path}: holds no list of photos")


def _region_annotation(region: dict[str, Any]) -> Annotation:
    words = tokenize(region["phrase"])
    mentions: dict[int, Mention] = {}
    for entry in region["objects"]:
        name = tokenize(entry["name"] if "name" in entry else entry["names"][0])
        starts = (at for at in range(len(words)) if words[at : at + len(name)] == name and at not in mentions)
        if name and (start := next(starts, None)) is not None:
            box = (entry["x"], entry["y"], entry["x"] + entry["w"], entry["y"] + entry["h"])
            mentions[start] = Mention(start, start + len(name), [box])
    return Annotation(region["phrase"], list(mentions.values()))


READERS: dict[str, Callable[[Path], Iterator[Sample]]] = {
    "flickr30k": read_flickr30k,
    "flickr30k-text": read_flickr30k_text,
    "coco": read_coco,
    "coco-entities": read_coco_entities,
    "karpathy": read_karpathy,
    "visual-genome": read_visual_genome,
    "folder": read_folder,
    "text": read_captions,
}


@dataclass(frozen=True)
class Source:
    kind: str
    path: Path

    @classmethod
    def parse(cls, argument: str) -> Source:
        """`KIND:PATH`; a bare folder is the user's own."""
        kind, _, path = argument.partition(":")
        if kind not in READERS:
            if not Path(argument).is_dir():
                raise InputError(f"{argument}: expected a folder or KIND:PATH, with KIND one of {', '.join(READERS)}")
            kind, path = "folder", argument
        if not Path(path).expanduser().exists():
            raise InputError(f"{path}: no such file or folder")
        return cls(kind, Path(path).expanduser().resolve())

    def notes(self) -> Iterator[str]:
        """What `samples` passes over that the user may have meant to be read."""
        if self.kind == "folder":
            yield from (f"{self.path}: {text}" for text in folder_notes(self.path))

    def samples(self) -> Iterator[Sample]:
        try:
            yield from READERS[self.kind](self.path)
        except InputError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{self.path}: not laid out as {self.kind} is published ({error!r})") from None
