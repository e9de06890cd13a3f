"""Each format is a header, a piece of text for every photo, and a footer, so that all of them can be streamed."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_GRAPHS, Graph
from diverse_asg.io.console import note, printable
from diverse_asg.io.places import path_from, place_of
from diverse_asg.output import report
from diverse_asg.output.coco_ids import CocoIds
from diverse_asg.output.records import Entry, Record, Settings
from diverse_asg.result import VERSION

_FORMULA = re.compile(r"['\s]*[=+@\uff1d\uff0b\uff0d\uff20-]")  # also in full width


class Format:
    needs_size = shows_graphs = needs_photo = False
    keeps_all = False  # even a photo whose captions were all dropped

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder  # of the results, if they go to a file
        self.first_layout = False  # whether release 0.1 wrote the header

    @property
    def name(self) -> str:
        """As journals record it."""
        return type(self).__name__.lower()

    def admit(self, images: Sequence[str | InputError], written: Sequence[Record] = ()) -> list[str | InputError]:
        """A photo that this format cannot hold gives the reason in its place."""
        return list(images)

    def header(self, settings: Settings) -> str:
        return ""

    def item(self, entry: Entry, index: int) -> str:
        raise NotImplementedError

    def footer(self, written: Sequence[Record]) -> str:
        return ""


class Table(Format):
    needs_size = shows_graphs = True

    def item(self, entry: Entry, index: int) -> str:
        result = entry.result
        width = max([len("caption"), *(len(printable(caption.text)) for caption in result.captions)])
        rated = any(caption.confidence is not None for caption in result.captions)
        lines = [f"{printable(result.image)} ({result.width}x{result.height})"]
        lines.append(f"  # {'score':>6}{'  confidence' * rated}  {'caption':{width}}  graph (+ is an attribute)")
        for rank, caption in enumerate(result.captions, 1):
            scores = f"{caption.score:6.2f}" + f"{report.describe_confidence(caption):>12}" * rated
            lines.append(f"{rank:3} {scores}  {printable(caption.text):{width}}  {printable(_outline(caption.graph))}")
        lines += [report.describe_diversity(result.diversity), *(f"note: {printable(text)}" for text in result.notes)]
        return "\n" * bool(index) + "\n".join(lines) + "\n"


def _outline(graph: Graph) -> str:
    names = {entry.id: entry.id + "+" * entry.attributes for entry in graph.objects}
    linked = {end for relation in graph.relations for end in (relation.subject, relation.object)}
    arrows = [f"{names[relation.subject]} > {names[relation.object]}" for relation in graph.relations]
    return ", ".join([*arrows, *(name for key, name in names.items() if key not in linked)])


class JsonLines(Format):
    needs_size = shows_graphs = keeps_all = True

    def item(self, entry: Entry, index: int) -> str:
        place = {"path": path_from(self.folder, entry.place)} if self.folder else {}
        return json.dumps((entry.content or entry.result.to_dict()) | place | {"settings": entry.settings}) + "\n"


class JsonList(JsonLines):
    def header(self, settings: Settings) -> str:
        return "[\n"

    def item(self, entry: Entry, index: int) -> str:
        return "," * bool(index) + super().item(entry, index)

    def footer(self, written: Sequence[Record]) -> str:
        return "]\n"


class Coco(Format):
    """A captions data set. Ids count from 1, and a photo's captions stand in the order of their rank."""

    needs_size = True

    def header(self, settings: Settings) -> str:
        info = {"description": "Captions written by diverse-asg", "version": VERSION, "settings": settings}
        return f'{{"info": {json.dumps(info)}, "licenses": [], "type": "captions", "annotations": [\n'

    def item(self, entry: Entry, index: int) -> str:
        annotations = [
            {"id": index * MAX_GRAPHS + rank, "image_id": index + 1, "caption": c.text, "score": round(c.score, 4)}
            | ({} if c.confidence is None else {"confidence": round(c.confidence, 3)})
            for rank, c in enumerate(entry.result.captions, 1)
        ]
        return "," * bool(index) + json.dumps(annotations)[1:-1] + "\n"

    def footer(self, written: Sequence[Record]) -> str:
        images = [
            {"id": number, "file_name": photo.image, "width": photo.width, "height": photo.height}
            | ({"sha256": photo.sha256, "notes": photo.notes} if photo.sha256 or photo.notes else {})
            for number, photo in enumerate(written, 1)
        ]
        return f'], "images": {json.dumps(images)}}}\n'


class CocoResults(Format):
    """What `COCO.loadRes` reads: captions under the ids of someone's annotations."""

    def __init__(self, folder: Path | None, ids: CocoIds) -> None:
        super().__init__(folder)
        self.ids, self._owners = ids, dict[int | str, str]()

    @property
    def name(self) -> str:
        return "coco-results" + " with --ids" * bool(self.ids.annotations)

    def admit(self, images: Sequence[str | InputError], written: Sequence[Record] = ()) -> list[str | InputError]:
        for record in written:
            self._claim(record.image)
        return [self._claim(image) if isinstance(image, str) else image for image in images]

    def _claim(self, image: str) -> str | InputError:
        try:
            key = self.ids.of(image)
        except InputError as refusal:
            return refusal
        if key in self._owners:
            return InputError(f"{image}: refused, because it would share the id {key} with {self._owners[key]}")
        self._owners[key] = image
        return image

    def header(self, settings: Settings) -> str:
        return "[\n"

    def item(self, entry: Entry, index: int) -> str:
        key = self.ids.of(entry.result.image)
        captions = [{"image_id": key, "caption": caption.text} for caption in entry.result.captions]
        return "," * bool(index) + json.dumps(captions)[1:-1] + "\n"

    def footer(self, written: Sequence[Record]) -> str:
        return "]\n"


class ImageFolder(Format):
    """The metadata.jsonl of Hugging Face `datasets`."""

    needs_photo = True
    _has_warned = False

    def item(self, entry: Entry, index: int) -> str:
        texts = [caption.text for caption in entry.result.captions]
        return json.dumps({"file_name": self._file_name(entry), "text": texts[0], "captions": texts}) + "\n"

    def _file_name(self, entry: Entry) -> str:
        folder = self.folder or Path.cwd()
        with suppress(ValueError):  # a linked folder lies inside only by the name that it was given
            if place_of(typed := os.path.abspath(entry.result.image)) == place_of(entry.place):
                return Path(typed).relative_to(folder).as_posix()
        if not (self._has_warned or Path(place_of(entry.place)).is_relative_to(folder)):
            self._has_warned = True
            note(f"note: `datasets` loads no photo outside {folder}, such as {entry.result.image}; write above them")
        return path_from(folder, entry.place)


class Csv(Format):
    COLUMNS = ("image", "rank", "caption", "score", "confidence", "notes")

    @property
    def _width(self) -> int:
        return 4 if self.first_layout else len(self.COLUMNS)

    def header(self, settings: Settings) -> str:
        mark = "\ufeff" if self.folder else ""  # tells Excel that this is UTF-8
        return mark + ",".join(self.COLUMNS[: self._width]) + "\r\n"

    def item(self, entry: Entry, index: int) -> str:
        result = entry.result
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
    return "'" * bool(_FORMULA.match(cell)) + cell


def as_typed(cell: str) -> str:
    """Without the apostrophe that made it inert."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


class Html(Format):
    needs_size = shows_graphs = needs_photo = True

    def header(self, settings: Settings) -> str:
        return report.opening()

    def item(self, entry: Entry, index: int) -> str:
        result = entry.result
        if place_of(result.image) != place_of(entry.place) and os.path.isfile(entry.place):
            result = replace(result, image=path_from(Path.cwd(), entry.place))  # the report opens the photo by it
        return "\n".join(map(printable, report.section(result).split("\n")))  # a page may go to a terminal too

    def footer(self, written: Sequence[Record]) -> str:
        return "</main></body></html>\n"


FORMATS: dict[str, type[Format]] = {
    "table": Table,
    "json": JsonList,
    "jsonl": JsonLines,
    "coco": Coco,
    "csv": Csv,
    "html": Html,
    "imagefolder": ImageFolder,
}
