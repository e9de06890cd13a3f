"""The report of `score` or `evaluate`: its tables as text, CSV or LaTeX, and where it goes."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from diverse_asg.io.console import note, printable
from diverse_asg.io.files import as_json, write_keeping_copy

Row = Mapping[str, Any]  # as `evaluation.summary` makes them
_BOUNDS = {"mean": "difference", "low": "95% low", "high": "95% high"}
_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # these two would be read as options of the `\\` that ends the row above
    "*": "{*}",
}
_HEADINGS = {"div1": "Div-1", "div2": "Div-2", "self_cider": "Self-CIDEr", "mbleu4": "mBLEU-4", "cider": "CIDEr-D"}
_HEADINGS |= {"cider_first": "CIDEr-D first", "cider_mean5": "CIDEr-D mean of 5", "cider_oracle": "CIDEr-D oracle"}
_HEADINGS |= {"bleu4": "BLEU-4", "bleu4_first": "BLEU-4 first", "rouge_l": "ROUGE-L", "rouge_l_first": "ROUGE-L first"}
_HEADINGS |= {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "meteor": "METEOR", "spice": "SPICE", "tuple_f": "Tuple F"}
_HEADINGS |= {"ap": "AP", "nw": "NW", "g_o": "Go", "g_a": "Ga", "g_r": "Gr"}
Format = Annotated[Literal["table", "json", "csv", "latex"], Option("--format")]
Columns = Annotated[str | None, Option(metavar="KEY,KEY", help="Only these scores, in this order; JSON has all.")]
ReportFile = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Also write the report here (.json, .csv, .tex).")
]
FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".tex": "latex"}
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
LEGEND = "± is half of the 95% bootstrap interval over photos. A difference is from the first row, paired by photo."


@dataclass(frozen=True)
class Table:
    """`columns` has each key's format. A label's is empty, and one that ends in `±` adds half of the 95% interval."""

    title: str
    rows: Sequence[Row]
    columns: Mapping[str, str]

    @property
    def keys(self) -> list[str]:
        return [key for key in self.columns if any(row.get(key) is not None for row in self.rows)]

    def cell(self, row: Row, key: str) -> str:
        if row.get(key) is None:
            return "-"
        form, interval = self.columns[key].removesuffix("±"), row.get("intervals", {}).get(key)
        margin = f" ±{(interval[1] - interval[0]) / 2:{form}}" if interval and self.columns[key].endswith("±") else ""
        return printable(f"{row[key]:{form}}") + margin

    def difference(self, row: Row, label: str, template: str) -> list[str]:
        """A line below a row. `template` is filled with the `mean`, `low` and `high` of each score's difference."""
        cells = [label, *[""] * (len(self.keys) - 1)]
        for at, key in enumerate(self.keys):
            if estimate := row["difference"].get(key):
                form = "+z" + self.columns[key].removesuffix("±")
                cells[at] = template.format_map({part: format(value, form) for part, value in estimate.items()})
        return cells


def as_text(tables: Sequence[Table]) -> str:
    return "".join(f"{line}\n" for table in tables for line in _text_lines(table))


def print_table(title: str, rows: Sequence[Row], columns: Mapping[str, str]) -> None:
    typer.echo(as_text([Table(title, rows, columns)]), nl=False)


def _text_lines(table: Table) -> list[str]:
    lines = [keys := table.keys]
    for row in table.rows:
        lines.append([table.cell(row, key) for key in keys])
        if "difference" in row:
            lines += [table.difference(row, f"  {label}", f"{{{part}}}") for part, label in _BOUNDS.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = [f"{'>' if table.columns[key] else '<'}{width}" for key, width in zip(keys, widths, strict=True)]
    return [printable(table.title), *("  ".join(map(format, line, layout)).rstrip() for line in lines), ""]


def as_csv(tables: Sequence[Table]) -> str:
    """One header for all tables, and unrounded figures."""
    rows = [dict(_csv_cells(row, table.keys)) for table in tables for row in table.rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _csv_cells(row: Row, keys: Sequence[str]) -> Iterator[tuple[str, Any]]:
    from diverse_asg.output.exports import inert_cell

    for key in keys:
        yield key, inert_cell(row[key]) if isinstance(row.get(key), str) else row.get(key)
        yield from zip((f"{key}_low", f"{key}_high"), row.get("intervals", {}).get(key, ()), strict=False)
        if estimate := row.get("difference", {}).get(key):
            yield f"{key}_difference", estimate["mean"]
            yield from ((f"{key}_difference_{bound}", estimate[bound]) for bound in ("low", "high"))


def as_latex(tables: Sequence[Table]) -> str:
    """A `tabular` for each table, which needs no package."""
    return "\n".join(_tabular(table, titled=len(tables) > 1) for table in tables)


def _tabular(table: Table, titled: bool) -> str:
    keys, body = table.keys, []
    for row in table.rows:
        cells = ((table.cell(row, key), table.columns[key]) for key in keys)
        body.append([cell.replace(" ±", r" $\pm$ ") if form else _escaped(cell) for cell, form in cells])
        if "difference" in row:
            body.append(table.difference(row, r"\quad difference", "${mean}$"))
            body.append(table.difference(row, r"\quad 95\% interval", r"{{\scriptsize $[{low}, {high}]$}}"))
    head = [[rf"\multicolumn{{{len(keys)}}}{{l}}{{{_escaped(table.title)}}}"]] if titled else []
    head.append([_HEADINGS.get(key, key.replace("_", " ").capitalize()) for key in keys])
    ruled = ("\\hline\n" + "".join(" & ".join(line) + " \\\\\n" for line in part) for part in (head, body))
    alignment = "".join("r" if table.columns[key] else "l" for key in keys)
    return f"\\begin{{tabular}}{{{alignment}}}\n{''.join(ruled)}\\hline\n\\end{{tabular}}\n"


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(_LATEX_ESCAPES)))  # -- would be a dash


RENDERERS: dict[str, Callable[[Sequence[Table]], str]] = {"table": as_text, "csv": as_csv, "latex": as_latex}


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
