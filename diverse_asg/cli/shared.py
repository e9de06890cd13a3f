"""Options that several commands take, and loading what they name."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from diverse_asg.cli.tables import Row, Table, as_text
from diverse_asg.decoders.server.choice import REQUESTS, TIMEOUT, ServerChoice, choose_server
from diverse_asg.errors import InputError
from diverse_asg.options import MAX_CAPTIONS

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from samplers import Sampler

Model = Annotated[
    Path | None,
    Option(metavar="shipped|fast|DIR", help="The language model (default), the LSTM, or a folder that `train` wrote."),
]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="auto takes a CUDA GPU if there is one.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "int8"],
    Option(help="auto takes int8 on x86, else bf16 where it is native; fp32 is the reference."),
]
Encoder = Annotated[str | None, Option(metavar="DIR", help="A folder with SigLIP, in place of the hub's.")]
Detector = Annotated[str | None, Option(metavar="DIR", help="A folder with OWL-ViT, in place of the hub's.")]
LanguageModel = Annotated[str | None, Option(metavar="DIR", help="A folder with SmolVLM, in place of the hub's.")]
Server = Annotated[
    str | None, Option(metavar="URL", help="Have your own model write, through this OpenAI-compatible address.")
]
ServerModel = Annotated[str | None, Option(metavar="NAME", help="The server's vision model.")]
Instruction = Annotated[Path | None, Option(metavar="FILE", help="What the server is told, in place of our text.")]
ServerRequests = Annotated[int | None, Option(metavar="N", help=f"Requests in flight at once.  [default: {REQUESTS}]")]
ServerTimeout = Annotated[float | None, Option(metavar="SECONDS", help=f"For one answer.  [default: {TIMEOUT:g}]")]
Cache = Annotated[
    Path | None, Option(metavar="DIR", help="Keep the backbones' output (up to 5.5 MB a photo) for later runs.")
]
Synonyms = Annotated[Path | None, Option(metavar="FILE", help="One COCO class a line, then its synonyms, with commas.")]
StoreFolder = Annotated[Path, typer.Argument(metavar="STORE", help="A folder that `prepare` wrote.")]
Count = Annotated[int, Option("-n", "--count", min=1, max=MAX_CAPTIONS, help="Captions a photo.")]
Seed = Annotated[int, Option(help="Another seed gives other captions.")]
Verify = Annotated[
    bool, Option("--verify", help="Check each candidate against the picture with SigLIP's text tower (slower).")
]


def load_captioner(model: Path | None, **options: Any) -> Captioner:
    return _import_captioner().load(model, **options)


@cache
def _import_captioner() -> type[Captioner]:
    """PyTorch's modules make many objects and no garbage, so the collector is kept from going through them."""
    gc.disable()
    try:
        from diverse_asg.captioner import Captioner
        from diverse_asg.runtime.device import tune_process
    finally:
        gc.freeze()
        gc.enable()
    tune_process()
    return Captioner


def find_server(*options: Any) -> ServerChoice | None:
    try:
        return choose_server(*options)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def find_sampler(name: str) -> str | Sampler:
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


def print_table(title: str, rows: Sequence[Row], columns: Mapping[str, str]) -> None:
    typer.echo(as_text([Table(title, rows, columns)]), nl=False)
