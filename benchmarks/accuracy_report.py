"""Scores runs of `accuracy.py` against the first: python benchmarks/accuracy_report.py DATA RUN RUN... --synonyms FILE

Only pictures that all runs have are scored, so a run of `--base` belongs in a report of its own.
What takes an eye is looked up in `labels/judged-test.jsonl`: whether a
caption is true, which facts it states, and which of two people it tells. With `--unjudged FILE`, the captions that it
lacks are written there, shuffled and without their system, to be judged.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from accuracy import JUDGED_PICTURES
from drawn_boxes import PLAIN_COLOURS

from diverse_asg import Result
from diverse_asg.data.readers import read_coco
from diverse_asg.data.records import Sample
from diverse_asg.evaluation.caption_sets import grounded, score_set
from diverse_asg.evaluation.summary import compare
from diverse_asg.io.files import read_json, read_lines, read_text
from diverse_asg.metrics.chair import ClassNames, chair
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import Descriptions
from diverse_asg.metrics.semantic import auc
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
    return [caption["text"] for caption in row.get(key, ())]


def said(row: Row, key: str = "captions") -> list[list[str]]:
    return list(map(tokenize, texts(row, key)))


def against_references(samples: dict[str, Sample], classes: ClassNames, key: str = "captions") -> Callable[[Row], Row]:
    """Document frequencies are those of all the samples."""
    references = {stem: [tokenize(one.text) for one in sample.annotations] for stem, sample in samples.items()}
    frequencies = Frequencies.count(references.values())

    def score(row: Row) -> Row:
        sample, wanted = samples[stem := Path(row["photo"]).stem], references[stem]
        scores = {
            name: value for name, value in score_set(said(row, key), wanted, frequencies).items() if name in SHOWN
        }
        scores["chair_s"] = chair(said(row, key), wanted, (one.category for one in sample.instances), classes)[
            "chair_s"
        ]
        if key == "captions" and "width" in row:
            size = row["width"], row["height"]
            scores["grounded"] = grounded(
                Result.from_dict(row).captions, size, sample.instances, sample.size or size, classes
            )
        return scores

    return score


def description(row: Row) -> list[list[str]]:
    return [tokenize(read_text(Path(row["photo"]).with_suffix(".txt")))]


def score_pairs(classes: ClassNames, row: Row) -> Row:
    cases = [
        (classes.mentions(words), [classes.words[name] for name in names])
        for words, names in zip(said(row), row["expected"], strict=True)
    ]
    return {
        "both_named": (100 * sum(set(wanted) <= set(named) for named, wanted in cases), len(cases)),
        "subject_first": (100 * sum(named[:1] == wanted[:1] for named, wanted in cases), len(cases)),
    }


def score_colours(row: Row) -> Row:
    def plain(words: Sequence[str]) -> set[str]:
        return {word.replace("grey", "gray") for word in words if word in PLAIN_COLOURS}

    cases = [(plain(words), plain(given)) for words, given in zip(said(row), row["expected"], strict=True)]
    return {
        "that_colour": (100 * sum(bool(own & given) for own, given in cases), len(cases)),
        "another": (100 * sum(bool(own) and not own & given for own, given in cases), len(cases)),
    }


def score_sign(row: Row) -> Row:
    return {"quoted": 100 * (Path(row["photo"]).stem.lower() in QUOTATION.findall(" ".join(texts(row)[:3]).lower()))}


class Judgements:
    """A row has a photo's `false` captions, its `true` ones with the numbers of their facts, and whom each `tells`."""

    def __init__(self, data: Path) -> None:
        self.data, self.missing = data, list[Row]()
        self.rows = {row["photo"]: row for row in map(json.loads, read_lines(JUDGED))}

    def of(self, row: Row) -> Row:
        return self.rows.get(Path(row["photo"]).resolve().relative_to(self.data.resolve()).as_posix(), {})

    def has(self, systems: Sequence[Sequence[Row]], keys: Sequence[str]) -> bool:
        """Whether every caption is under one of the keys. The others are noted as `missing`."""
        known = len(self.missing)
        for rows in zip(*systems, strict=True):
            own = {text for row in rows for text in (*texts(row), *texts(row, "without_graphs"))}
            if new := sorted(own.difference(*(self.of(rows[0]).get(key, ()) for key in keys))):
                about = {"photo": rows[0]["photo"], "boxes": rows[0].get("boxes")}
                self.missing.append(about | {"sentences": Random(0).sample(new, len(new))})
        return known == len(self.missing)

    def truth(self, row: Row, key: str = "captions") -> Row:
        true, own, facts, idle = self.of(row)["true"], texts(row, key), set[int](), 0
        for text in (text for text in own if text in true):
            idle += facts.issuperset(true[text])
            facts.update(true[text])
        false = [100 * (text not in true) for text in own]
        return {
            "captions": len(own),
            "false": (sum(false), len(own)),
            "false_first": false[0],
            "facts": len(facts),
            "add_none": idle,
        }

    def telling(self, row: Row) -> Row:
        return {"tells_which": 50 * sum(self.of(row)["tells"][text] == at for at, text in enumerate(texts(row)))}

    def auc(self, rows: Sequence[Row]) -> float:
        pairs = [(one["confidence"], one["text"] in self.of(row)["true"]) for row in rows for one in row["captions"]]
        return auc(*zip(*pairs, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--synonyms", type=Path, required=True)
    parser.add_argument("--split", default="test")
    parser.add_argument("--unjudged", type=Path)
    arguments = parser.parse_args()
    runs, names, judged = arguments.runs, [run.name for run in arguments.runs], Judgements(arguments.data)

    def load(name: str) -> list[list[Row]]:
        files = set.intersection(*({path.name for path in run.glob(f"{name}/*.json")} for run in runs))
        return [sorted((read_json(run / name / file) for file in files), key=lambda row: row["rank"]) for run in runs]

    def report(title: str, systems: list[list[Row]], score: Callable[[Row], Row]) -> None:
        if systems[0]:
            show(title, names, [list(map(score, rows)) for rows in systems])

    samples = {
        Path(str(one.image)).stem: one for one in read_coco(arguments.data / "coco") if one.split == arguments.split
    }
    classes = ClassNames.load(arguments.synonyms).including(
        e.category for one in samples.values() for e in one.instances
    )
    report("coco", load("coco"), against_references(samples, classes))
    report("two drawn boxes", load("pairs"), partial(score_pairs, classes))
    report("a drawn box with one attribute", load("colours"), score_colours)
    report("signs", load("signs"), score_sign)
    detailed, wiki, people = load("detailed"), load("wiki"), load("people")
    descriptions = Descriptions(map(description, detailed[0]))
    report("detailed", detailed, lambda row: descriptions.score(said(row), description(row)))

    if judged.has(people, ["tells"]):
        report("a focus on one of two people", people, judged.telling)
    detailed = [rows[:JUDGED_PICTURES] for rows in detailed]
    both = [[*first, *second] for first, second in zip(detailed, wiki, strict=True)]
    if judged.has(both, ["true", "false"]) and both[0]:
        for title, systems in (("detailed, judged", detailed), ("wiki, judged", wiki), ("both, judged", both)):
            report(title, systems, judged.truth)
        for name, rows in zip(names, both, strict=True):
            if "width" in rows[0]:  # the base model gives no confidence
                print(f"{name}: the AUC of the confidence is {judged.auc(rows):.3f}")
            if own := [row for row in rows if "without_graphs" in row]:
                scores = [[judged.truth(row, key) for row in own] for key in ("without_graphs", "captions")]
                show(name, ["without graphs", "with graphs"], scores)
    if judged.missing:
        print(f"captions of {len(judged.missing)} pictures have yet to be judged")
    if arguments.unjudged:
        arguments.unjudged.write_text("".join(json.dumps(entry) + "\n" for entry in judged.missing))


if __name__ == "__main__":
    main()
