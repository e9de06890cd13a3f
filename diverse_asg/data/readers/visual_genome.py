"""Visual Genome's region graphs: each region's phrase is a caption, and its objects ground that phrase's nouns."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from diverse_asg.data.records import SPLITS, Annotation, Mention, Sample, split_by_name
from diverse_asg.errors import InputError, require
from diverse_asg.io.files import read_json
from diverse_asg.text import tokenize


def read(folder: Path) -> Iterator[Sample]:
    """With `densecap_splits.json` in the folder, only its photos are read, in its splits."""
    listing = folder / "densecap_splits.json"
    listed = read_json(listing) if listing.is_file() else {}
    splits = {str(key): split for split in SPLITS for key in listed.get(split, ())}
    for entry in _entries(folder / "region_graphs.json"):
        key = str(entry["image_id"])
        if split := splits.get(key) if splits else split_by_name(key):
            places = [folder / part / f"{key}.jpg" for part in ("VG_100K", "VG_100K_2")]
            image = next(filter(Path.exists, places), places[0])
            yield Sample(key, split, str(image), [_annotation(region) for region in entry["regions"]])


def _entries(path: Path) -> Iterator[dict[str, Any]]:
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


def _annotation(region: dict[str, Any]) -> Annotation:
    words = tokenize(region["phrase"])
    mentions: dict[int, Mention] = {}
    for entry in region["objects"]:
        name = tokenize(entry["name"] if "name" in entry else entry["names"][0])
        starts = (at for at in range(len(words)) if words[at : at + len(name)] == name and at not in mentions)
        if name and (start := next(starts, None)) is not None:
            box = (entry["x"], entry["y"], entry["x"] + entry["w"], entry["y"] + entry["h"])
            mentions[start] = Mention(start, start + len(name), [box])
    return Annotation(region["phrase"], list(mentions.values()))
