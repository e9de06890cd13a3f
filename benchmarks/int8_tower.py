"""Whether each layer of SmolVLM's tower survives int8: python benchmarks/int8_tower.py PHOTO...

One layer at a time runs in int8, and all others in fp32. Errors are distances from fp32, as shares of a token's length.
They are taken of what the layer adds to its input, and of the 64 tokens that the language model gets.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from diverse_asg.decoders.lm.adapter import AdapterConfig, find_base
from diverse_asg.models.hub import LANGUAGE_MODEL
from diverse_asg.models.picture_tower import TOWER, PictureTower
from diverse_asg.models.tower import onnx_encoder
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime, tune_process

Layer = Callable[[Tensor], Tensor]


def errors(found: Tensor, exact: Tensor) -> Tensor:
    return ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).flatten()


def states(x: Tensor, layers: Sequence[Layer]) -> list[Tensor]:
    """Before each layer, and after the last."""
    return list(accumulate(layers, lambda x, layer: layer(x.clone()), initial=x))


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    arguments = parser.parse_args()
    tune_process()
    base = find_base(LANGUAGE_MODEL)
    picture = PictureTower(base, Runtime.choose("cpu", "fp32"), AdapterConfig().grid)
    tower: Any = picture.tower
    weights = TOWER.load_weights(base, Runtime.choose("cpu", "int8")).under(TOWER.prefix)
    cheap = [onnx_encoder(weights, [layer], tower.heads, TOWER.quick_gelu) for layer in weights.layers()]
    exact, norm = [partial(layer, attention_mask=None) for layer in tower.encoder.module.layers], tower.post_norm
    tower.encoder = tower.post_norm = torch.nn.Identity()  # it now gives the first layer's input

    def tokens(x: Tensor) -> Tensor:
        return picture.picture_tokens(norm(x))

    added, given = defaultdict[str, list[Tensor]](list), defaultdict[str, list[Tensor]](list)
    for path in arguments.photos:
        true = states(tower([load_photo(path)])[0][None], exact)
        for depth, layer in enumerate(cheap):
            rough = states(true[depth], [layer, *exact[depth + 1 :]])
            added[str(depth)].append(errors(rough[1] - true[depth], true[depth + 1] - true[depth]))
            given[str(depth)].append(errors(tokens(rough[-1]), tokens(true[-1])))
        given["All"].append(errors(tokens(states(true[0], cheap)[-1]), tokens(true[-1])))

    def cells(found: list[Tensor]) -> str:
        return f"{torch.cat(found).median():.1%} | {torch.cat(found).max():.1%}" if found else " | "

    print("| Layer in int8 | What it adds: median | Worst | Picture tokens: median | Worst |\n" + "|---" * 5 + "|")
    for name in given:
        print(f"| {name} | {cells(added[name])} | {cells(given[name])} |")


if __name__ == "__main__":
    main()
