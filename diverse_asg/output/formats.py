"""Each format is a header, a piece of text for every photo, and a footer, so that all of them can be streamed."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from diverse_asg.graph import MAX_GRAPHS, Graph
from diverse_asg.io.console import printable
from diverse_asg.output import report
from diverse_asg.result import VERSION, Result


class Written(NamedTuple):
    """What a footer may need of each photo."""

    image: str
    width: int
    height: int


class Format:
    def __init__(self, settings: dict[str, Any], to_file: bool) -> None:
        self.settings, self.to_file = settings, to_file

    def header(self) -> str:
        return ""

    def item(self, result: Result, index: int) -> str:
        raise NotImplementedError

    def footer(self, written: Sequence[Written]) -> str:
        return ""


class Table(Format):
    def item(self, result: Result, index: int) -> str:
        width = max(len("caption"), *(len(caption.text) for caption in result.captions))
        lines = [f"{printable(result.image)} ({result.width}x{result.height})"]
        lines.append(f"  # {'score':>6}  {'caption':{width}}  graph (+ is an attribute)")
        for rank, caption in enumerate(result.captions, 1):
            lines.append(f"{rank:3} {caption.score:6.2f}  {caption.text:{width}}  {printable(_outline(caption.graph))}")
        return "\n" * bool(index) + "\n".join([*lines, report.describe_diversity(result.diversity)]) + "\n"


def _outline(graph: Graph) -> str:
    names = {entry.id: entry.id + "+" * entry.attributes for entry in graph.objects}
    linked = {end for relation in graph.relations for end in (relation.subject, relation.object)}
    arrows = [f"{names[relation.subject]} > {names[relation.object]}" for relation in graph.relations]
    return ", ".join([*arrows, *(name for key, name in names.items() if key not in linked)])


class JsonLines(Format):
    def item(self, result: Result, index: int) -> str:
        return json.dumps(result.to_dict() | {"settings": self.settings}) + "\n"


class JsonList(JsonLines):
    def header(self) -> str:
        return "[\n"

    def item(self, result: Result, index: int) -> str:
        return "," * bool(index) + super().item(result, index)

    def footer(self, written: Sequence[Written]) -> str:
        return "]\n"


class Coco(Format):
    """A captions data set. Ids count from 1, and a photo's captions stand in the order of their rank."""

    def header(self) -> str:
        info = {"description": "Captions written by diverse-asg", "version": VERSION, "settings": self.settings}
        return f'{{"info": {json.dumps(info)}, "licenses": [], "type": "captions", "annotations": [\n'

    def item(self, result: Result, index: int) -> str:
        annotations = [
            {"id": index * MAX_GRAPHS + rank, "image_id": index + 1, "caption": c.text, "score": round(c.score, 4)}
            for rank, c in enumerate(result.captions, 1)
        ]
        return "," * bool(index) + json.dumps(annotations)[1:-1] + "\n"

    def footer(self, written: Sequence[Written]) -> str:
        images = [
            {"id": number, "file_name": photo.image, "width": photo.width, "height": photo.height}
            for number, photo in enumerate(written, 1)
        ]
        return f'], "images": {json.dumps(images)}}}\n'


class Csv(Format):
    def header(self) -> str:
        return "\ufeff" * self.to_file + "image,rank,caption,score\r\n"  # the mark tells Excel that this is UTF-8

    def item(self, result: Result, index: int) -> str:
        rows = io.StringIO()
        csv.writer(rows, quoting=csv.QUOTE_NONNUMERIC).writerows(
            (_inert(result.image), rank, _inert(caption.text), round(caption.score, 4))
            for rank, caption in enumerate(result.captions, 1)
        )
        return rows.getvalue()


def _inert(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    cell = printable(cell)
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + cell


class Html(Format):
    def header(self) -> str:
        return report.opening()

    def item(self, result: Result, index: int) -> str:
        return report.section(result)

    def footer(self, written: Sequence[Written]) -> str:
        return "</main></body></html>\n"


FORMATS = {"table": Table, "json": JsonList, "jsonl": JsonLines, "coco": Coco, "csv": Csv, "html": Html}
