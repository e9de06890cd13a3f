"""`caption`, `check` and `serve`."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from diverse_asg.cli.convert import Ids, ResultFormat, check_ids
from diverse_asg.cli.models import Model, ModelOptions, ServerOptions, with_option_groups
from diverse_asg.decoders.server.choice import NO_SERVER
from diverse_asg.errors import InputError, require
from diverse_asg.io.console import note
from diverse_asg.options import DEFAULT_DIVERSITY, DEFAULT_SAMPLER, MAX_CAPTIONS, Options

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.graph import Graph
    from samplers import Sampler

Seed = Annotated[int, Option(help="Another seed gives other captions.")]
Verify = Annotated[
    bool, Option("--verify", help="Check each candidate against the picture with SigLIP's text tower (slower).")
]


@with_option_groups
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
    *,
    loader: ServerOptions,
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
    writer = loader.chosen_server.settings if loader.chosen_server else NO_SERVER
    recorded = asdict(options) | {"graph": _digest(graphs) if graphs else None} | writer
    settings = RunSettings(recorded, model, loader.precision)
    load = partial(
        loader.load if graphs else partial(_load_whole, loader=loader, verify=verify),
        one_at_a_time=len(images) == 1 and not os.path.isdir(images[0]),
    )
    job = Job(load, asdict(options) | {"sampler": draw, "graph": graphs}, world)
    try:
        all_done = job.run(images, target, settings)
    except SamplerError as error:
        raise InputError(f"{sampler}: {error}") from None
    if not all_done:
        raise typer.Exit(1)


@with_option_groups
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
    *,
    loader: ModelOptions,
) -> None:
    """Rate how likely anyone's captions are to be true."""
    from diverse_asg.cli import jobs
    from diverse_asg.output.settings import RunSettings
    from diverse_asg.output.target import Target

    target = Target(form, output, overwrite, source=source)
    tally = jobs.check(source, target, RunSettings({"command": "check"}, model, loader.precision), loader.load)
    note(tally.summary("photos checked"))
    if tally.refused or not (tally.written or tally.done_before):
        raise typer.Exit(1)


@with_option_groups
def serve(
    results: Annotated[Path | None, Argument(metavar="[RESULTS.jsonl]", help="Review the results of a run.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
    model: Model = None,
    *,
    loader: ServerOptions,
) -> None:
    """Open a page on 127.0.0.1 where you draw graphs, or review a run's results."""
    for module in ("fastapi", "uvicorn"):
        require(module, extra="web")
    from diverse_asg.web.app import run

    run(partial(_load_whole, model, loader, one_at_a_time=True), port, browser, results)


def find_sampler(name: str) -> "str | Sampler":
    """Imports a `module:function` here. The pipeline never does, since the page's requests reach it too."""
    import samplers

    try:
        if ":" not in name:
            samplers.find(name)
            return name
        sys.path.append(os.getcwd())  # an installed command does not look there by itself
        return samplers.find(name, may_import=True)
    except LookupError as error:
        raise typer.BadParameter(str(error)) from None


def _is_given(context: typer.Context, name: str) -> bool:
    return (source := context.get_parameter_source(name)) is not None and source.name != "DEFAULT"


def _box(text: str | None) -> Any:
    try:
        return None if text is None else tuple(map(float, text.strip(" []()").split(",")))
    except ValueError:
        raise InputError(f"focus is {text!r}; it must be four numbers, X1,Y1,X2,Y2") from None


def _load_whole(model: Path | None, loader: ModelOptions, verify: bool = False, **options: Any) -> "Captioner":
    """With the parts that load on first use, or a fault in one would be reported once for every photo."""
    captioner = loader.load(model, **options)
    _ = captioner.vision.load(), captioner.classifier, verify and captioner.ranker.text_tower
    return captioner


def _digest(graphs: "Sequence[Graph]") -> str:
    return hashlib.sha256(json.dumps([entry.to_dict() for entry in graphs]).encode()).hexdigest()[:12]
