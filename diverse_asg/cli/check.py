"""`check`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from diverse_asg.cli.shared import Detector, Device, Encoder, LanguageModel, Model, Precision, load_captioner
from diverse_asg.io.console import note


def check(
    source: Annotated[Path, Argument(help="Whatever `convert` reads, such as photos with .txt files.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .jsonl file, for `serve`; a rerun does the rest.")
    ] = None,
    form: Annotated[
        Literal["table", "json", "jsonl", "coco", "csv", "html"] | None,
        Option("--format", help="[default: by the suffix of --output, else table]"),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start again; a person's captions are copied.")] = False,
    model: Model = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder: Encoder = None,
    detector: Detector = None,
    language_model: LanguageModel = None,
) -> None:
    """Rate how likely anyone's captions are to be true."""
    from diverse_asg.cli import jobs
    from diverse_asg.output.settings import RunSettings
    from diverse_asg.output.target import Target

    load = partial(
        load_captioner,
        device=device,
        precision=precision,
        encoder=encoder,
        detector=detector,
        language_model=language_model,
    )
    target = Target(form, output, overwrite, source=source)
    tally = jobs.check(source, target, RunSettings({"command": "check"}, model, precision), load)
    note(tally.summary("photos checked"))
    if tally.refused or not (tally.written or tally.done_before):
        raise typer.Exit(1)
