"""Each stage on one core, beside its arithmetic floor: python benchmarks/stages.py PHOTOS [--photos 8]

The floor is a stage's multiplications and additions at this machine's best measured rate for their number format.
Those of attention count at the rate of fp32. It leaves out everything else, such as reading the weights from memory.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from timing import timed

from diverse_asg import Captioner
from diverse_asg.decoders.lm.base import Llama, Output, Request
from diverse_asg.decoders.lm.decoder import LmDecoder
from diverse_asg.decoders.lm.published import text_config
from diverse_asg.decoders.lm.weights import find_base
from diverse_asg.io.folders import photos_in
from diverse_asg.options import Options
from diverse_asg.photo import load_photo
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import tune_process
from diverse_asg.runtime.onnx_graph import GraphBuilder
from diverse_asg.vision.backbone import LANGUAGE_MODEL
from diverse_asg.vision.scene import Scene
from diverse_asg.vision.tower import Tower

SIDE = 1536  # of the matrices that the rates are measured on
TOWER_DEPTH = 12
Work = Counter[str]  # operations, by number format


def rates() -> dict[str, float]:
    x, graph = torch.randn(SIDE, SIDE), GraphBuilder()
    product = graph.normed_product(graph.input(SIDE, SIDE), int8.Quantised.of(x, None))
    products: dict[str, Any] = {
        "fp32": partial(torch.mm, x),
        "int8": graph.compile([product], 1),
    }
    return {form: 2 * SIDE**3 / min(timed(work, x)[0] for _ in range(10)) for form, work in products.items()}


def tower_work(tower: Tower) -> Work:
    tokens, width = len(tower.positions), tower.width
    floats = 4 * TOWER_DEPTH * tokens**2 * width + 2 * tokens * width * 3 * tower.patch**2
    return Work(int8=2 * TOWER_DEPTH * tokens * 12 * width**2, fp32=floats)


def names_work(scene: Scene) -> Work:
    """Each detection is pooled, and matched with every name in both backbones."""
    width, queries = scene.encoder.width, scene.names.queries
    return Work(fp32=2 * len(scene.detections.boxes) * (9 * width**2 + len(queries) * width + queries.size))


def count_work(model: Llama, work: Work) -> None:
    """From now on, adds the model's operations to `work`. A token counts only the keys that it may see."""
    inner, run, head = text_config(find_base(LANGUAGE_MODEL))["intermediate_size"], model.run, model.head
    weights = model.depth * model.width * (2 * (model.heads + model.shared_heads) * model.head_width + 3 * inner)

    def counted_run(requests: Sequence[Request]) -> list[Output]:
        for request in requests:
            work.update(int8=2 * len(request.x) * weights, fp32=4 * model.depth * model.width * int(request.sees.sum()))
        return run(requests)

    def counted_head(final: torch.Tensor) -> torch.Tensor:
        work.update(int8=2 * model.width * (logits := head(final)).numel())
        return logits

    vars(model).update(run=counted_run, head=counted_head)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=8)
    arguments = parser.parse_args()
    photos = list(islice(photos_in(arguments.folder), arguments.photos))
    tune_process()
    torch.set_num_threads(1)
    captioner, options = Captioner.load(device="cpu", precision="int8"), Options()
    assert isinstance(captioner.decoder, LmDecoder) and captioner.decoder.tower
    tower = captioner.decoder.tower
    vision: Any = captioner.vision
    captioner.caption(photos[0])
    seconds, operations, work = dict[str, float](), dict[str, Work](), Work()
    count_work(captioner.decoder.model, work)

    def stage(name: str, run: Callable[..., Any], *given: Any, known: Work | None = None) -> Any:
        work.clear()
        took, result = timed(run, *given)
        seconds[name] = seconds.get(name, 0) + took / len(photos)
        operations.setdefault(name, Work()).update((known or Work()) + work)
        return result

    for path in photos:
        photo = stage("reading the file", load_photo, path)
        stage("the region encoder", vision.encoder.encode, [photo], known=tower_work(vision.encoder.tower))
        stage("the detector", vision.detector.detect, [photo], known=tower_work(vision.detector.tower))
        scene = captioner.see(photo)
        stage("names and regions", getattr, scene, "named", known=names_work(scene))
        stage("the decoder's tower, and reading the text", captioner.look, scene, known=tower_work(tower.tower))
        stage("judging the regions; the classifier and the sampler", captioner.sample, scene, options)
        stage("saying the graphs and judging the captions", captioner.candidates, scene, options)
    best = rates()
    print(", ".join(f"{form} {rate / 1e9:.0f} billion operations a second" for form, rate in best.items()))
    for name, own in operations.items():
        floor = sum(own[form] / rate for form, rate in best.items()) / len(photos)
        counts = "".join(f"{own[form] / len(photos) / 1e9:7.1f} G {form}" for form in best)
        print(f"{name:52}{seconds[name]:7.3f} s{counts}   floor {floor:6.3f} s")


if __name__ == "__main__":
    main()
