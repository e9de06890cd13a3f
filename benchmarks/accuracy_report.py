"""Scores runs of `accuracy.py` against the first: python benchmarks/accuracy_report.py DATA RUN RUN... --synonyms FILE

Only pictures that all runs have are scored. False captions are looked up in `labels/judged-test.jsonl`; with
`--unjudged FILE`, those that it lacks are written there, shuffled and without their system, to be judged.
"""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from diverse_asg.data.readers import coco, flickr30k
from diverse_asg.data.records import Sample
from diverse_asg.evaluation.caption_sets import score_set
from diverse_asg.evaluation.subjects import names_subject, read_subjects
from diverse_asg.evaluation.summary import compare
from diverse_asg.io.files import read_json, read_lines
from diverse_asg.metrics.auc import auc
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.text import QUOTATION, tokenize

JUDGED = Path(__file__).parents[1] / "labels" / "judged-test.jsonl"
SHOWN = "captions length self_cider cider_first cider_mean5 covered idle".split()
Row = dict[str, Any]


def show(title: str, names: Sequence[str], systems: Sequence[Sequence[Row]]) -> None:
    print(f"{title}, {len(systems[0])} pictures")
    for name, summary in zip(names, compare(systems), strict=True):
        print(f"  {name}")
        for key, (low, high) in summary["intervals"].items():
            paired = summary.get("difference", {}).get(key)
            difference = "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**paired) if paired else ""
            print(f"    {key:14}{summary[key]:8.3f} ±{(high - low) / 2:.3f}  {difference}")


def texts(row: Row, key: str = "captions") -> list[str]:
    return [text for text, _ in row[key]]


def against_references(rows: list[Row], samples: dict[str, Sample], classes: ClassNames, key: str) -> list[Row]:
    """Document frequencies are those of the whole test split."""
    references = {stem: [tokenize(one.text) for one in sample.annotations] for stem, sample in samples.items()}
    frequencies, scores = Frequencies.count(references.values()), []
    for row in rows:
        stem, said = Path(row["photo"]).stem, list(map(tokenize, texts(row, key)))
        own = {name: value for name, value in score_set(said, references[stem], frequencies).items() if name in SHOWN}
        if instances := samples[stem].instances:
            present = {classes.words[one.category] for one in instances}
            present |= {name for words in references[stem] for name in classes.mentions(words)}
            own["chair_s"] = 100 * sum(not present.issuperset(classes.mentions(words)) for words in said), len(said)
        scores.append(own)
    return scores


def sentences_of(row: Row) -> list[str]:
    return re.split(r"(?<=\.) ", row["paragraph"]) if "paragraph" in row else []


def report_wiki(data: Path, names: Sequence[str], systems: list[list[Row]], unjudged: Path | None) -> None:
    judged = [json.loads(line) for line in read_lines(JUDGED)] if JUDGED.exists() else []
    truths = {
        (data / row["photo"], text): kind == "true"
        for row in judged
        for kind in ("true", "false")
        for text in row[kind]
    }
    missing = []
    for rows in zip(*systems, strict=True):
        photo, said = Path(rows[0]["photo"]), {text for row in rows for text in (*texts(row)[:5], *sentences_of(row))}
        if new := sorted(text for text in said if (photo, text) not in truths):
            missing.append({"photo": photo.relative_to(data).as_posix(), "sentences": Random(0).sample(new, len(new))})
    if unjudged:
        unjudged.write_text("".join(json.dumps(entry) + "\n" for entry in missing))
    if missing:
        print(f"wiki: captions of {len(missing)} pictures have yet to be judged")
        return

    def false(row: Row, said: list[str]) -> tuple[int, int]:
        return 100 * sum(not truths[Path(row["photo"]), text] for text in said), len(said)

    def scores(row: Row) -> Row:
        found: Row = {"captions": len(row["captions"]), "false_first": false(row, texts(row)[:1])}
        found |= {"false_five": false(row, texts(row)[:5]), "false_in_long": false(row, sentences_of(row))}
        return found | {"long_words": len(row["paragraph"].split()) if "paragraph" in row else None}

    show("wiki", names, [list(map(scores, rows)) for rows in systems])
    for name, own in zip(names, systems, strict=True):
        pairs = [(sure, truths[Path(row["photo"]), text]) for row in own for text, sure in row["captions"][:5]]
        print(f"  {name}: the AUC of the confidence is {auc(*zip(*pairs, strict=True)):.3f}")


def report_truth(name: str, rows: list[Row]) -> None:
    if entries := [entry for row in rows for entry in row.get("truth", ())]:
        pairs = [(sure, kind == "true") for entry in entries for kind in ("true", "false") for sure in entry[kind]]
        won = [one["true"][0] > one["false"][0] for one in entries if one["source"].startswith("sugarcrepe")]
        print(f"  {name}: AUC {auc(*zip(*pairs, strict=True)):.3f} on {len(pairs)} sentences of truth.jsonl")
        print(f"  {name}: {100 * fmean(won):.1f}% of {len(won)} SugarCrepe pairs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--synonyms", type=Path, required=True)
    parser.add_argument("--unjudged", type=Path)
    arguments = parser.parse_args()
    data, runs, classes = arguments.data, arguments.runs, ClassNames.load(arguments.synonyms)
    names = [run.name for run in runs]

    def load(name: str) -> list[list[Row]]:
        files = sorted(set.intersection(*({path.name for path in run.glob(f"{name}/*.json")} for run in runs)))
        return [[read_json(run / name / file) for file in files] for run in runs] if files else []

    for name, samples in (("coco", coco.read(data / "coco")), ("flickr", flickr30k.read(data / "flickr30k"))):
        by_stem = {Path(str(sample.image)).stem: sample for sample in samples if sample.split == "test"}
        classes = classes.including(one.category for sample in by_stem.values() for one in sample.instances)
        if systems := load(name):
            show(name, names, [against_references(rows, by_stem, classes, "captions") for rows in systems])
        for run, rows in zip(names, systems, strict=False):
            report_truth(run, rows)
            if both := [row for row in rows if "without_graphs" in row]:
                scores = [against_references(both, by_stem, classes, key) for key in ("without_graphs", "captions")]
                show(f"{name}, {run}", ["without graphs", "with graphs"], scores)
    subjects = {str(path): words for path, words in read_subjects(data / "varied" / "subjects.csv", "test")}

    def naming(row: Row) -> Row:
        named = [100 * names_subject(tokenize(text), subjects[row["photo"]]) for text in texts(row)[:5]]
        return {"named_first": named[0], "named_five": fmean(named)}

    def quoting(row: Row) -> Row:
        wanted = Path(row["photo"]).stem.partition(" ")[2].lower()
        return {"quoted": 100 * (wanted in QUOTATION.findall(" ".join(texts(row)[:3]).lower()))}

    for name, score in (("varied", naming), ("signs", quoting)):
        if systems := load(name):
            show(name, names, [list(map(score, rows)) for rows in systems])
    if systems := load("wiki"):
        report_wiki(data, names, systems, arguments.unjudged)


if __name__ == "__main__":
    main()
