"""Every format as a pure function from entries to text, which comes piece by piece so that it can be streamed."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_GRAPHS, Graph
from diverse_asg.io.console import printable
from diverse_asg.io.files import read_json
from diverse_asg.io.paths import ByEnding
from diverse_asg.output import odvg, report
from diverse_asg.output.entries import Entry, Settings, first_run, model_notes, texts_of
from diverse_asg.output.store import encode
from diverse_asg.result import VERSION, Result

_NUMBERED = re.compile(r"(?:COCO_[a-z]+\d{4}_)?([0-9]+)")
Export = Callable[[Iterable[Entry]], Iterator[str]]
CSV_COLUMNS = ("image", "rank", "caption", "score", "confidence", "notes")
_FORMULA = re.compile(r"['\s]*[=+@\uff1d\uff0b\uff0d\uff20-]")  # also in full width
_NUMBER = re.compile(r"-[0-9.]+")  # which is no formula, though it starts like one


def photo_id(value: object) -> str:
    """7, 7.0, "7" and "007" are one id."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return (text.lstrip("0") or "0") if text.isdigit() else text


class CocoIds:
    """The id that a COCO annotation file knows each photo by."""

    def __init__(self, annotations: Path | None) -> None:
        self.annotations, self._owners = annotations, dict[int | str, str]()
        try:
            images = read_json(annotations)["images"] if annotations else []
            self._by_number = {photo_id(image["id"]): image["id"] for image in images}
            self._by_name = ByEnding((image["file_name"], image["id"]) for image in images if "file_name" in image)
        except (KeyError, TypeError):
            raise InputError(
                f"{annotations}: not a COCO annotation file, whose `images` have `id` and `file_name`"
            ) from None

    def claim(self, image: str) -> None:
        """Refuses a photo that has no id of its own."""
        if (key := self.of(image)) in self._owners:
            raise InputError(f"{image}: refused, because it would share the id {key} with {self._owners[key]}")
        self._owners[key] = image

    def of(self, image: str) -> int | str:
        """By the photo's name in the annotations, or else by the number that is its name."""
        if len(found := self._by_name.find(image)) > 1:
            raise InputError(f"{image}: {len(found)} images of {self.annotations} have this name")
        if found:
            return found[0]
        number = int(match[1]) if (match := _NUMBERED.fullmatch(PureWindowsPath(image).stem)) else None
        if self.annotations is None:
            if number is None:
                raise InputError(f"{image}: its name is not a number; pass --ids with the annotations that list it")
            return number
        if number is None or str(number) not in self._by_number:
            raise InputError(f"{image}: is not among the images of {self.annotations}")
        return self._by_number[str(number)]


def table(entries: Iterable[Entry]) -> Iterator[str]:
    for index, result in enumerate(map(Result.from_dict, entries)):
        width = max([len("caption"), *(len(printable(caption.text)) for caption in result.captions)])
        rated = any(caption.confidence is not None for caption in result.captions)
        lines = [f"{printable(result.image)} ({result.width}x{result.height})"]
        lines.append(f"  # {'score':>6}{'  confidence' * rated}  {'caption':{width}}  graph (+ is an attribute)")
        for rank, caption in enumerate(result.captions, 1):
            scores = f"{caption.score:6.2f}" + f"{report.describe_confidence(caption):>12}" * rated
            lines.append(f"{rank:3} {scores}  {printable(caption.text):{width}}  {printable(_outline(caption.graph))}")
        lines += [report.describe_diversity(result.diversity), *(f"note: {printable(text)}" for text in result.notes)]
        yield "\n" * bool(index) + "\n".join(lines) + "\n"


def _outline(graph: Graph) -> str:
    names = {entry.id: entry.id + "+" * entry.attributes for entry in graph.objects}
    linked = {end for relation in graph.relations for end in (relation.subject, relation.object)}
    arrows = [f"{names[relation.subject]} > {names[relation.object]}" for relation in graph.relations]
    return ", ".join([*arrows, *(name for key, name in names.items() if key not in linked)])


def ratings(entries: Iterable[Entry]) -> Iterator[str]:
    """The table of `check`: a line for each caption, the most doubtful first."""
    rows = sorted((c["confidence"], e["image"], c["text"]) for e in entries for c in e["captions"] if "confidence" in c)
    width = max([len("photo"), *(len(printable(image)) for _, image, _ in rows)])
    if rows:
        yield f"confidence  {'photo':{width}}  caption\n"
    for confidence, image, text in rows:
        yield f"{confidence:10.0%}  {printable(image):{width}}  {printable(text)}\n"


def json_lines(entries: Iterable[Entry]) -> Iterator[str]:
    return (encode(entry).decode() for entry in entries)


def json_list(entries: Iterable[Entry]) -> Iterator[str]:
    return chain(["[\n"], _with_commas(json_lines(entries)), ["]\n"])


def json_object(entries: Iterable[Entry]) -> Iterator[str]:
    """For a command that names one photo, whose file may hold others already."""
    listed = list(entries)
    return json_lines(listed) if len(listed) == 1 else json_list(listed)


def coco(entries: Iterable[Entry]) -> Iterator[str]:
    """A captions data set. Ids count from 1, and a photo's captions stand in the order of their rank."""
    images, settings = list[Entry](), Settings()

    def annotations(number: int, entry: Entry) -> list[Entry]:
        image = {"id": number, "file_name": entry["image"], "width": entry["width"], "height": entry["height"]}
        images.append(_with_columns(image | {key: entry[key] for key in ("sha256", "notes") if key in entry}, entry))
        settings.update({} if settings else first_run(entry.get("settings", {})))
        rows = [
            {"id": (number - 1) * MAX_GRAPHS + rank, "image_id": number, "caption": caption["text"]}
            | {key: caption[key] for key in ("score", "confidence") if key in caption}
            for rank, caption in enumerate(entry["captions"], 1)
        ]
        return list(map(_with_columns, rows, entry["captions"]))

    yield '{"licenses": [], "type": "captions", "annotations": [\n'
    yield from _items(annotations(*numbered) for numbered in enumerate(entries, 1))
    info = {"description": "Captions written by diverse-asg", "version": VERSION, "settings": settings}
    yield f'], "images": {json.dumps(images)}, "info": {json.dumps(info)}}}\n'


def coco_results(entries: Iterable[Entry], ids: CocoIds) -> Iterator[str]:
    """What `COCO.loadRes` reads: captions under the ids of someone's annotations."""
    photos = ([{"image_id": ids.of(entry["image"]), "caption": text} for text in texts_of(entry)] for entry in entries)
    return chain(["[\n"], _items(photos), ["]\n"])


def _items(photos: Iterable[list[Entry]]) -> Iterator[str]:
    """Of a JSON list, a line for each photo."""
    return _with_commas(json.dumps(items)[1:-1] + "\n" for items in photos if items)


def _with_commas(lines: Iterable[str]) -> Iterator[str]:
    return ("," * bool(index) + line for index, line in enumerate(lines))


def image_folder(entries: Iterable[Entry]) -> Iterator[str]:
    """The metadata.jsonl of Hugging Face `datasets`."""
    for entry in entries:
        if texts := texts_of(entry):
            row = {"file_name": entry["path"], "text": texts[0], "captions": texts}
            yield json.dumps(_with_columns(row, {"columns": first_columns(entry)})) + "\n"


def first_columns(entry: Entry) -> dict[str, Any]:
    """For a format with one row a photo."""
    return entry.get("columns", {}) | (entry["captions"] or [{}])[0].get("columns", {})


def _with_columns(row: Entry, owner: Entry) -> Entry:
    return row | {free_name(name, row): value for name, value in owner.get("columns", {}).items()}


def free_name(column: str, taken: Collection[str]) -> str:
    """A column whose name is taken gets another, as in pandas."""
    return free_name(f"{column}.1", taken) if column in taken or column.lower() in taken else column


def csv_table(entries: Iterable[Entry], columns: Collection[str] = (), for_excel: bool = False) -> Iterator[str]:
    """`columns` are the further ones of all entries. Excel needs a byte order mark to read UTF-8."""
    header = io.StringIO()
    csv.writer(header).writerow([*CSV_COLUMNS, *(inert_cell(free_name(name, CSV_COLUMNS)) for name in columns)])
    return chain(["\ufeff" * for_excel + header.getvalue()], (csv_rows(entry, columns) for entry in entries))


def csv_rows(entry: Entry, columns: Collection[str] = ()) -> str:
    rows, image, notes = io.StringIO(), inert_cell(entry["image"]), model_notes(entry)
    csv.writer(rows, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [image, rank, inert_cell(c["text"]), c.get("score"), c.get("confidence"), _notes_cell(c, notes)]
        + ([_cell((entry.get("columns", {}) | c.get("columns", {})).get(name)) for name in columns] if columns else [])
        for rank, c in enumerate(entry["captions"], 1)
    )
    return rows.getvalue()


def _notes_cell(caption: dict[str, Any], by_model: str) -> str:
    cell = "" if caption.get("edited") else by_model
    if typed := caption.get("typed_note"):
        cell = f"{cell}; {typed}" if cell else typed
    return cell and inert_cell(cell)


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value)
    return inert_cell(value) if isinstance(value, str) and not _NUMBER.fullmatch(value) else value


def inert_cell(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    cell = printable(cell)
    return "'" * bool(_FORMULA.match(cell)) + cell


def as_typed(cell: str) -> str:
    """Without the apostrophe that made it inert."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def html(entries: Iterable[Entry]) -> Iterator[str]:
    yield report.opening()
    for entry in entries:
        section = report.section(Result.from_dict(entry), entry.get("thumbnail_jpeg", ""))
        yield "\n".join(map(printable, section.split("\n")))  # a page may go to a terminal too
    yield "</main></body></html>\n"


def text_file(entry: Entry) -> bytes:
    """One photo's captions, one a line."""
    return as_bytes("".join(" ".join(text.splitlines()) + "\n" for text in texts_of(entry)))


def as_bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


EXPORTS: dict[str, Export] = {
    "table": table,
    "json": json_list,
    "jsonl": json_lines,
    "coco": coco,
    "csv": csv_table,
    "html": html,
    "imagefolder": image_folder,
    "odvg": odvg.lines,
}
