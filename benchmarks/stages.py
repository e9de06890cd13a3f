"""Each stage on one core, beside its arithmetic floor: python benchmarks/stages.py PHOTOS [--photos 6]

The floor is a stage's multiplications and additions at this machine's best measured rate for their number format.
Those of attention count at the rate of fp32. It leaves out everything else, such as reading the weights from memory.
Times are the processor's, and those of a stage leave out the stages that it calls.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from time import process_time
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from diverse_asg import Captioner
from diverse_asg.decoders.lm.decoder import LmDecoder, LmState
from diverse_asg.io.folders import photos_in
from diverse_asg.models import owlvit, picture_tower, tower
from diverse_asg.models.encoded_picture import EncodedPicture
from diverse_asg.models.language_model import ModelInput
from diverse_asg.models.llama_onnx import OnnxLlama
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.siglip import Siglip
from diverse_asg.models.verifier import BaseVerifier
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import tune_process
from diverse_asg.runtime.linear import Linear, fp32_linear
from diverse_asg.runtime.onnx_graph import GraphBuilder
from diverse_asg.vision import names
from diverse_asg.vision.box_namer import BoxNamer
from diverse_asg.vision.named_regions import NamedRegions

SIDE = 1536  # of the matrices that the rates are measured on
TOWER_DEPTH = 12
STAGES: dict[str, list[tuple[type, str]]] = {
    "SigLIP": [(Siglip, "encode")],
    "The detector": [(owlvit.OwlVit, "detect")],
    "Names and regions": [(BoxNamer, "__init__"), (NamedRegions, "__init__")],
    "The language model's tower": [(PictureTower, "patches")],
    "It reads the picture and its text": [(LmState, "__init__")],
    "It reads the close looks": [(EncodedPicture, "tree")],
    "It says the graphs and the samples": [(LmState, "generate")],
    "It judges the regions and the captions": [(BaseVerifier, "states"), (BaseVerifier, "rate_captions")],
    "The file, the sampler and the selection": [(Captioner, "caption")],
}


class Meter:
    """Books seconds, operations by number format, and the language model's rows to the innermost running stage."""

    def __init__(self) -> None:
        self.books, self.running, self.since = defaultdict[str, Any](Counter), [""], process_time()

    def time(self, stage: str, owner: type, method: str) -> None:
        inner = getattr(owner, method)

        def timed(*arguments: Any, **options: Any) -> Any:
            self._switch([*self.running, stage])
            try:
                return inner(*arguments, **options)
            finally:
                self._switch(self.running[:-1])

        setattr(owner, method, timed)

    def count(self, owner: object, function: str, work: Callable[..., dict[str, int]]) -> None:
        """`work` gets the function's result, and then its arguments."""
        inner = getattr(owner, function)

        def counted(*arguments: Any) -> Any:
            result = inner(*arguments)
            self.books[self.running[-1]].update(work(result, *arguments))
            return result

        setattr(owner, function, counted)

    def _switch(self, running: list[str]) -> None:
        self.books[self.running[-1]]["seconds"] += (now := process_time()) - self.since
        self.running, self.since = running, now


def rates() -> dict[str, float]:
    x = torch.randn(SIDE, SIDE)

    def rate(build: Callable[[GraphBuilder, str], str]) -> float:
        graph, times = GraphBuilder(), []
        session = graph.compile([build(graph, graph.input(SIDE, SIDE))], 1)
        for _ in range(10):
            started = process_time()
            session(x)
            times.append(process_time() - started)
        return 2 * SIDE**3 / min(times)

    return {
        "int8": rate(lambda graph, rows: graph.normed_linear(rows, int8.Quantised.of(x, None))),
        "fp32": rate(lambda graph, rows: graph("MatMul", rows, x)),
    }


def tower_work(tokens: list[Tensor], *_: object) -> dict[str, int]:
    count, width = tokens[0].shape
    return {"int8": 2 * TOWER_DEPTH * count * 12 * width**2, "fp32": 4 * TOWER_DEPTH * count**2 * width}


def counted_linear(meter: Meter, *arguments: Any) -> Linear:
    layer = SimpleNamespace(call=fp32_linear(*arguments))
    meter.count(layer, "call", lambda y, x: {"fp32": 2 * y.numel() * x.shape[-1]})
    return layer.call


def count_work(meter: Meter, model: OnnxLlama) -> None:
    """A token of the language model counts only the keys that it may see."""
    after_attention = model.width * (model.heads * model.head_width + 3 * model.config["intermediate_size"])
    weights = model.width * (model.heads + 2 * model.kv_heads) * model.head_width + after_attention

    def layers_work(_: object, inputs: Sequence[ModelInput]) -> dict[str, int]:
        rows, keys = sum(len(one.embeddings) for one in inputs), sum(int(one.attention_mask.sum()) for one in inputs)
        depth = model.middle_depth + 1 if all(one.to_middle for one in inputs) else model.depth
        unread = rows - sum(len(one.positions[one.read]) for one in inputs)
        products = depth * rows * weights - unread * after_attention
        return {"rows": rows, "int8": 2 * products, "fp32": 4 * depth * model.width * keys}

    meter.count(model, "run", layers_work)
    for head in ("head", "other_logits"):
        meter.count(model, head, lambda logits, _: {"int8": 2 * model.width * logits.numel()})
    meter.count(tower.Tower, "__call__", tower_work)
    meter.count(names, "_product", lambda y, x, _: {"fp32": 2 * y.size * x.shape[-1]})
    meter.count(owlvit, "_ask", lambda y, x, *_: {"fp32": 2 * y.size * x.shape[-1]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=6)
    arguments = parser.parse_args()
    photos = list(islice(photos_in(arguments.folder), arguments.photos))
    tune_process()
    torch.set_num_threads(1)
    meter = Meter()
    for module in (tower, owlvit, picture_tower):
        vars(module)["fp32_linear"] = partial(counted_linear, meter)
    captioner = Captioner.load(device="cpu", precision="int8")
    assert isinstance(captioner.decoder, LmDecoder) and isinstance(captioner.decoder.model, OnnxLlama)
    captioner.graph(photos[0])  # to warm up
    for stage, methods in STAGES.items():
        for owner, method in methods:
            meter.time(stage, owner, method)
    count_work(meter, captioner.decoder.model)
    for photo in photos:
        captioner.caption(photo)

    best, books = rates(), {stage: meter.books[stage] for stage in STAGES}
    print(", ".join(f"{form} {rate / 1e9:.0f} billion operations a second" for form, rate in best.items()))
    print("| Stage | Tokens | Billions in int8 | Billions in fp32 | Floor, s | Measured, s |\n" + "|---" * 6 + "|")
    books["All"] = sum(books.values(), Counter())
    for stage, book in books.items():
        own = {kind: book[kind] / len(photos) for kind in ("rows", "seconds", *best)}
        counts = f"{own['rows']:.0f} | {own['int8'] / 1e9:.0f} | {own['fp32'] / 1e9:.1f}"
        print(f"| {stage} | {counts} | {sum(own[form] / best[form] for form in best):.2f} | {own['seconds']:.2f} |")


if __name__ == "__main__":
    main()
