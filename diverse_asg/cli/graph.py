"""`graph`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from diverse_asg.cli.models import Model, ModelOptions, with_option_groups
from diverse_asg.cli.report import FIGURE_SUFFIXES, check_output
from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.files import write_keeping_copy

if TYPE_CHECKING:
    from diverse_asg.graph import Graph

MAX_DRAWN_GRAPHS = 8


@with_option_groups
def graph(
    image: str,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .json file, or a figure (.png, .svg, .pdf).  [default: standard output]"),
    ] = None,
    given: Annotated[
        Path | None, Option("--graph", metavar="FILE", help="Draw the graphs in this file; no model is needed.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file; a graph is copied first.")] = False,
    model: Model = None,
    *,
    loader: ModelOptions,
) -> None:
    """Print a photo's full graph, to edit and pass to `caption --graph`, or draw a graph beside its photo."""
    from diverse_asg.graph import read_graphs
    from diverse_asg.photo import load_photo

    check_output("--output", output, [".json", "", *FIGURE_SUFFIXES])
    figure = output if output and output.suffix.lower() in FIGURE_SUFFIXES else None
    if given and not figure:
        raise typer.BadParameter("--graph is for drawing; give an --output that ends in .png, .svg or .pdf")
    if given and model:
        raise typer.BadParameter("--graph draws a graph that no --model changes; give only one of them")
    photo = load_photo(image)
    if output and output.exists():
        if output.samefile(image):
            raise InputError(f"{output}: is the photo itself; choose another --output")
        if not overwrite:
            raise InputError(f"{output}: exists; pass --overwrite to replace it")

    if given:
        graphs = [entry.clipped(photo.width, photo.height, str(given)) for entry in read_graphs(given)]
        if len(graphs) > MAX_DRAWN_GRAPHS:
            raise InputError(f"{given}: holds {len(graphs)} graphs; a figure holds at most {MAX_DRAWN_GRAPHS}")
    else:
        graphs = [loader.load(model, one_at_a_time=True).graph(photo)]
    if figure:
        from diverse_asg.evaluation.graph_figure import draw_graphs

        draw_graphs(photo, graphs if given else [_thinned(graphs[0])], figure)
    elif output:
        write_keeping_copy(output, graphs[0].to_json())
    else:
        typer.echo(graphs[0].to_json(), nl=False)


def _thinned(full: "Graph") -> "Graph":
    """With no more relations than objects, since a figure of all cannot be read."""
    likeliest = sorted(full.relations, key=lambda relation: -(relation.score or 0))[: len(full.objects)]
    if len(likeliest) < len(full.relations):
        note(f"note: the {len(likeliest)} likeliest of {len(full.relations)} relations are drawn; --graph draws all")
    return full.model_copy(update={"relations": tuple(likeliest)})
