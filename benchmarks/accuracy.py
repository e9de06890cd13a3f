"""Captions held-out pictures for `accuracy_report.py`: python benchmarks/accuracy.py DATA OUTPUT [--model fast]

DATA is laid out as the model card describes. Each picture gets a file, so a stopped run goes on. Without `--extras`
it uses only what every release documents, so with PYTHONPATH set to another checkout it measures that release.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import drawn_boxes
import torch
from PIL import Image

import samplers
from diverse_asg import Captioner
from diverse_asg.data.readers import READERS
from diverse_asg.data.records import Sample
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import tune_process
from diverse_asg.vision.scene import Scene

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import draw_text

PICTURES = {"detailed": 52, "wiki": 30, "coco": 100, "pairs": 40, "colours": 40, "people": 12, "signs": 8}
JUDGED_PICTURES = 30  # of `detailed` and of `wiki`
SIGN_WORDS = "Wet Paint|Dentist|Fresh Fish Daily|ROAD CLOSED|Elephant|Quiet Please|Bus Stop|Farm Shop Open".split("|")
BASE_QUESTION, BASE_TOKENS, TOP_K = "Describe this image in one sentence.", 40, 50  # as `transformers` samples
Row = dict[str, Any]


def scenes_of(data: Path, split: str) -> list[Path]:
    """The scenes and the people of `detailed`, which take turns."""
    scenes = (path for path in (data / "detailed" / split).glob("*.jpg") if path.stem[:2] in ("SO", "PA"))
    return sorted(scenes, key=lambda path: (path.stem[2:], path.stem))


def pictures(data: Path, split: str, output: Path) -> dict[str, list[Sample]]:
    """The first of each set. Signs are drawn on the last photos of COCO's, with words that training lacks."""

    def plain(paths: list[Path]) -> list[Sample]:
        return [Sample(path.stem, split, str(path), []) for path in paths]

    found = {
        "detailed": plain(scenes_of(data, split)),
        "wiki": plain(sorted((data / "wiki" / split).iterdir())),
        "coco": [sample for sample in READERS["coco"](data / "coco") if sample.split == split],
        "colours": [s for s in READERS["flickr30k"](data / "flickr30k") if s.split == split and drawn_boxes.colours(s)],
    }
    found["pairs"], found["people"] = (list(filter(f, found["coco"])) for f in (drawn_boxes.pairs, drawn_boxes.people))
    signs, random = [], Random(0)
    (output / "drawn").mkdir(parents=True, exist_ok=True)
    for text, sample in zip(SIGN_WORDS, reversed(found["coco"]), strict=False):
        signs.append(path := output / "drawn" / f"{text}.png")
        picture = draw_text.sign_on(Image.open(str(sample.image)), text, ["", "", ""], random)[0]
        if not path.exists():
            picture.save(path)
    return found | {"signs": plain(signs)}


def say_drawn(captioner: Captioner, scene: Scene, sample: Sample, cases: list[drawn_boxes.Case]) -> Row:
    graphs = [case.graph(scene.width / sample.size[0], scene.height / sample.size[1]) for case in cases if sample.size]
    return captioner.caption(scene, graph=graphs).to_dict() | {"expected": [case.expected for case in cases]}


def without_graphs(captioner: Captioner, scene: Scene) -> list[Row]:
    from diverse_asg.evaluation.methods import WordSampling
    from diverse_asg.options import DEFAULT_DIVERSITY, Options

    [found] = WordSampling(captioner, [0.9])(scene, Options(), [DEFAULT_DIVERSITY])
    return [{"text": " ".join(words)} for words in found.captions]


@torch.inference_mode()
def base_answers(captioner: Captioner, photo: Path, question: str, length: int, samples: int = 0) -> list[Row]:
    """The base model's own, of at most `length` tokens: so many plain `samples`, or else its greedy answer."""
    verifier: Any = captioner.decoder.verifier(load_photo(photo))
    tree, tokenizer, random = verifier.picture.tree(), verifier.tokenizer, torch.Generator().manual_seed(0)
    answers = [list[int]() for _ in range(samples or 1)]
    places = dict.fromkeys(range(len(answers)), tree.add(tree.last, tokenizer.question(question))[-1])
    for _ in range(length):
        tree.run()
        logits, best = tree.model.whole_head(tree.final[list(places.values())]).topk(TOP_K if samples else 1)
        drawn = best.gather(1, torch.multinomial(logits.softmax(-1), 1, generator=random))[:, 0].tolist()
        for at, token in zip(list(places), drawn, strict=True):
            answers[at].append(token)
            places[at] = tree.add(places[at], [token])[0]
        if not (places := {at: place for at, place in places.items() if answers[at][-1] != tokenizer.end}):
            break
    texts = (" ".join(text.split()) for text in tokenizer.tokenizer.decode_batch(answers))
    return [{"text": text[: text.rfind(".") + 1] or text} for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--split", default="test")
    parser.add_argument("--sampler", default="coverage", help="a name, or module:function")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(PICTURES))
    parser.add_argument("--limit", type=int, help="pictures of each set, at most")
    parser.add_argument("--extras", action="store_true", help="also samples without graphs")
    parser.add_argument("--base", action="store_true", help="ten samples of the base model, in place of ours")
    arguments = parser.parse_args()
    tune_process()
    captioner = Captioner.load(arguments.model, cache=arguments.cache)
    sampler = samplers.find(arguments.sampler, may_import=True) if ":" in arguments.sampler else arguments.sampler
    drawn: dict[str, Callable[[Sample], list[drawn_boxes.Case]]] = {
        "pairs": drawn_boxes.pairs,
        "colours": drawn_boxes.colours,
    }

    def measure(job: tuple[float, str, int, Sample]) -> None:
        _, name, rank, sample = job
        if (path := arguments.output / name / f"{Path(str(sample.image)).stem}.json").exists():
            return
        path.parent.mkdir(exist_ok=True)
        if arguments.base:
            captions = base_answers(captioner, Path(str(sample.image)), BASE_QUESTION, BASE_TOKENS, 10)
            path.write_text(json.dumps({"captions": captions, "photo": sample.image, "rank": rank}))
            return
        scene = captioner.see(str(sample.image))
        if name in drawn:
            row = say_drawn(captioner, scene, sample, drawn[name](sample))
        elif name == "people":
            boxes = drawn_boxes.people(sample)
            results = [captioner.caption(scene, n=1, focus=box).to_dict() for box in boxes]
            row = results[0] | {"captions": [result["captions"][0] for result in results], "boxes": boxes}
        else:
            row = captioner.caption(scene, sampler=sampler).to_dict()
        if arguments.extras and name == "detailed" and rank < JUDGED_PICTURES:
            row["without_graphs"] = without_graphs(captioner, scene)
        path.write_text(json.dumps(row | {"photo": sample.image, "rank": rank}))

    found = pictures(arguments.data, arguments.split, arguments.output)
    sets = {name: found[name][: PICTURES[name]][: arguments.limit] for name in arguments.sets}
    jobs = [(at / len(own), name, at, sample) for name, own in sets.items() for at, sample in enumerate(own)]
    scheduler = vars(captioner).get("lanes") or captioner.scheduler  # release 0.3 is measured too
    list(scheduler.map(measure, sorted(jobs, key=lambda job: job[:3])))


if __name__ == "__main__":
    main()
