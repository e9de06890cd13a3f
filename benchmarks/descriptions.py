"""Measures paragraphs, tags and the alt text of charts, on held-out pictures.

    python benchmarks/descriptions.py run DATA OUTPUT [--sets paragraphs charts tags base]
    python benchmarks/descriptions.py report DATA RUN RUN... [--unjudged FILE]

`paragraphs` and `charts` use only what every release documents, so with PYTHONPATH set to another checkout they
measure that release. `base` is the base model's own paragraph, and belongs in a run of its own.
`labels/judged-paragraphs.jsonl` has each text's `true` and `false` facts, whether it is `flawed` (it repeats or
contradicts itself, or its grammar is broken), and how many items of the checklist it `covers` and gets `right`.
"""

import argparse
import json
import sys
from pathlib import Path
from random import Random
from typing import Any

from accuracy import JUDGED_PICTURES, base_answers, scenes_of
from PIL import Image

from diverse_asg import Captioner
from diverse_asg.runtime.device import tune_process
from diverse_asg.text import QUOTATION, tokenize

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from draw_charts import draw_charts

JUDGED = Path(__file__).parents[1] / "labels" / "judged-paragraphs.jsonl"
BASE_QUESTION, BASE_TOKENS = "Describe this image in detail.", 130
Row = dict[str, Any]


def run(arguments: argparse.Namespace) -> None:
    tune_process()
    captioner, photos = Captioner.load(cache=arguments.cache), scenes_of(arguments.data, arguments.split)
    jobs: list[tuple[str, str, Any, Row]] = [
        (name, photo.stem, photo, {"photo": photo.relative_to(arguments.data).as_posix()})
        for photo in photos[: arguments.limit or JUDGED_PICTURES]
        for name in arguments.sets
        if name != "charts"
    ]
    charts = list(draw_charts(arguments.split))[: arguments.limit] if "charts" in arguments.sets else []
    jobs += [("charts", str(at), picture, vars(truth)) for at, (picture, truth) in enumerate(charts)]

    def measure(job: tuple[str, str, Path | Image.Image, Row]) -> None:
        name, stem, picture, about = job
        if (path := arguments.runs[0] / name.replace("base", "paragraphs") / f"{stem}.json").exists():
            return
        if name == "base" and isinstance(picture, Path):
            [row] = base_answers(captioner, picture, BASE_QUESTION, BASE_TOKENS)
        else:
            wish = {"paragraphs": "long", "charts": "alt_text", "tags": "tags"}[name]
            options: dict[str, Any] = {wish: True}
            [caption] = (result := captioner.caption(picture, n=1, **options)).captions
            row = {"text": caption.text, "confidence": caption.confidence, "notes": result.notes}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(about | row))

    scheduler = vars(captioner).get("lanes") or captioner.scheduler  # release 0.3 is measured too
    list(scheduler.map(measure, jobs))


def score_chart(row: Row) -> Row:
    said = " ".join(tokenize(QUOTATION.sub("", row["text"])))
    kind = row["kind"].split()[-2]  # "bar", also of a horizontal bar chart
    quoted = [text.lower() for text in QUOTATION.findall(row["text"])]
    return {"type": 100 * (kind in said.split()), "title": 100 * ((row["title"] or "").lower() in quoted)}


def report(arguments: argparse.Namespace) -> None:
    from accuracy_report import show

    from diverse_asg.metrics.diversity import Descriptions

    judged = {row["photo"]: row["texts"] for row in map(json.loads, JUDGED.read_text("utf-8").splitlines())}
    missing = dict[str, set[str]]()

    def reference(row: Row) -> list[list[str]]:
        return [tokenize((arguments.data / row["photo"]).with_suffix(".txt").read_text("utf-8"))]

    def score(row: Row) -> Row:
        scores = {"words": len(row["text"].split()), **descriptions.score([tokenize(row["text"])], reference(row))}
        if (label := judged.get(row["photo"], {}).get(row["text"])) is None:
            missing.setdefault(row["photo"], set()).add(row["text"])
            return scores
        scores |= {"true": label["true"], "false": (100 * label["false"], label["true"] + label["false"])}
        if "covers" in label:
            checklist = json.loads((arguments.data / row["photo"]).with_suffix(".json").read_text("utf-8"))
            scores |= {"flawed": 100 * label["flawed"], "coverage": 100 * label["covers"] / len(checklist)}
            scores["precision"] = 100 * label["right"], label["covers"]
        return scores

    for name in ("paragraphs", "tags", "charts"):
        runs = [run for run in arguments.runs if (run / name).exists()]
        files = (
            sorted(set.intersection(*({path.name for path in run.glob(f"{name}/*")} for run in runs))) if runs else []
        )
        systems = [[json.loads((run / name / file).read_text()) for file in files] for run in runs]
        if files and name != "charts":
            descriptions = Descriptions(map(reference, systems[0]))
        if files:
            scores = [list(map(score_chart if name == "charts" else score, rows)) for rows in systems]
            if not missing or name == "charts":
                show(name, [run.name for run in runs], scores)
    if arguments.unjudged:
        rows = ({"photo": photo, "texts": Random(0).sample(sorted(own), len(own))} for photo, own in missing.items())
        arguments.unjudged.write_text("".join(json.dumps(row) + "\n" for row in rows))
    print(f"texts of {len(missing)} pictures have yet to be judged")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["run", "report"])
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--sets", nargs="+", default=["paragraphs", "charts", "tags"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--limit", type=int, help=f"pictures of each set, in place of {JUDGED_PICTURES}")
    parser.add_argument("--unjudged", type=Path)
    arguments = parser.parse_args()
    (run if arguments.step == "run" else report)(arguments)


if __name__ == "__main__":
    main()
