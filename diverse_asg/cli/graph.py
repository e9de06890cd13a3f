"""`graph`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from diverse_asg.cli.shared import Detector, Device, Encoder, LanguageModel, Model, Precision, load_captioner
from diverse_asg.errors import InputError
from diverse_asg.io.files import write_text


def graph(
    image: str,
    output: Annotated[Path | None, Option("--output", "-o", help="[default: standard output]")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that exists.")] = False,
    model: Model = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder: Encoder = None,
    detector: Detector = None,
    language_model: LanguageModel = None,
) -> None:
    """Print a photo's full graph with its scores: a file to edit and pass to --graph."""
    from diverse_asg.photo import load_photo

    if output and output.exists() and not overwrite:
        raise InputError(f"{output}: exists; pass --overwrite to replace it")
    photo = load_photo(image)
    captioner = load_captioner(
        model, device=device, precision=precision, encoder=encoder, detector=detector, language_model=language_model
    )
    text = captioner.graph(photo).to_json()
    if output:
        write_text(output, text)
    else:
        typer.echo(text, nl=False)
