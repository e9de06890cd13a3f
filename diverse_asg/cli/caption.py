"""`caption` and `serve`."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from diverse_asg.cli.convert import Ids, ResultFormat, check_ids
from diverse_asg.cli.shared import (
    Detector,
    Device,
    Encoder,
    Instruction,
    LanguageModel,
    Model,
    Precision,
    Seed,
    Server,
    ServerModel,
    ServerRequests,
    ServerTimeout,
    Verify,
    find_sampler,
    find_server,
    load_captioner,
)
from diverse_asg.decoders.server.choice import NO_SERVER
from diverse_asg.errors import InputError, require
from diverse_asg.io.console import note
from diverse_asg.options import DEFAULT_DIVERSITY, DEFAULT_SAMPLER, MAX_CAPTIONS, Options

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.graph import Graph


def caption(
    context: typer.Context,
    images: Annotated[list[str], Argument(metavar="IMAGE_OR_FOLDER...", help="Folders are read recursively.")],
    n: Annotated[
        int | None,
        Option(
            "-n",
            "--count",
            min=1,
            max=MAX_CAPTIONS,
            help="Captions a photo.  [default: 10; 1 for --alt-text, --tags or coco-results]",
        ),
    ] = None,
    seed: Seed = 0,
    diversity: Annotated[float, Option(min=0, max=1, help="From safest to most varied.")] = DEFAULT_DIVERSITY,
    detail: Annotated[Literal["low", "medium", "high"], Option(help="The size of the graphs.")] = "medium",
    focus: Annotated[str | None, Option(metavar="X1,Y1,X2,Y2", help="Keep every caption on this region.")] = None,
    sampler: Annotated[
        str, Option(metavar="NAME", help="grow, coverage, triple, a plug-in's, or module:function.")
    ] = DEFAULT_SAMPLER,
    avoid: Annotated[
        list[str] | None, Option(metavar="WORD,WORD,@colours", help="Never say these, in any inflection. Repeatable.")
    ] = None,
    people: Annotated[Literal["as-seen", "neutral"], Option(help="neutral says no gender and no age.")] = "as-seen",
    subject: Annotated[str | None, Option(metavar="NAME", help="What every caption calls the main subject.")] = None,
    prefix: Annotated[str, Option(metavar="TEXT", help="Goes before each caption, such as a trigger word.")] = "",
    min_words: Annotated[int | None, Option(metavar="N", help="Of a caption, without its prefix.")] = None,
    max_words: Annotated[int | None, Option(metavar="N", help="Of a caption, without its prefix.")] = None,
    long: Annotated[bool, Option("--long", help="Paragraphs of up to 150 words, in place of sentences.")] = False,
    alt_text: Annotated[bool, Option("--alt-text", help="One sentence of at most 125 characters.")] = False,
    tags: Annotated[bool, Option("--tags", help="One line of things and actions, with commas.")] = False,
    graph: Annotated[Path | None, Option(metavar="FILE", help="Say each graph in this file; sample none.")] = None,
    verify: Verify = False,
    form: ResultFormat = None,
    ids: Ids = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Written as it goes; a rerun does the rest.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start again; a person's captions are copied.")] = False,
    redo: Annotated[bool, Option("--redo", help="Caption these photos again, and keep all other entries.")] = False,
    model: Model = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder: Encoder = None,
    detector: Detector = None,
    language_model: LanguageModel = None,
    server: Server = None,
    server_model: ServerModel = None,
    instruction: Instruction = None,
    server_requests: ServerRequests = None,
    server_timeout: ServerTimeout = None,
) -> None:
    """Caption photos."""
    from diverse_asg.cli.jobs import Job
    from diverse_asg.graph import read_graphs, wording_of
    from diverse_asg.output.settings import RunSettings
    from diverse_asg.output.target import STANDARD_OUTPUT, Target
    from diverse_asg.runtime.world import World
    from samplers import SamplerError

    if graph and focus:
        raise typer.BadParameter("--focus steers the sampler, which --graph replaces; give only one of them")
    if redo and overwrite:
        raise typer.BadParameter("--redo keeps the other photos' entries, and --overwrite does not; give only one")
    if redo and form != "txt" and output in (None, STANDARD_OUTPUT):
        raise typer.BadParameter("--redo needs the --output that holds the earlier results")
    check_ids(form, ids)
    chosen = find_server(server, server_model, instruction, server_requests, server_timeout)
    target = Target(form, output, overwrite, redo, ids)
    try:
        options = Options(
            n or (1 if alt_text or tags else target.usual_count) or Options.n,
            seed,
            sampler,
            diversity,
            detail,
            _box(focus),
            verify,
            avoid=tuple(avoid or ()),
            people=people,
            subject=subject,
            prefix=prefix,
            min_words=min_words,
            max_words=max_words,
            long=long,
            alt_text=alt_text,
            tags=tags,
        )
        draw = find_sampler(sampler)
    except (LookupError, InputError) as error:
        raise typer.BadParameter(str(error)) from None
    graphs, world = graph and read_graphs(graph), World.join()
    if graphs:  # a flag goes before the options that the graph was saved with
        saved = wording_of(graphs).items()
        options = replace(options, **{key: value for key, value in saved if not _is_given(context, key)})
    if graphs and n not in (None, len(graphs)) and world.leads:
        note(f"note: a graph gives one caption, so -n {n} has no effect; for more, list several graphs in {graph}")
    writer = chosen.settings if chosen else NO_SERVER
    settings = RunSettings(asdict(options) | {"graph": _digest(graphs) if graphs else None} | writer, model, precision)
    load = partial(
        load_captioner if graphs else partial(_load_whole, verify=verify),
        device=device,
        precision=precision,
        encoder=encoder,
        detector=detector,
        language_model=language_model,
        server=chosen,
        one_at_a_time=len(images) == 1 and not os.path.isdir(images[0]),
    )
    job = Job(load, asdict(options) | {"sampler": draw, "graph": graphs}, world)
    try:
        all_done = job.run(images, target, settings)
    except SamplerError as error:
        raise InputError(f"{sampler}: {error}") from None
    if not all_done:
        raise typer.Exit(1)


def serve(
    results: Annotated[Path | None, Argument(metavar="[RESULTS.jsonl]", help="Review the results of a run.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
    model: Model = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder: Encoder = None,
    detector: Detector = None,
    language_model: LanguageModel = None,
    server: Server = None,
    server_model: ServerModel = None,
    instruction: Instruction = None,
    server_requests: ServerRequests = None,
    server_timeout: ServerTimeout = None,
) -> None:
    """Open a page on 127.0.0.1 where you draw graphs, or review a run's results."""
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
        server=find_server(server, server_model, instruction, server_requests, server_timeout),
        one_at_a_time=True,
    )
    run(load, port, browser, results)


def _is_given(context: typer.Context, name: str) -> bool:
    return (source := context.get_parameter_source(name)) is not None and source.name != "DEFAULT"


def _box(text: str | None) -> Any:
    try:
        return None if text is None else tuple(map(float, text.strip(" []()").split(",")))
    except ValueError:
        raise InputError(f"focus is {text!r}; it must be four numbers, X1,Y1,X2,Y2") from None


def _load_whole(model: Path | None, verify: bool = False, **options: Any) -> "Captioner":
    """With the parts that load on first use, or a fault in one would be reported once for every photo."""
    captioner = load_captioner(model, **options)
    _ = captioner.classifier, verify and captioner.ranker.text_tower
    return captioner


def _digest(graphs: "Sequence[Graph]") -> str:
    return hashlib.sha256(json.dumps([entry.to_dict() for entry in graphs]).encode()).hexdigest()[:12]
