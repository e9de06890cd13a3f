"""Trains decoder recipes and compares them under control: python benchmarks/recipes.py STORE FOLDER RECIPE...

Each recipe is trained into FOLDER, and a finished one is not trained again. Differences are from the first recipe,
paired by photo. RECIPE@1 is the same recipe with seed 1.
"""

import argparse
from functools import partial
from pathlib import Path

from diverse_asg.cli.report import print_table
from diverse_asg.data.store import Store
from diverse_asg.decoders.lstm.network import load_lstm
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.evaluation.control import Measurement, compare_models, from_store, score_control
from diverse_asg.runtime.device import Runtime, tune_process
from diverse_asg.training.lstm.task import train_captioner
from diverse_asg.training.recipe import CaptionerRecipe, load_recipe

COLUMNS = {"model": "", "val_loss": ".3f", "bleu4": ".1f", "rouge_l": ".1f", "cider": ".1f±"}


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
    sources = store.photos(arguments.split)
    measurements: dict[str, dict[str, Measurement]] = {source: {} for source in sources}
    for entry in arguments.recipes:
        (name, _, seed), folder = entry.partition("@"), arguments.folder / entry
        recipe = load_recipe(CaptionerRecipe, name, [f"train.seed={seed}"] if seed else None)
        loss = train_captioner(store, recipe, folder, runtime)
        searcher = Searcher(load_lstm(folder, store.lexicon), store.lexicon, runtime)
        say = partial(from_store, searcher, store, arguments.beam, arguments.boxes == "detector")
        for source, records in sources.items():
            corpus, photos = score_control(say, store, records, quick=True)
            measurements[source][entry] = corpus | {"val_loss": loss}, photos
    for source, found in measurements.items():
        print_table(f"{source}, {arguments.split}, beam {arguments.beam}", compare_models(found), COLUMNS)


if __name__ == "__main__":
    main()
