"""`convert`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from diverse_asg.io.console import note

ResultFormat = Annotated[
    Literal["table", "json", "jsonl", "coco", "csv", "txt", "html", "imagefolder", "coco-results", "odvg"] | None,
    Option("--format", help="[default: by the suffix of --output, else table]"),
]
Ids = Annotated[
    Path | None,
    Option(metavar="COCO_ANNOTATIONS", help="For coco-results: each photo's id.  [default: its name, if a number]"),
]


def convert(
    results: Annotated[Path, Argument(help="Our jsonl, json, coco, csv or imagefolder, or photos with .txt files.")],
    form: ResultFormat = None,
    ids: Ids = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="[default: standard output; for txt, beside the photos]")
    ] = None,
    n: Annotated[
        int | None, Option("-n", "--count", min=1, help="Captions a photo.  [default: all; 1 for coco-results]")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist; a person's are copied.")] = False,
    reviewed_only: Annotated[bool, Option("--reviewed-only", help="Only photos that a review has marked.")] = False,
    allow_changed: Annotated[
        bool, Option("--allow-changed", help="Also take photos that were resized or retouched since.")
    ] = False,
) -> None:
    """Write results in another format, without loading a model."""
    from diverse_asg.output import convert as conversion

    check_ids(form, ids)
    tally = conversion.convert(
        results,
        output,
        format=form,
        ids=ids,
        n=n,
        overwrite=overwrite,
        reviewed_only=reviewed_only,
        allow_changed=allow_changed,
    )
    note(tally.summary("converted"))
    if tally.refused or not (tally.written or tally.changed_since):
        raise typer.Exit(1)


def check_ids(form: str | None, ids: Path | None) -> None:
    if ids and form != "coco-results":
        raise typer.BadParameter("--ids is only for --format coco-results")
