"""Trains decoder recipes and compares them under control: python benchmarks/recipes.py STORE FOLDER RECIPE...

Each recipe is trained into FOLDER, and a finished one is not trained again. Gaps are to the first recipe, paired by
photo, with half of their 95% bootstrap interval. RECIPE@1 is the same recipe with seed 1.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from diverse_asg.cli.shared import print_table
from diverse_asg.data.store import Store
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.lstm.weights import load_lstm
from diverse_asg.evaluation.control import score_photos
from diverse_asg.evaluation.references import from_store
from diverse_asg.evaluation.summary import Scores, summarise
from diverse_asg.runtime.device import Runtime, tune_process
from diverse_asg.training.lstm.task import train_captioner
from diverse_asg.training.recipe import CaptionerRecipe, load_recipe

COLUMNS = {"recipe": "", "val_loss": ".3f", "bleu4": ".1f", "rouge_l": ".1f", "cider": ".1f±", "gap": ".1f±"}


def with_gap(scores: Scores, first: Scores) -> Scores:
    ours, theirs = scores["cider"], first["cider"]
    assert isinstance(ours, tuple) and isinstance(theirs, tuple)
    return {**scores, "gap": (ours[0] - theirs[0], ours[1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--split", default="test")
    parser.add_argument("--boxes", choices=("people", "detector"), default="people")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    tune_process()
    store, runtime = Store(arguments.store), Runtime.choose(arguments.device, in_floats=True)
    sources, firsts = store.photos(arguments.split), dict[str, list[Scores]]()
    rows: dict[str, list[dict[str, Any]]] = {source: [] for source in sources}
    for entry in arguments.recipes:
        (name, _, seed), folder = entry.partition("@"), arguments.folder / entry
        recipe = load_recipe(CaptionerRecipe, name, [f"train.seed={seed}"] if seed else None)
        loss = train_captioner(store, recipe, folder, runtime)
        searcher = Searcher(load_lstm(folder, store.lexicon), store.lexicon, runtime)
        say = partial(from_store, searcher, store, arguments.beam, arguments.boxes == "detector")
        for source, records in sources.items():
            corpus, photos = score_photos(say, store, records, quick=True)
            paired = list(map(with_gap, photos, firsts.setdefault(source, photos)))
            rows[source].append({"recipe": entry, "val_loss": loss, **corpus, **summarise(paired)})
    for source, found in rows.items():
        print_table(f"{source}, {arguments.split}, beam {arguments.beam}", found, COLUMNS)


if __name__ == "__main__":
    main()
