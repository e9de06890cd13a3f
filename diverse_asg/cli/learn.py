"""`prepare` and `train`."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from diverse_asg.cli.models import BackboneOptions, Cache, Device, Precision, with_option_groups
from diverse_asg.cli.report import print_table
from diverse_asg.decoders.checkpoint import ADAPTER, choose_model
from diverse_asg.io.console import note

train = typer.Typer(
    help="Train a model from a prepared store. Running the command again resumes.", no_args_is_help=True
)

Synonyms = Annotated[Path | None, Option(metavar="FILE", help="One COCO class a line, then its synonyms, with commas.")]
StoreFolder = Annotated[Path, Argument(metavar="STORE", help="A folder that `prepare` wrote.")]
ModelFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The model's folder; both parts share one.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as train.steps=500; repeatable.")
]


@with_option_groups
def prepare(
    sources: Annotated[
        list[str],
        Argument(
            metavar="KIND:PATH...",
            help="Kinds: folder (a.jpg beside a.txt; the default), text, coco, coco-entities, flickr30k, "
            "flickr30k-text, karpathy, visual-genome.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="STORE", help="A new folder, or one to resume.")],
    like: Annotated[Path | None, Option(metavar="DIR", help="Keep this model's words; `shipped` names ours.")] = None,
    min_count: Annotated[int | None, Option(min=1, help="Rarer words are unknown.  [default: 1 to 8, by size]")] = None,
    limit: Annotated[int | None, Option(min=1, help="Read only so many photos of each split of each source.")] = None,
    detect: Annotated[
        int | None,
        Option(min=0, help="Run the slow detector on so many training photos a source; the rest use people's boxes."),
    ] = None,
    synonyms: Synonyms = None,
    cache: Cache = None,
    *,
    backbones: BackboneOptions,
) -> None:
    """Parse and ground captioned photos into a store for training and evaluation."""
    if os.environ.get("RANK", "0") == "0":
        note("reading the sources and loading the models")
    from diverse_asg.data import prepare as preparation
    from diverse_asg.data.readers import Source
    from diverse_asg.runtime.device import Runtime, tune_process
    from diverse_asg.runtime.world import World

    tune_process()
    like = like and choose_model(like).folder
    options = preparation.PrepareOptions(
        backbones.encoder, backbones.detector, like, min_count, synonyms, cache, limit, detect
    )
    runtime = Runtime.choose(backbones.device, backbones.precision)
    store = preparation.prepare(list(map(Source.parse, sources)), output, options, runtime)
    if World.join().leads:
        rows = [{"source": source, **counts} for source, counts in store.counts.items()]
        print_table(f"photos in {output}", rows, {"source": "", "train": "d", "val": "d", "test": "d", "captions": "d"})
        if overlong := sum(counts.get("overlong", 0) for counts in store.counts.values()):
            note(f"{overlong} overlong {'caption was' if overlong == 1 else 'captions were'} skipped")
        if store.skipped:
            note(f"{store.skipped} photos were skipped; the store is usable without them")
            raise typer.Exit(1)


@train.command()
def captioner(
    store: StoreFolder,
    output: ModelFolder,
    config: Annotated[
        str | None,
        Option(
            metavar="RECIPE", help="A TOML file or a shipped recipe, such as captioner.  [default: lm, or by --from]"
        ),
    ] = None,
    start: Annotated[
        Path | None, Option("--from", metavar="shipped|fast|DIR", help="Go on from this model, new words included.")
    ] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Train a decoder: the language model's adapter or, with --config captioner, the fast LSTM."""
    from diverse_asg.data.store import Store
    from diverse_asg.runtime.device import Runtime, tune_process
    from diverse_asg.training.lm.task import train_adapter
    from diverse_asg.training.lstm.task import train_captioner
    from diverse_asg.training.recipe import AdapterRecipe, load_decoder_recipe
    from diverse_asg.training.teaching import teach, warn_if_tiny

    tune_process()
    chosen, prepared = choose_model(start) if start else None, Store(store)
    default = "lm" if chosen is None else "teach-lm" if chosen.part == ADAPTER else "teach-captioner"
    recipe = load_decoder_recipe(config or default, overrides)
    runtime = Runtime.choose(device, precision, in_floats=not isinstance(recipe, AdapterRecipe))
    if chosen:
        teach(prepared, chosen, recipe, output, runtime, cache)
        return
    warn_if_tiny(prepared)
    if isinstance(recipe, AdapterRecipe):
        train_adapter(prepared, recipe, output, runtime, cache)
    else:
        train_captioner(prepared, recipe, output, runtime)


@train.command()
def relations(
    store: StoreFolder,
    output: ModelFolder,
    config: Annotated[
        str, Option(metavar="RECIPE", help="A TOML file, or a shipped recipe such as relations-geometry.")
    ] = "relations",
    overrides: Overrides = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Train the relationship classifier."""
    from diverse_asg.data.store import Store
    from diverse_asg.runtime.device import Runtime, tune_process
    from diverse_asg.training.recipe import RelationsRecipe, load_recipe
    from diverse_asg.training.relations import train_relations

    tune_process()
    recipe, runtime = load_recipe(RelationsRecipe, config, overrides), Runtime.choose(device, precision, in_floats=True)
    train_relations(Store(store), recipe, output, runtime)
