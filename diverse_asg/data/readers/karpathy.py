"""The Karpathy splits: `dataset_coco.json`, `dataset_flickr30k.json` or `dataset_flickr8k.json`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from diverse_asg.data.records import Annotation, Sample
from diverse_asg.io.files import read_json


def read(path: Path) -> Iterator[Sample]:
    """The photos lie beside the file: in each entry's `filepath`, else in `flickr30k-images/` or `images/`."""
    default = "flickr30k-images" if (path.parent / "flickr30k-images").is_dir() else "images"
    for entry in read_json(path)["images"]:
        image = path.parent / entry.get("filepath", default) / entry["filename"]
        split = "train" if entry["split"] == "restval" else entry["split"]
        annotations = [Annotation(sentence["raw"]) for sentence in entry["sentences"]]
        yield Sample(str(entry.get("cocoid", image.stem)), split, str(image), annotations)
