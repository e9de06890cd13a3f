"""The options that say which models to load and how, which all commands share, and `download`."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from diverse_asg.decoders.checkpoint import ADAPTER, choose_model
from diverse_asg.decoders.server.choice import REQUESTS, TIMEOUT, choose_server
from diverse_asg.errors import InputError
from diverse_asg.io.console import printable
from diverse_asg.io.files import read_json

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner

Model = Annotated[
    Path | None,
    Option(metavar="shipped|fast|DIR", help="The language model (default), the LSTM, or a folder that `train` wrote."),
]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="auto takes a CUDA GPU if there is one.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "int8"],
    Option(help="auto takes int8 on x86, else bf16 where it is native; fp32 is the reference."),
]
Cache = Annotated[
    Path | None, Option(metavar="DIR", help="Keep the backbones' output (up to 5.5 MB a photo) for later runs.")
]


@dataclass
class BackboneOptions:
    device: Device = "auto"
    precision: Precision = "auto"
    encoder: Annotated[str | None, Option(metavar="DIR", help="A folder with SigLIP, in place of the hub's.")] = None
    detector: Annotated[str | None, Option(metavar="DIR", help="A folder with OWL-ViT, in place of the hub's.")] = None


@dataclass
class ModelOptions(BackboneOptions):
    language_model: Annotated[
        str | None, Option(metavar="DIR", help="A folder with SmolVLM, in place of the hub's.")
    ] = None

    def load(self, model: Path | None, **more: Any) -> "Captioner":
        return load_captioner(
            model, **{field.name: getattr(self, field.name) for field in fields(ModelOptions)}, **more
        )


@dataclass
class ServerOptions(ModelOptions):
    server: Annotated[
        str | None, Option(metavar="URL", help="Have your own model write, through this OpenAI-compatible address.")
    ] = None
    server_model: Annotated[str | None, Option(metavar="NAME", help="The server's vision model.")] = None
    instruction: Annotated[
        Path | None, Option(metavar="FILE", help="What the server is told, in place of our text.")
    ] = None
    server_requests: Annotated[
        int | None, Option(metavar="N", help=f"Requests in flight at once.  [default: {REQUESTS}]")
    ] = None
    server_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help=f"For one answer.  [default: {TIMEOUT:g}]")
    ] = None

    def __post_init__(self) -> None:
        try:
            self.chosen_server = choose_server(
                self.server, self.server_model, self.instruction, self.server_requests, self.server_timeout
            )
        except InputError as error:
            raise typer.BadParameter(str(error)) from None

    def load(self, model: Path | None, **more: Any) -> "Captioner":
        return super().load(model, server=self.chosen_server, **more)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so a parameter whose type is a dataclass is shown to it as that one's fields."""
    groups, flat = dict[str, Any](), list[Parameter]()
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        flat += signature(groups[name]).parameters.values() if name in groups else [parameter]

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    run.__signature__ = Signature([one.replace(kind=Parameter.KEYWORD_ONLY) for one in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def load_captioner(model: Path | None, **options: Any) -> "Captioner":
    return _import_captioner().load(model, **options)


@cache
def _import_captioner() -> type["Captioner"]:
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


def download(
    model: Annotated[
        Path | None,
        Option(metavar="fast|DIR", help="Fetch only what this model needs; fast needs no language model."),
    ] = None,
) -> None:
    """Fetch the published models and their tokenizers, for a machine that will be offline."""
    from diverse_asg.models import hub

    choice = choose_model(model)
    if not (choice.folder / "lexicon.json").is_file():
        raise InputError(f"{model}: no model here; --model takes fast, or a folder that `train` wrote")
    about = read_json(choice.folder / f"{ADAPTER}.json") if choice.part == ADAPTER else {}
    base = about.get("base", {}).get("name")
    bases = [base] if base and not Path(base).is_dir() else []
    for name in (hub.ENCODER, hub.DETECTOR, *bases):
        typer.echo(printable(f"{name}: {hub.download(name)}"))
