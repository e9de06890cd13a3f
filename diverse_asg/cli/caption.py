"""`caption`, `graph` and `serve`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from diverse_asg.cli.shared import (
    Count,
    Detector,
    Device,
    Encoder,
    LanguageModel,
    Model,
    Precision,
    Seed,
    Verify,
    load_captioner,
)
from diverse_asg.errors import InputError, require
from diverse_asg.io.files import write_text
from diverse_asg.options import DEFAULT_DIVERSITY, DEFAULT_SAMPLER, Options

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.graph import Graph


def caption(
    images: Annotated[list[str], Argument(metavar="IMAGE_OR_FOLDER...", help="Folders are read recursively.")],
    n: Count = 10,
    seed: Seed = 0,
    diversity: Annotated[float, Option(min=0, max=1, help="From safest to most varied.")] = DEFAULT_DIVERSITY,
    detail: Annotated[Literal["low", "medium", "high"], Option(help="The size of the graphs.")] = "medium",
    focus: Annotated[str | None, Option(metavar="X1,Y1,X2,Y2", help="Keep every caption on this region.")] = None,
    sampler: Annotated[str, Option(metavar="NAME", help="grow, coverage, triple, or a plug-in's.")] = DEFAULT_SAMPLER,
    graph: Annotated[Path | None, Option(metavar="FILE", help="Say each graph in this file; sample none.")] = None,
    verify: Verify = False,
    form: Annotated[
        Literal["table", "json", "jsonl", "coco", "csv", "txt", "html"] | None,
        Option("--format", help="[default: by the suffix of --output, else table]"),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Written as it goes; a rerun does the rest.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace captions that exist.")] = False,
    model: Model = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder: Encoder = None,
    detector: Detector = None,
    language_model: LanguageModel = None,
) -> None:
    """Caption photos."""
    import samplers
    from diverse_asg.graph import read_graphs
    from diverse_asg.output.destination import Destination
    from diverse_asg.output.job import Job
    from diverse_asg.output.settings import RunSettings
    from diverse_asg.runtime.world import World

    if graph and focus:
        raise typer.BadParameter("--focus steers the sampler, which --graph replaces; give only one of them")
    try:
        samplers.find(sampler)
        options = Options(n, seed, sampler, diversity, detail, _box(focus), verify)
    except (LookupError, InputError) as error:
        raise typer.BadParameter(str(error)) from None
    graphs = graph and read_graphs(graph)
    settings = RunSettings(options, _digest(graphs) if graphs else None, model, precision)
    load = partial(
        load_captioner if graphs else partial(_load_whole, verify=verify),
        device=device,
        precision=precision,
        encoder=encoder,
        detector=detector,
        language_model=language_model,
    )
    job = Job(load, asdict(options) | {"graph": graphs}, World.join())
    if not job.run(images, Destination(form, output, overwrite), settings):
        raise typer.Exit(1)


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


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
    model: Model = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder: Encoder = None,
    detector: Detector = None,
    language_model: LanguageModel = None,
) -> None:
    """Open a page on 127.0.0.1 where you draw a graph and its caption follows."""
    for module in ("fastapi", "uvicorn"):
        require(module, extra="web")
    from diverse_asg.web.server import run

    load = partial(
        _load_whole,
        model,
        device=device,
        precision=precision,
        encoder=encoder,
        detector=detector,
        language_model=language_model,
    )
    run(load, port, browser)


def _box(text: str | None) -> Any:
    try:
        return None if text is None else tuple(map(float, text.strip(" []()").split(",")))
    except ValueError:
        raise InputError(f"focus is {text!r}; it must be four numbers, X1,Y1,X2,Y2") from None


def _load_whole(model: Path | None, verify: bool = False, **options: Any) -> "Captioner":
    """With the parts that load on first use, or a fault in one would be reported once for every photo."""
    captioner = load_captioner(model, **options)
    _ = captioner.classifier, verify and captioner.judge.text_tower
    return captioner


def _digest(graphs: "Sequence[Graph]") -> str:
    return hashlib.sha256(json.dumps([entry.to_dict() for entry in graphs]).encode()).hexdigest()[:12]
