"""The `diverse-asg` command. Each command imports torch inside itself, so that help and mistakes answer at once."""

from __future__ import annotations

import errno
import logging
import os
import re
import sys
from typing import Annotated

import typer

from diverse_asg.cli import caption, convert, evaluate, graph, learn, models
from diverse_asg.errors import InputError
from diverse_asg.io.console import note, printable

app = typer.Typer(
    help="Many different captions of one photo.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# PyTorch raises a RuntimeError when memory runs out, and has a class of its own for only some of the GPU's.
_ON_GPU = re.compile(r"(CUDA|HIP|MPS)\b.*out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED")
_ON_CPU = re.compile(r"DefaultCPUAllocator|std::bad_alloc|Cannot allocate memory")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"diverse-asg {version('diverse-asg')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None: ...


for command in (caption.caption, convert.convert, graph.graph, caption.serve, evaluate.score, learn.prepare):
    app.command()(command)
app.command()(caption.check)
app.command()(models.download)
app.add_typer(learn.train, name="train")
app.add_typer(evaluate.evaluate, name="evaluate")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 if all was done, 1 if something failed, 2 on wrong usage."""
    logging.getLogger("diverse_asg").handlers = [_Notes()]
    try:
        sys.exit(app(arguments, prog_name="diverse-asg", standalone_mode=False))
    except typer.TyperException as error:  # wrong usage, or the help that a bare command gets
        message = error.format_message().replace("Value error, ", "")
        typer.echo(message if message.startswith("Usage:") else printable(f"error: {message}"), err=True)
        sys.exit(2)
    except Exception as error:
        if shortage := memory_shortage(error):
            note(f"error: {shortage}")
        elif isinstance(error, InputError):
            note(f"error: {error}")
        elif isinstance(error, OSError):
            note(f"error: {error.filename or 'cannot write'}: {error.strerror or error}")
        else:
            raise
        if not _can_flush():  # or Python would report the same failure again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _can_flush() -> bool:
    try:
        sys.stdout.flush()
    except OSError:
        return False
    return True


def memory_shortage(error: BaseException | None) -> str | None:
    """What to tell the user, if a lack of memory is the cause of this error or of one before it."""
    while error is not None:
        message = str(error) if isinstance(error, RuntimeError) else ""
        if _ON_GPU.search(message):
            return "the GPU ran out of memory; free some of it or pass --device cpu, and run the command again"
        refused = isinstance(error, OSError) and error.errno == errno.ENOMEM
        if isinstance(error, MemoryError) or refused or _ON_CPU.search(message):
            return "out of memory; close other programs or allow this one more, and run the command again"
        error = error.__context__
    return None
