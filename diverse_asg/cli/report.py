"""Where the report of `score` or `evaluate` goes. Its options are checked before the work starts."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from diverse_asg.cli.tables import RENDERERS, Table
from diverse_asg.io.console import note
from diverse_asg.io.files import as_json, write_keeping_copy

Format = Annotated[Literal["table", "json", "csv", "latex"], Option("--format")]
Columns = Annotated[str | None, Option(metavar="KEY,KEY", help="Only these scores, in this order; JSON has all.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Also write the report here (.json, .csv, .tex).")
]
FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".tex": "latex"}
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
LEGEND = "± is half of the 95% bootstrap interval over photos. A difference is from the first row, paired by photo."


def check_output(option: str, path: Path | None, suffixes: Collection[str]) -> None:
    """An empty suffix stands for a name without one."""
    if path and path.suffix.lower() not in suffixes:
        *others, last = filter(None, suffixes)
        raise typer.BadParameter(f"{option} {path}: its name must end in {', '.join(others)} or {last}")
    if path and path.is_dir():
        raise typer.BadParameter(f"{option} {path}: names a folder")


class Report:
    def __init__(
        self, known: Mapping[str, str], form: str, columns: str | None, output: Path | None, reads: Path | None = None
    ) -> None:
        """`known` has the formats of the command's columns, and `reads` is its input file."""
        check_output("--output", output, [*FORMAT_OF_SUFFIX, ""])
        if output and reads and output.resolve() == reads.resolve():
            raise typer.BadParameter(f"--output {output}: is the file to read")
        self.form, self.output = form, output
        self.chosen = (columns or "").replace(",", " ").lower().split()
        if unknown := [key for key in self.chosen if key not in known]:
            scores = ", ".join(key for key, form in known.items() if form)
            raise typer.BadParameter(f"--columns: there is no {unknown[0]!r}; choose from {scores}")

    def deliver(self, content: Mapping[str, Any], tables: Sequence[Table], variants: str = "") -> None:
        """`variants` names the metrics' versions. It goes to stderr where the table is for another program."""
        content, tables = {"version": 1, **content}, [self._narrowed(table) for table in tables]
        if missing := [key for key in self.chosen if not any(key in table.keys for table in tables)]:
            note(f"note: this run did not measure {', '.join(missing)}")
        if self.form == "json":
            typer.echo(json.dumps(content, indent=1))
        else:
            typer.echo(RENDERERS[self.form](tables), nl=False)
            if variants:
                typer.echo(f"{variants}.\n{LEGEND}", err=self.form != "table")
        if self.output:
            form = FORMAT_OF_SUFFIX.get(self.output.suffix.lower(), "json")
            write_keeping_copy(self.output, as_json(content) if form == "json" else RENDERERS[form](tables))

    def _narrowed(self, table: Table) -> Table:
        if not self.chosen:
            return table
        keys = [*(key for key, form in table.columns.items() if not form), *self.chosen]
        return replace(table, columns={key: table.columns[key] for key in keys if key in table.columns})
