"""Builds the judge's public data: python scripts/build_truth.py DATA --sugarcrepe DIR --valse DIR ...

Each option takes a clone of that data set's repository, and any may be left out. Their true and false sentences about
the photos in DATA/coco and DATA/flickr30k go to DATA/truth.jsonl, each with its photo's split.
"""

import argparse
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from diverse_asg.data.readers import READERS
from diverse_asg.errors import InputError
from diverse_asg.io.files import read_json, read_lines, read_text, write_text

MIN_VOTES = 2  # of VALSE's three annotators, who must have chosen the caption and not its foil


class Row(NamedTuple):
    photo: tuple[str, str]  # its data set, and its file's name or id there
    source: str
    true: list[str]
    false: list[str]


def found(folder: Path, *patterns: str) -> list[Path]:
    if not (paths := sorted(path for pattern in patterns for path in folder.glob(pattern))):
        raise InputError(f"{folder}: no {patterns[0]} here; give a clone of the data set's repository")
    return paths


def sugarcrepe(folder: Path) -> Iterator[Row]:
    for path in found(folder, "data/add_*.json", "data/replace_*.json", "data/swap_*.json"):
        for one in read_json(path).values():
            yield Row(("coco", one["filename"]), f"sugarcrepe/{path.stem}", [one["caption"]], [one["negative_caption"]])


def valse(folder: Path) -> Iterator[Row]:
    """The two of its parts that have captions of COCO's photos with a wrong noun or relation."""
    for path in found(folder, "data/foil-it.json", "data/relations.json"):
        for one in read_json(path).values():
            if one["mturk"]["caption"] >= MIN_VOTES:
                yield Row(("coco", one["image_file"]), f"valse/{path.stem}", [one["caption"]], [one["foil"]])


def vsr(folder: Path) -> Iterator[Row]:
    for path in found(folder, "data/splits/random/*.jsonl"):
        for one in map(json.loads, read_lines(path)):
            yield labelled(("coco", one["image"]), "vsr", one["caption"], bool(one["label"]))


def checklist(image_data: Path | None, folder: Path) -> Iterator[Row]:
    """Its photos are Visual Genome's, of which about half are also COCO's."""
    if image_data is None:
        raise InputError("--checklist needs Visual Genome's image_data.json as --image-data")
    coco_ids = {str(one["image_id"]): one["coco_id"] for one in read_json(image_data)}
    for path in found(folder, "data/Attribute/vg/*.json", "data/Relation/vg/*.json"):
        for image, texts in read_json(path):
            if coco_id := coco_ids.get(Path(image).stem):
                yield Row(("coco", str(coco_id)), f"checklist/{path.stem}", texts["POS"], texts["NEG"])


def esnlive(folder: Path) -> Iterator[Row]:
    for path in found(folder, "data/esnlive_*.csv"):
        for one in csv.DictReader(io.StringIO(read_text(path))):
            if (label := one["gold_label"]) != "neutral":
                yield labelled(("flickr30k", one["Flickr30kID"]), "e-snli-ve", one["hypothesis"], label == "entailment")


def labelled(photo: tuple[str, str], source: str, text: str, is_true: bool) -> Row:
    return Row(photo, source, [text] * is_true, [text] * (not is_true))


def photo_key(kind: str, name: str) -> tuple[str, int | None]:
    """COCO's files of 2014 and of 2017 have different names, but both end in the photo's id."""
    number = re.search(r"\d+$", Path(name).stem)
    return kind, int(number[0]) if number else None


def build(data: Path, sources: list[tuple[Callable[[Path], Iterator[Row]], Path]]) -> Counter[str]:
    """Returns the number of rows by source."""
    photos = {
        photo_key(kind, str(sample.image)): (Path(str(sample.image)).relative_to(data).as_posix(), sample.split)
        for kind in ("coco", "flickr30k")
        if (data / kind).is_dir()
        for sample in READERS[kind](data / kind)
    }
    lines = dict[str, str]()  # VL-CheckList repeats rows
    for read, folder in sources:
        try:
            for row in read(folder):
                if (key := photo_key(*row.photo)) in photos and key[1] is not None:
                    about = {"photo": photos[key][0], "split": photos[key][1], "source": row.source}
                    texts = {"true": list(map(str.strip, row.true)), "false": list(map(str.strip, row.false))}
                    lines[json.dumps(about | texts) + "\n"] = row.source
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise InputError(f"{folder}: a file is not in the published format ({error!r})") from None
    if not lines:
        raise InputError(f"no sentence is about a photo in {data / 'coco'} or {data / 'flickr30k'}")
    write_text(data / "truth.jsonl", "".join(lines))
    return Counter(lines.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sugarcrepe", type=Path, help="github.com/RAIVNLab/sugar-crepe")
    parser.add_argument("--valse", type=Path, help="github.com/Heidelberg-NLP/VALSE")
    parser.add_argument("--vsr", type=Path, help="github.com/cambridgeltl/visual-spatial-reasoning")
    parser.add_argument("--checklist", type=Path, help="github.com/om-ai-lab/VL-CheckList")
    parser.add_argument("--image-data", type=Path, help="Visual Genome's image_data.json, for --checklist")
    parser.add_argument("--esnlive", type=Path, help="github.com/maximek3/e-ViL")
    arguments = parser.parse_args()
    readers: dict[str, Callable[[Path], Iterator[Row]]] = {"sugarcrepe": sugarcrepe, "valse": valse, "vsr": vsr}
    readers |= {"checklist": partial(checklist, arguments.image_data), "esnlive": esnlive}
    try:
        counts = build(arguments.data, [(read, at) for name, read in readers.items() if (at := vars(arguments)[name])])
    except (InputError, OSError) as error:
        parser.exit(1, f"error: {error}\n")
    print("\n".join(f"{source}: {count} rows" for source, count in counts.items()))


if __name__ == "__main__":
    main()
