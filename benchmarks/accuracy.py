"""Captions the test pictures for `accuracy_report.py`: python benchmarks/accuracy.py DATA OUTPUT [--model fast]

DATA is laid out as the model card describes. Each picture gets a file, so a stopped run goes on. Without `--extras`
it uses only what every release documents, so with PYTHONPATH set to another checkout it measures that release.
"""

import argparse
import json
import sys
from pathlib import Path
from random import Random
from typing import Any

from PIL import Image

import samplers
from diverse_asg import Captioner
from diverse_asg.data.readers import coco, flickr30k
from diverse_asg.runtime.device import tune_process

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import draw_text

PICTURES = {"wiki": 60, "coco": 80, "varied": 40, "flickr": 24, "signs": 20}
PARAGRAPHS, WITHOUT_GRAPHS = 20, 20  # of the first pictures of wiki, and of COCO
SIGN_WORDS = "Wet Paint|Dentist|Fresh Fish Daily|ROAD CLOSED|Elephant|Quiet Please|Bus Stop|Farm Shop Open".split("|")


def pictures(data: Path, output: Path) -> dict[str, list[Path]]:
    """The first of each test set. Signs are drawn on the last photos of COCO's, with words that training lacks."""
    found = {name: sorted((data / name / "test").iterdir()) for name in ("wiki", "varied")}
    for name, samples in (("coco", coco.read(data / "coco")), ("flickr", flickr30k.read(data / "flickr30k"))):
        found[name] = [Path(str(sample.image)) for sample in samples if sample.split == "test"]
    found["signs"], random = [], Random(0)
    (output / "drawn").mkdir(parents=True, exist_ok=True)
    for number, photo in enumerate(found["coco"][-PICTURES["signs"] :]):
        text = SIGN_WORDS[number % len(SIGN_WORDS)]
        found["signs"].append(path := output / "drawn" / f"{number} {text}.png")
        picture = draw_text.sign_on(Image.open(photo), text, ["", "", ""], random)[0]
        if not path.exists():
            picture.save(path)
    return {name: found[name][:count] for name, count in PICTURES.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--sampler", default="coverage", help="a name, or module:function")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(PICTURES))
    parser.add_argument("--extras", action="store_true", help="also paragraphs, no graphs, and truth.jsonl")
    arguments = parser.parse_args()
    tune_process()
    data, captioner = arguments.data, Captioner.load(arguments.model, cache=arguments.cache)
    sampler = samplers.find(arguments.sampler, may_import=True) if ":" in arguments.sampler else arguments.sampler
    truth = [json.loads(line) for line in (data / "truth.jsonl").read_text("utf-8").splitlines()]

    def measure(job: tuple[float, str, int, Path]) -> None:
        _, name, rank, photo = job
        if (path := arguments.output / name / f"{photo.stem}.json").exists():
            return
        scene = captioner.see(photo)
        captions = captioner.caption(scene, sampler=sampler).captions
        row: dict[str, Any] = {"photo": str(photo), "captions": [(one.text, one.confidence) for one in captions]}
        if arguments.extras and name == "wiki" and rank < PARAGRAPHS:
            row["paragraph"] = captioner.caption(scene, n=1, long=True).captions[0].text
        if arguments.extras and name == "coco":
            rows = [one for one in truth if data / one["photo"] == photo and one["source"] != "e-snli-ve"]
            row["truth"] = [one | {key: captioner.check(scene, one[key]) for key in ("true", "false")} for one in rows]
        if arguments.extras and name == "coco" and rank < WITHOUT_GRAPHS:
            from diverse_asg.evaluation.methods import WordSampling
            from diverse_asg.options import DEFAULT_DIVERSITY, Options

            [found] = WordSampling(captioner, [0.9])(scene, Options(), [DEFAULT_DIVERSITY])
            row["without_graphs"] = [(" ".join(words), None) for words in found.captions]
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(row))

    sets = {name: own for name, own in pictures(data, arguments.output).items() if name in arguments.sets}
    jobs = sorted((at / len(own), name, at, photo) for name, own in sets.items() for at, photo in enumerate(own))
    list(captioner.lanes.map(measure, jobs))


if __name__ == "__main__":
    main()
