"""MS COCO's captions and instances, and COCO Entities' links from noun chunks to detections."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from pycocotools.coco import COCO

from diverse_asg.data.records import SPLITS, Annotation, Instance, Mention, Sample
from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json
from diverse_asg.text import tokenize


def read(folder: Path) -> Iterator[Sample]:
    found = False
    for year in ("", "2017", "2014"):  # the two years hold the same photos, split differently
        for split in SPLITS:
            if (folder / "annotations" / f"captions_{split}{year}.json").is_file():
                found = True
                yield from _read_split(folder, split, split + year)
        if found:
            return
    raise InputError(f"{folder}: no annotations/captions_train2017.json, or a file named like it")


def _read_split(folder: Path, split: str, name: str) -> Iterator[Sample]:
    captions = _index(folder / "annotations" / f"captions_{name}.json")
    instances_path = folder / "annotations" / f"instances_{name}.json"
    instances = _index(instances_path) if instances_path.is_file() else COCO()
    images = folder / name if (folder / name).is_dir() else folder / "images"
    for key, image in captions.imgs.items():
        labelled = []
        for entry in instances.imgToAnns[key]:
            x, y, width, height = entry["bbox"]
            labelled.append(Instance(instances.cats[entry["category_id"]]["name"], (x, y, x + width, y + height)))
        annotations = [Annotation(entry["caption"]) for entry in captions.imgToAnns[key]]
        size = (image["width"], image["height"]) if "width" in image else None
        yield Sample(key, split, str(images / image["file_name"]), annotations, size, labelled)


def _index(path: Path) -> COCO:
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


def read_entities(path: Path) -> Iterator[Sample]:
    """`path` is `coco_entities_release.json`, beside `train2014/` and `val2014/`."""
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
