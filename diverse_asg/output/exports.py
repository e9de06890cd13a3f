"""Every format as a pure function from entries to text, which comes piece by piece so that it can be streamed."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from diverse_asg.graph import MAX_GRAPHS, Graph
from diverse_asg.io.console import printable
from diverse_asg.output import report
from diverse_asg.output.coco_ids import CocoIds
from diverse_asg.output.entries import Entry, Settings, first_run, texts_of
from diverse_asg.result import VERSION, Result

Export = Callable[[Iterable[Entry]], Iterator[str]]
CSV_COLUMNS = ("image", "rank", "caption", "score", "confidence", "notes")
_FORMULA = re.compile(r"['\s]*[=+@\uff1d\uff0b\uff0d\uff20-]")  # also in full width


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
    return (json.dumps(entry) + "\n" for entry in entries)


def json_list(entries: Iterable[Entry]) -> Iterator[str]:
    return chain(["[\n"], _with_commas([entry] for entry in entries), ["]\n"])


def json_object(entries: Iterable[Entry]) -> Iterator[str]:
    """For a command that names one photo, whose file may hold others already."""
    listed = list(entries)
    return json_lines(listed) if len(listed) == 1 else json_list(listed)


def coco(entries: Iterable[Entry]) -> Iterator[str]:
    """A captions data set. Ids count from 1, and a photo's captions stand in the order of their rank."""
    images, settings = list[Entry](), Settings()

    def annotations(number: int, entry: Entry) -> list[Entry]:
        image = {"id": number, "file_name": entry["image"], "width": entry["width"], "height": entry["height"]}
        images.append(image | {key: entry[key] for key in ("sha256", "notes") if key in entry})
        settings.update({} if settings else first_run(entry.get("settings", {})))
        return [
            {"id": (number - 1) * MAX_GRAPHS + rank, "image_id": number, "caption": caption["text"]}
            | {key: caption[key] for key in ("score", "confidence") if key in caption}
            for rank, caption in enumerate(entry["captions"], 1)
        ]

    yield '{"licenses": [], "type": "captions", "annotations": [\n'
    yield from _with_commas(annotations(*numbered) for numbered in enumerate(entries, 1))
    info = {"description": "Captions written by diverse-asg", "version": VERSION, "settings": settings}
    yield f'], "images": {json.dumps(images)}, "info": {json.dumps(info)}}}\n'


def coco_results(entries: Iterable[Entry], ids: CocoIds) -> Iterator[str]:
    """What `COCO.loadRes` reads: captions under the ids of someone's annotations."""
    photos = ([{"image_id": ids.of(entry["image"]), "caption": text} for text in texts_of(entry)] for entry in entries)
    return chain(["[\n"], _with_commas(photos), ["]\n"])


def _with_commas(photos: Iterable[list[Entry]]) -> Iterator[str]:
    """The items of a JSON list, a line for each photo."""
    return ("," * bool(index) + json.dumps(items)[1:-1] + "\n" for index, items in enumerate(filter(None, photos)))


def image_folder(entries: Iterable[Entry]) -> Iterator[str]:
    """The metadata.jsonl of Hugging Face `datasets`."""
    rows = ((entry["path"], texts_of(entry)) for entry in entries if entry["captions"])
    return json_lines({"file_name": name, "text": texts[0], "captions": texts} for name, texts in rows)


def csv_table(entries: Iterable[Entry], for_excel: bool = False) -> Iterator[str]:
    """Excel needs a byte order mark to read UTF-8."""
    return chain(["\ufeff" * for_excel + ",".join(CSV_COLUMNS) + "\r\n"], map(csv_rows, entries))


def csv_rows(entry: Entry) -> str:
    rows, image, notes = io.StringIO(), inert_cell(entry["image"]), inert_cell("; ".join(entry.get("notes", ())))
    csv.writer(rows, quoting=csv.QUOTE_NONNUMERIC).writerows(
        (image, rank, inert_cell(c["text"]), c.get("score"), c.get("confidence"), "" if c.get("edited") else notes)
        for rank, c in enumerate(entry["captions"], 1)
    )
    return rows.getvalue()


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
}
