"""Options that several commands take, and printing a report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from diverse_asg.io.console import printable
from diverse_asg.options import MAX_CAPTIONS

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner

Model = Annotated[
    Path | None,
    Option(metavar="fast|DIR", help="The shipped LSTM, or a folder that `train` wrote.  [default: the language model]"),
]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="auto takes a CUDA GPU if there is one.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "int8"],
    Option(help="auto takes int8 on x86, else bf16 where it is native; fp32 is the reference."),
]
Encoder = Annotated[str | None, Option(metavar="DIR", help="A folder with SigLIP, in place of the hub's.")]
Detector = Annotated[str | None, Option(metavar="DIR", help="A folder with OWL-ViT, in place of the hub's.")]
LanguageModel = Annotated[str | None, Option(metavar="DIR", help="A folder with SmolVLM, in place of the hub's.")]
Cache = Annotated[
    Path | None, Option(metavar="DIR", help="Keep the backbones' output (up to 2.4 MB a photo) for later runs.")
]
Synonyms = Annotated[Path | None, Option(metavar="FILE", help="One COCO class a line, then its synonyms, with commas.")]
StoreFolder = Annotated[Path, typer.Argument(metavar="STORE", help="A folder that `prepare` wrote.")]
Count = Annotated[int, Option("-n", "--count", min=1, max=MAX_CAPTIONS, help="Captions a photo.")]
Seed = Annotated[int, Option(help="Another seed gives other captions.")]
Verify = Annotated[
    bool, Option("--verify", help="Check each candidate against the picture with SigLIP's text tower (slower).")
]
ReportFormat = Annotated[Literal["table", "json"], Option("--format")]


def load_captioner(model: Path | None, **options: Any) -> Captioner:
    from diverse_asg.captioner import Captioner
    from diverse_asg.runtime.device import tune_process

    tune_process()
    return Captioner.load(model, **options)


def print_json(content: Any) -> None:
    typer.echo(json.dumps(content, indent=1))


def print_table(title: str, rows: Sequence[dict[str, Any]], columns: dict[str, str]) -> None:
    """`columns` maps each key to its format. One that ends in `±` also shows half of the row's 95% interval."""

    def cell(row: dict[str, Any], key: str) -> str:
        if row.get(key) is None:
            return "-"
        form, interval = columns[key].removesuffix("±"), row.get("intervals", {}).get(key)
        margin = f" ±{(interval[1] - interval[0]) / 2:{form}}" if interval and columns[key].endswith("±") else ""
        return printable(f"{row[key]:{form}}") + margin

    keys = [key for key in columns if any(row.get(key) is not None for row in rows)]
    lines = [keys, *([cell(row, key) for key in keys] for row in rows)]
    layout = [f"{'>' if columns[key] else '<'}{max(len(line[at]) for line in lines)}" for at, key in enumerate(keys)]
    typer.echo("\n".join([printable(title), *("  ".join(map(format, line, layout)).rstrip() for line in lines), ""]))
