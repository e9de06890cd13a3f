"""Steered captions against samples of one server: python benchmarks/steering.py DATA OUTPUT --server URL --model NAME

DATA is laid out as the model card describes. Each picture gets a file in OUTPUT, so a stopped run goes on.
"""

import argparse
from pathlib import Path
from statistics import fmean

from accuracy_report import Row, against_references, show, texts

from diverse_asg import Captioner
from diverse_asg.data.readers import read_coco
from diverse_asg.decoders.protocol import Search
from diverse_asg.io.files import read_json, write_json
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.metrics.diversity import BEST, content_words, idle
from diverse_asg.options import Options
from diverse_asg.runtime.device import tune_process
from diverse_asg.text import split_sentences, tokenize

SYSTEMS = ("samples", "selected", "steered")  # the second is the samples after our rules, judge and selection


def measure(captioner: Captioner, photo: Path, options: Options) -> Row:
    scene = captioner.see(photo)
    steered = captioner.caption(scene, options.n).captions
    generator = captioner.generator(scene, options)
    samples = generator.sample(Search(options.n, top_p=0.9), options.seed)
    plain = [split_sentences(" ".join(sample.words))[0] for sample in samples if sample.words]
    candidates, pool = generator.from_samples(samples)
    selected = [candidates[at] for at, _ in pool.select(options.n, options.diversity)]
    row: Row = {
        "photo": str(photo),
        "samples": [
            {"text": text, "confidence": sure} for text, sure in zip(plain, captioner.check(scene, plain), strict=True)
        ],
    }
    for name, captions in (("selected", selected), ("steered", steered)):
        row[name] = [{"text": caption.text, "confidence": caption.confidence} for caption in captions]
    return row


def without_references(row: Row, system: str) -> Row:
    said = list(map(tokenize, texts(row, system)[:BEST]))
    scores = {"captions": len(row[system]), "length": fmean(map(len, said)), "idle": idle(said)}
    scores["content_words"] = len(content_words([word for words in said for word in words]))
    return scores | {"confidence": fmean(one["confidence"] for one in row[system][:BEST])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--server", required=True)
    parser.add_argument("--model", required=True, help="the server's")
    parser.add_argument("--requests", type=int, default=1, help="in flight")
    parser.add_argument("--photos", type=int, default=20, help="of each set")
    parser.add_argument("--synonyms", type=Path, help="for CHAIR")
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    tune_process()
    samples = {Path(str(one.image)).stem: one for one in read_coco(arguments.data / "coco") if one.split == "val"}
    sets = {"coco": [Path(str(one.image)) for one in samples.values()]}
    sets["wiki"] = sorted((arguments.data / "wiki" / "val").iterdir())
    captioner = Captioner.load(
        server=arguments.server, server_model=arguments.model, server_requests=arguments.requests, cache=arguments.cache
    )

    def row_of(job: tuple[str, Path]) -> Row:
        if not (path := arguments.output / job[0] / f"{job[1].stem}.json").exists():
            write_json(path, measure(captioner, job[1], Options()))
        return dict(read_json(path))

    jobs = [(name, photos[rank]) for rank in range(arguments.photos) for name, photos in sets.items()]
    both = list(captioner.scheduler.map(row_of, jobs))
    labelled = [row for (name, _), row in zip(jobs, both, strict=True) if name == "coco"]
    labels = (instance.category for one in samples.values() for instance in one.instances)
    classes = ClassNames.load(arguments.synonyms).including(labels)
    for systems in (SYSTEMS, SYSTEMS[1:]):
        show("coco", systems, [list(map(against_references(samples, classes, system), labelled)) for system in systems])
        show("both sets", systems, [[without_references(row, system) for row in both] for system in systems])


if __name__ == "__main__":
    main()
