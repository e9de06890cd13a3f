"""Fits the facts about the whole picture: python scripts/fit_style.py DATA WORK [--output FOLDER]

DATA holds the pictures, as the model card describes, and WORK keeps their embeddings. `labels/style.jsonl` lists what
is true of each (model-labelled). Its train pictures were chosen to include rare facts and near misses.

Val and test each hold an unchosen sample, which is too small for rare facts. Their other rows were drawn at random from
the pictures on which a fact passes the lowest threshold (val) or its own (test), and name it in `sampled_for`. Such a
row counts only towards that fact's precision, and never towards recall. A change to the fit needs a new draw.
Val also holds pictures of the data sets' train splits, two in three by a hash of the name, which are not fitted on.

A fact's threshold is the lowest at which it is right nine times in ten, both on val and in a cross-validation on
train. A fact that val then states too seldom to tell is dropped. Test is only reported.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from torch.nn import functional as F

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.io.files import read_lines, write_bytes, write_json
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.siglip import Siglip
from diverse_asg.models.text_towers import TextTower
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.boxes import WHOLE, Array, as_boxes
from diverse_asg.vision.named_regions import GRAPHICS
from diverse_asg.vision.names import Names
from diverse_asg.vision.style import (
    BLACK_AND_WHITE,
    LIST,
    PLAIN_BACKGROUND,
    VERSION,
    WEIGHTS,
    PixelStatistics,
    StyleClassifier,
    pixel_statistics,
)

LABELS = Path(__file__).parents[1] / "labels" / "style.jsonl"
MIN_PRECISION, MIN_STATED, FOLDS = 0.9, 8, 5
THRESHOLDS = (0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98)
# Chosen by cross-validation: on the unit embedding; on the standardised pixel statistics; on the standardised zero-shot
# score of the fact's own prompt, and of the other facts' prompts.
EMBEDDING_PENALTY, PIXEL_PENALTY, OWN_PROMPT_PENALTY, PROMPT_PENALTY = 0.06, 6.0, 0.25, 2.0
# Each kind's facts, the most telling first, with a zero-shot prompt. A fact without one is fitted on the pixels alone.
FACTS = {
    "medium": {
        "anime illustration": "an anime illustration",
        "3d render": "a 3d render",
        "painting": "a painting",
        "cartoon": "a cartoon",
        "drawing": "a drawing",
        "photo": "a photo",
    },
    "colour": {BLACK_AND_WHITE: "", "sepia": "a sepia photo"},
    "framing": {
        "selfie": "a selfie",
        "silhouette": "a photo of a silhouette",
        "aerial view": "an aerial view",
        "portrait": "a portrait of a person",
        "close-up": "a close-up photo",
        "low-angle view": "a low-angle photo, looking up from below",
        "wide view": "a wide view of a landscape or a city",
        "high-angle view": "a high-angle photo, looking down from above",
    },
    "light": {
        "at night": "a photo taken outdoors at night",
        "at sunset": "a photo taken at sunset",
        "indoors": "a photo taken indoors",
        "on an overcast day": "a photo taken on an overcast day with a gray sky",
        "in sunlight": "a photo taken on a sunny day",
        "in daylight": "a photo taken outdoors in the daytime",
    },
    "background": {
        "a blurred background": "a photo with a blurred background and a shallow depth of field",
        PLAIN_BACKGROUND: "isolated on a plain background",
    },
}


class Example(NamedTuple):
    embedding: Array
    pixels: PixelStatistics
    is_graphic: bool
    true: set[str]
    sampled_for: Sequence[str] = ()


class Counts(NamedTuple):
    right: int
    stated: int
    recalled: int  # this and `true` are of the unchosen sample
    true: int


def cached(path: Path, keys: Sequence[str], embed: Callable[[str], Array]) -> dict[str, Array]:
    vectors = load_file(path) if path.is_file() else {}
    if missing := [key for key in keys if key not in vectors]:
        vectors |= {key: embed(key) for key in missing}
        write_bytes(path, save(vectors))
    return {key: vectors[key] for key in keys}


def read_examples(data: Path, work: Path, lexicon: Lexicon) -> tuple[dict[str, list[Example]], dict[str, Array]]:
    """The examples of each split, and the embedding of each prompt."""
    backbone, runtime = Backbone.find(lexicon.encoder.name, ""), Runtime.choose()
    encoder, text_tower = cache(lambda: Siglip(backbone, runtime)), cache(lambda: TextTower(backbone, runtime))
    rows, names = list(map(json.loads, read_lines(LABELS))), Names.load(SHIPPED_MODEL, lexicon)

    def embed(photo: str) -> Array:
        return encoder().pool(encoder().encode([load_photo(data / photo)])[0], as_boxes(WHOLE))[0]

    embeddings = cached(work / "pictures.safetensors", [row["photo"] for row in rows], embed)
    examples: dict[str, list[Example]] = {"train": [], "val": [], "test": []}
    for row in rows:
        embedding, pixels = embeddings[row["photo"]], pixel_statistics(load_photo(data / row["photo"]).image)
        true = {*row["true"], *(PLAIN_BACKGROUND for text in row["true"] if text.startswith("a plain "))}
        is_graphic = names.overview(embedding).kind in GRAPHICS
        examples[row["split"]].append(Example(embedding, pixels, is_graphic, true, row.get("sampled_for", ())))
    prompts = [prompt for facts in FACTS.values() for prompt in facts.values() if prompt]
    return examples, cached(work / "prompts.safetensors", prompts, lambda prompt: text_tower().embed([prompt])[0])


def fit(examples: Sequence[Example], text: str, prompt: str, prompts: dict[str, Array]) -> Array:
    """A row of the classifier's weights. Zero-shot scores are further columns, which fold into the embedding's."""
    embeddings = np.stack([example.embedding for example in examples]) * bool(prompt)
    pixels, vectors = np.stack([example.pixels.values for example in examples]), np.stack(list(prompts.values()))
    x, width = torch.from_numpy(np.hstack([embeddings, pixels, embeddings @ vectors.T])), embeddings.shape[1]
    y = torch.tensor([float(text in example.true) for example in examples])
    penalties = [EMBEDDING_PENALTY] * width + [PIXEL_PENALTY] * pixels.shape[1]
    penalties += [OWN_PROMPT_PENALTY if other == prompt else PROMPT_PENALTY for other in prompts]
    mean, deviation = x.mean(0), x.std(0).clamp_min(1e-6)
    deviation[:width] = 1
    scale = deviation * torch.tensor(penalties).sqrt()  # with one penalty for all columns, L-BFGS converges sooner
    x, weights = (x - mean) / scale, torch.zeros(x.shape[1] + 1, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        error = F.binary_cross_entropy_with_logits(x @ weights[1:] + weights[0], y, reduction="sum")
        total = error + weights[1:].square().sum() / 2
        total.backward()
        return total

    optimizer.step(loss)
    plain = weights.detach()[1:] / scale
    of_embedding, of_pixels, of_prompts = np.split(plain.numpy(), [width, width + pixels.shape[1]])
    return np.hstack([of_embedding + of_prompts @ vectors, of_pixels, (weights.detach()[0] - plain @ mean).numpy()])


def predictions(examples: Sequence[Example], kind: str, text: str, weights: Sequence[Array]) -> NDArray[np.float64]:
    """(2, examples): the fact's confidence under each example's weights, and whether its words are true."""
    found = np.zeros((2, len(examples)))
    for at, (example, own) in enumerate(zip(examples, weights, strict=True)):
        for fact in StyleClassifier("", [(kind, text, 0)], own[None]).predict(*example[:3]):
            found[:, at] = fact.confidence, fact.text in example.true
    return found


def counts(examples: Sequence[Example], text: str, stated: NDArray[np.bool_], right: NDArray[np.float64]) -> Counts:
    """A picture that was sampled for another fact is no fair draw of those on which this one is stated."""
    unchosen = np.array([not example.sampled_for for example in examples])
    stated = stated & (unchosen | [text in example.sampled_for for example in examples])
    true = unchosen & [text in example.true for example in examples]
    return Counts(int(right[stated].sum()), int(stated.sum()), int(right[stated & true].sum()), int(true.sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--output", type=Path, default=SHIPPED_MODEL)
    arguments, lexicon = parser.parse_args(), Lexicon.load(SHIPPED_MODEL)
    arguments.work.mkdir(parents=True, exist_ok=True)
    examples, prompts = read_examples(arguments.data, arguments.work, lexicon)
    train, kept, rows = examples["train"], [], []
    folds = [[example for at, example in enumerate(train) if at % FOLDS != fold] for fold in range(FOLDS)]

    print(f"{'':32}{'train':>10}{'val':>10}{'test':>10}{'val recall':>13}{'test recall':>13}")
    for kind, facts in FACTS.items():
        # Only pictures that have no fact of this kind yet count, so the figures are of what is really stated.
        left = {split: np.ones(len(own), bool) for split, own in examples.items()}
        for text, prompt in facts.items():
            weights, *of_folds = (fit(own, text, prompt, prompts) for own in (train, *folds))
            found = {split: predictions(own, kind, text, [weights] * len(own)) for split, own in examples.items()}
            found["train"] = predictions(train, kind, text, [of_folds[at % FOLDS] for at in range(len(train))])
            for threshold in THRESHOLDS:
                stated = {split: left[split] & (found[split][0] >= threshold) for split in examples}
                tally = {split: counts(own, text, stated[split], found[split][1]) for split, own in examples.items()}
                if all(tally[split].right >= MIN_PRECISION * tally[split].stated for split in ("train", "val")):
                    is_kept = tally["val"].right >= MIN_STATED
                    break
            else:
                is_kept = False
            precisions = "".join(f"{own.right}/{own.stated}".rjust(10) for own in tally.values())
            recalls = "".join(f"{tally[split].recalled}/{tally[split].true}".rjust(13) for split in ("val", "test"))
            print(f"{text:22}{threshold:<5}{'' if is_kept else 'drop':5}{precisions}{recalls}")
            if is_kept:
                left = {split: left[split] & ~stated[split] for split in examples}
                kept.append((kind, text, threshold))
                rows.append(weights)
    write_json(arguments.output / LIST, {"version": VERSION, "encoder": lexicon.encoder.revision, "facts": kept})
    write_bytes(arguments.output / WEIGHTS, save({"weights": np.stack(rows)}))


if __name__ == "__main__":
    main()
