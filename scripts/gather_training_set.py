"""Lays out the shipped decoder's training data for `prepare`: python scripts/gather_training_set.py DATA OUTPUT

DATA holds `coco/`, `flickr30k/`, `varied/` and `wiki/`, as the model card describes. Photos are taken in the order of
a hash of their names, so a larger `--share` keeps those of a smaller one. The judge's pictures are left out, since it
must learn the mistakes that the decoder makes on new ones. The model card says which stage takes which folders.
"""

import argparse
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path
from random import Random
from typing import Any

import draw_text
from PIL import Image

LABELS = Path(__file__).parents[1] / "labels"
PHOTOS = {"coco": 640, "flickr30k": 210, "varied": 270, "wiki": 248, "signs": 32, "words": 20, "more": 260}
EARLY_PARTS, LAST_PARTS, LAST_COCO = (
    506,
    110,
    210,
)  # the last stage has these, and the parts of all Wikipedia's pictures
VALIDATION_PHOTOS = 8  # of COCO, of Flickr, and of the pictures with labelled parts
WHOLE_CAPTIONS = 3  # beside those of a picture's parts
BRACKETED = re.compile(r"\[([^]|]+)(?:\|([^]]+))?]")  # a noun, and the key of its box if that is not the noun
STOCK_PHRASE = re.compile(r"close[ -]?up|\bview of|^(an? )?(picture|photo|image) of|^(there|this) (is|are)\b", re.I)


def read_labels(name: str) -> list[dict[str, Any]]:
    return list(map(json.loads, (LABELS / f"{name}.jsonl").read_text("utf-8").splitlines()))


def in_hash_order(photos: Iterable[Path]) -> list[Path]:
    judged = {Path(row["photo"]).parts for row in read_labels("judged") if row["split"] == "train"}
    return sorted((p for p in photos if p.parts[-3:] not in judged), key=lambda path: zlib.crc32(path.stem.encode()))


def coco(source: Path, output: Path, split: str, count: int, used: Container[Path] = ()) -> dict[Path, list[str]]:
    """Takes photos with boxes and five captions. Returns the others of those, with their captions."""
    files = {kind: f"annotations/{kind}_{split}.json" for kind in ("captions", "instances")}
    content: dict[str, Any] = {kind: json.loads((source / file).read_text()) for kind, file in files.items()}
    texts, boxed = defaultdict(list), {entry["image_id"] for entry in content["instances"]["annotations"]}
    for entry in content["captions"]["annotations"]:
        texts[entry["image_id"]].append(entry["caption"])
    ids = {source / "images" / image["file_name"]: image["id"] for image in content["captions"]["images"]}
    photos = in_hash_order(
        path for path, key in ids.items() if key in boxed and len(texts[key]) >= 5 and path not in used
    )
    taken = {ids[path] for path in photos[:count]}
    (output / "annotations").mkdir(parents=True, exist_ok=True)
    if not (output / "images").exists():
        (output / "images").symlink_to(source / "images")
    for kind, whole in content.items():
        notes = [e for e in whole["annotations"] if e["image_id"] in taken]
        notes = [e for e in notes if not STOCK_PHRASE.search(e.get("caption", ""))]
        images = [image for image in whole["images"] if image["id"] in taken]
        (output / files[kind]).write_text(json.dumps(whole | {"images": images, "annotations": notes}))
    return {path: texts[ids[path]] for path in photos[count:]}


def flickr(source: Path, output: Path, train: slice) -> None:
    output.mkdir(parents=True)
    for folder in ("flickr30k-images", "Sentences", "Annotations"):
        (output / folder).symlink_to(source / folder)
    for split, taken in (("train", train), ("val", slice(VALIDATION_PHOTOS))):
        photos = in_hash_order(map(Path, (source / f"{split}.txt").read_text().split()))
        (output / f"{split}.txt").write_text("".join(f"{photo}\n" for photo in photos[taken]))


def parts(data: Path, output: Path, rows: list[dict[str, Any]], spare: dict[Path, list[str]]) -> None:
    """Rows of `labels/parts.jsonl`, whose boxes are in percent, laid out as Flickr30k Entities is."""
    wholes = {row["picture"]: row["captions"] for name in ("varied", "wiki") for row in read_labels(f"{name}-captions")}
    for folder in ("flickr30k-images", "Sentences", "Annotations"):
        (output / folder).mkdir(parents=True)
    for number, row in enumerate(rows):
        photo, ids = data / row["photo"], {key: at for at, key in enumerate(row["boxes"])}
        (output / "flickr30k-images" / f"{number}.jpg").symlink_to(photo)
        lines = [as_entities(caption, ids) for caption in row["captions"]]
        others = [
            " ".join(one.split()) for one in spare.get(photo) or wholes[photo.stem] if not STOCK_PHRASE.search(one)
        ]
        (output / "Sentences" / f"{number}.txt").write_text("\n".join([*lines, *others[:WHOLE_CAPTIONS]]), "utf-8")
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(
            f"<object><name>{ids[key]}</name><bndbox>{corners.format(*box)}</bndbox></object>"
            for key, box in row["boxes"].items()
        )
        size = "<size><width>100</width><height>100</height></size>"
        (output / "Annotations" / f"{number}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
    for split, numbers in (("val", range(VALIDATION_PHOTOS)), ("train", range(VALIDATION_PHOTOS, len(rows)))):
        (output / f"{split}.txt").write_text("".join(f"{number}\n" for number in numbers))


def as_entities(caption: str, ids: dict[str, int]) -> str:
    return BRACKETED.sub(lambda noun: f"[/EN#{ids[noun[2] or noun[1]]}/other {noun[1]}]", caption)


def labelled(source: Path, output: Path, count: int) -> None:
    captions = {row["picture"]: row["captions"] for row in read_labels(f"{source.name}-captions")}
    output.mkdir(parents=True)
    for photo in in_hash_order(path for path in (source / "train").iterdir() if path.stem in captions)[:count]:
        (output / photo.name).symlink_to(photo)
        (output / f"{photo.stem}.txt").write_text("\n".join(captions[photo.stem]), "utf-8")


def drawn(spare: dict[Path, list[str]], output: Path, signs: int, words: int) -> None:
    random = Random(0)
    pictures = [draw_text.word_card(draw_text.phrase(random), random) for _ in range(words)]
    for photo in list(spare)[-signs:]:
        pictures.append(draw_text.sign_on(Image.open(photo), draw_text.phrase(random), spare[photo], random))
    output.mkdir(parents=True)
    for number, (picture, captions) in enumerate(pictures):
        picture.save(output / f"{number}.jpg", quality=90)
        (output / f"{number}.txt").write_text("\n".join(captions), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--share", type=float, default=1, help=f"of these numbers of photos: {PHOTOS}")
    arguments = parser.parse_args()
    data, output = arguments.data.resolve(), arguments.output
    counts = {source: round(count * arguments.share) for source, count in PHOTOS.items()}
    spare = coco(data / "coco", output / "coco", "train", counts["coco"])
    coco(data / "coco", output / "coco", "val", VALIDATION_PHOTOS)
    flickr(data / "flickr30k", output / "flickr30k", slice(counts["flickr30k"]))
    more = slice(counts["flickr30k"], counts["flickr30k"] + counts["more"])
    flickr(data / "flickr30k", output / "more-flickr30k", more)
    rows = read_labels("parts")
    parts(data, output / "parts", rows[:EARLY_PARTS], spare)
    last = [row for at, row in enumerate(rows) if at < LAST_PARTS or row["photo"].startswith("wiki")]
    parts(data, output / "last-parts", last, spare)
    used = set((data / "coco" / "images").iterdir()) - (spare.keys() - {data / row["photo"] for row in rows})
    coco(data / "coco", output / "last-coco", "train", LAST_COCO, used)
    coco(data / "coco", output / "last-coco", "val", VALIDATION_PHOTOS)
    for source in ("varied", "wiki"):
        labelled(data / source, output / source / "train", counts[source])
    drawn(spare, output / "drawn" / "train", counts["signs"], counts["words"])


if __name__ == "__main__":
    main()
