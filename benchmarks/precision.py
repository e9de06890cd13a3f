"""What int8 costs beside the same weights in fp32: python benchmarks/precision.py DATA WORK --synonyms FILE

It captions the COCO val photos of `labels/judged.jsonl`, and rates their model-judged sentences. Each photo gets a file
in WORK, so a stopped run goes on.
"""

import argparse
import json
from functools import partial
from pathlib import Path

from accuracy_report import JUDGED, Row, against_references, show

from diverse_asg import Captioner
from diverse_asg.data.readers import read_coco
from diverse_asg.io.files import read_json, read_lines, write_json
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.metrics.semantic import auc
from diverse_asg.runtime.device import tune_process

PRECISIONS = ("fp32", "int8")


def measure(captioner: Captioner, data: Path, folder: Path, labels: Row) -> Row:
    photo = data / labels["photo"]
    if not (path := folder / f"{photo.stem}.json").exists():
        scene = captioner.see(photo)
        result = captioner.caption(scene).to_dict()
        rated = {kind: captioner.check(scene, labels[kind][::2]) for kind in ("true", "false")}
        write_json(path, {"photo": str(photo), **result, **rated})
    return dict(read_json(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--synonyms", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=24)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    tune_process()
    data, judged = arguments.data, map(json.loads, read_lines(JUDGED.with_name("judged.jsonl")))
    labels = [row for row in judged if row["split"] == "val" and row["photo"].startswith("coco/")][: arguments.photos]
    samples = {Path(str(one.image)).stem: one for one in read_coco(data / "coco") if one.split == "val"}
    categories = (instance.category for sample in samples.values() for instance in sample.instances)
    classes, scores = ClassNames.load(arguments.synonyms).including(categories), []
    for precision in PRECISIONS:
        captioner = Captioner.load(device="cpu", precision=precision, cache=arguments.cache)
        rows = list(captioner.scheduler.map(partial(measure, captioner, data, arguments.work / precision), labels))
        scores.append(list(map(against_references(samples, classes), rows)))
        pairs = [(sure, kind == "true") for row in rows for kind in ("true", "false") for sure in row[kind]]
        print(f"{precision}: the judge's AUC is {auc(*zip(*pairs, strict=True)):.3f} on {len(pairs)} sentences")
    show("COCO's val", PRECISIONS, scores)


if __name__ == "__main__":
    main()
