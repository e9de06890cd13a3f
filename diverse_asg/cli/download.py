"""`download`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from diverse_asg.decoders.choice import ADAPTER, choose_model
from diverse_asg.errors import InputError
from diverse_asg.io.console import printable
from diverse_asg.io.files import read_json


def download(
    model: Annotated[
        Path | None,
        Option(metavar="fast|DIR", help="Fetch only what this model needs; fast needs no language model."),
    ] = None,
) -> None:
    """Fetch the published models and their tokenizers, for a machine that will be offline."""
    from diverse_asg.vision import hub

    choice = choose_model(model)
    if not (choice.folder / "lexicon.json").is_file():
        raise InputError(f"{model}: no model here; --model takes fast, or a folder that `train` wrote")
    about = read_json(choice.folder / f"{ADAPTER}.json") if choice.part == ADAPTER else {}
    bases = [name for name in hub.PINS if name == about.get("base", {}).get("name")]
    for name in (hub.ENCODER, hub.DETECTOR, *bases):
        typer.echo(printable(f"{name}: {hub.download(name)}"))
