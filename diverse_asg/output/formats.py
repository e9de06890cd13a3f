"""Each format is a header, a piece of text for every photo, and a footer, so that all of them can be streamed."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diverse_asg.graph import MAX_GRAPHS, Graph
from diverse_asg.io.console import printable
from diverse_asg.output import report
from diverse_asg.output.records import Record, path_from
from diverse_asg.result import VERSION, Result

Settings = dict[str, Any]


class Format:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder  # of the results, if they go to a file
        self.first_layout = False  # whether release 0.1 wrote the header

    def header(self, settings: Settings) -> str:
        return ""

    def item(self, result: Result, index: int, settings: Settings) -> str:
        raise NotImplementedError

    def footer(self, written: Sequence[Record]) -> str:
        return ""


class Table(Format):
    def item(self, result: Result, index: int, settings: Settings) -> str:
        width = max(len("caption"), *(len(caption.text) for caption in result.captions))
        rated = any(caption.confidence is not None for caption in result.captions)
        lines = [f"{printable(result.image)} ({result.width}x{result.height})"]
        lines.append(f"  # {'score':>6}{'  confidence' * rated}  {'caption':{width}}  graph (+ is an attribute)")
        for rank, caption in enumerate(result.captions, 1):
            scores = f"{caption.score:6.2f}" + f"{report.describe_confidence(caption):>12}" * rated
            lines.append(f"{rank:3} {scores}  {caption.text:{width}}  {printable(_outline(caption.graph))}")
        lines += [report.describe_diversity(result.diversity), *(f"note: {printable(text)}" for text in result.notes)]
        return "\n" * bool(index) + "\n".join(lines) + "\n"


def _outline(graph: Graph) -> str:
    names = {entry.id: entry.id + "+" * entry.attributes for entry in graph.objects}
    linked = {end for relation in graph.relations for end in (relation.subject, relation.object)}
    arrows = [f"{names[relation.subject]} > {names[relation.object]}" for relation in graph.relations]
    return ", ".join([*arrows, *(name for key, name in names.items() if key not in linked)])


class JsonLines(Format):
    def item(self, result: Result, index: int, settings: Settings) -> str:
        place = {"path": path_from(self.folder, result.image)} if self.folder else {}
        return json.dumps(result.to_dict() | place | {"settings": settings}) + "\n"


class JsonList(JsonLines):
    def header(self, settings: Settings) -> str:
        return "[\n"

    def item(self, result: Result, index: int, settings: Settings) -> str:
        return "," * bool(index) + super().item(result, index, settings)

    def footer(self, written: Sequence[Record]) -> str:
        return "]\n"


class Coco(Format):
    """A captions data set. Ids count from 1, and a photo's captions stand in the order of their rank."""

    def header(self, settings: Settings) -> str:
        info = {"description": "Captions written by diverse-asg", "version": VERSION, "settings": settings}
        return f'{{"info": {json.dumps(info)}, "licenses": [], "type": "captions", "annotations": [\n'

    def item(self, result: Result, index: int, settings: Settings) -> str:
        annotations = [
            {"id": index * MAX_GRAPHS + rank, "image_id": index + 1, "caption": c.text, "score": round(c.score, 4)}
            | ({} if c.confidence is None else {"confidence": round(c.confidence, 3)})
            for rank, c in enumerate(result.captions, 1)
        ]
        return "," * bool(index) + json.dumps(annotations)[1:-1] + "\n"

    def footer(self, written: Sequence[Record]) -> str:
        images = [
            {"id": number, "file_name": photo.image, "width": photo.width, "height": photo.height}
            | ({"sha256": photo.sha256, "notes": photo.notes} if photo.sha256 or photo.notes else {})
            for number, photo in enumerate(written, 1)
        ]
        return f'], "images": {json.dumps(images)}}}\n'


class Csv(Format):
    COLUMNS = ("image", "rank", "caption", "score", "confidence", "notes")

    @property
    def _width(self) -> int:
        return 4 if self.first_layout else len(self.COLUMNS)

    def header(self, settings: Settings) -> str:
        mark = "\ufeff" if self.folder else ""  # tells Excel that this is UTF-8
        return mark + ",".join(self.COLUMNS[: self._width]) + "\r\n"

    def item(self, result: Result, index: int, settings: Settings) -> str:
        rows, notes = io.StringIO(), _inert("; ".join(result.notes))
        writer = csv.writer(rows, quoting=csv.QUOTE_NONNUMERIC)
        for rank, caption in enumerate(result.captions, 1):
            confidence = caption.confidence and round(caption.confidence, 3)
            cells = (_inert(result.image), rank, _inert(caption.text), round(caption.score, 4), confidence, notes)
            writer.writerow(cells[: self._width])
        return rows.getvalue()


def _inert(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    cell = printable(cell)
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + cell


class Html(Format):
    def header(self, settings: Settings) -> str:
        return report.opening()

    def item(self, result: Result, index: int, settings: Settings) -> str:
        return report.section(result)

    def footer(self, written: Sequence[Record]) -> str:
        return "</main></body></html>\n"


FORMATS = {"table": Table, "json": JsonList, "jsonl": JsonLines, "coco": Coco, "csv": Csv, "html": Html}
