"""The routes of a review. A photo goes by the number of its line, so no request names a path."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import Field, TypeAdapter, ValidationError

from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_GRAPHS
from diverse_asg.io.console import printable
from diverse_asg.io.places import likely_paths, sha256_of
from diverse_asg.photo import Photo, load_photo
from diverse_asg.result import Caption
from diverse_asg.web.bodies import Body, json_body
from diverse_asg.web.edits import Replacement, Search, Slot, rearranged, typed
from diverse_asg.web.lines import Entry, Line
from diverse_asg.web.results_file import Conflict, ResultsFile
from diverse_asg.web.studio import PREVIEW_SIDE, Studio

Json = Annotated[Any, Depends(json_body)]
_CAPTION = TypeAdapter(Caption)


class Change(Body):
    revision: str  # of the line that the change was made to
    captions: list[Slot] = Field(max_length=MAX_GRAPHS)
    reviewed: bool = True


def review_routes(results: ResultsFile, studio: Studio) -> APIRouter:
    routes, folder = APIRouter(prefix="/api/review"), results.real.parent

    def line_at(number: int) -> Line:
        if number not in results.lines:
            raise HTTPException(404, f"{printable(str(results.path))} has no result on line {number}")
        return results.lines[number]

    def answer(**content: Any) -> Response:
        """In ASCII, since a file's name may hold bytes that are no UTF-8."""
        history = {"can_undo": bool(results.past), "can_redo": bool(results.future)}
        return Response(json.dumps(content | history), media_type="application/json")

    @routes.get("")
    def photos() -> Response:
        """Reads the file again, and lists its photos, the least certain first."""
        results.read()
        ranked = sorted(results.lines.items(), key=lambda item: (item[1].confidence is None, item[1].confidence))
        return answer(file=printable(results.path.name), photos=[_listed(*item) for item in ranked])

    @routes.get("/photos/{number}")
    def photo(number: int) -> Response:
        line = line_at(number)
        entry = line.entry
        _, doubt = _whereabouts(entry, folder)
        return answer(
            **_listed(number, line),
            revision=line.revision,
            width=entry["width"],
            height=entry["height"],
            captions=[_shown(caption, entry) for caption in entry["captions"]],
            notes=[*filter(None, [doubt]), *entry.get("notes", ())],
            settings=entry.get("settings"),
        )

    @routes.get("/photos/{number}/preview")
    def preview(number: int) -> Response:
        return Response(_load(line_at(number).entry, folder).preview(PREVIEW_SIDE), media_type="image/jpeg")

    @routes.post("/photos/{number}/see")
    async def see(number: int, request: Request, _: Json) -> dict[str, Any]:
        """Answers as an upload of this photo would."""
        entry = line_at(number).entry
        return await studio.see(request, lambda: _load(entry, folder))

    @routes.post("/photos/{number}")
    def change(number: int, content: Json) -> Response:
        asked = Change.of(content)

        def edit(lines: dict[int, Line]) -> Iterator[tuple[int, Entry]]:
            if number not in lines or lines[number].revision != asked.revision:
                raise Conflict(f"{results.path}: line {number} has changed since the page read it")
            yield number, rearranged(lines[number], asked.captions) | {"reviewed": asked.reviewed}

        written = results.change(edit)
        return answer(revision=written[number].revision if written else asked.revision)

    @routes.post("/search")
    def search(content: Json) -> Response:
        matches = Search.of(content).matches(results.lines)
        return answer(lines=list(matches), captions=sum(matches.values()))

    @routes.post("/replace")
    def replace(content: Json) -> Response:
        asked = Replacement.of(content)

        def edit(lines: dict[int, Line]) -> Iterator[tuple[int, Entry]]:
            return ((number, entry) for number in asked.matches(lines) if (entry := asked.applied(lines[number])))

        return answer(lines=list(results.change(edit)))

    @routes.post("/undo")
    def undo() -> Response:
        return answer(lines=results.undo())

    @routes.post("/redo")
    def redo() -> Response:
        return answer(lines=results.redo())

    return routes


def _listed(number: int, line: Line) -> dict[str, Any]:
    return {"line": number, "name": printable(line.image), "confidence": line.confidence, "reviewed": line.reviewed}


def _shown(caption: dict[str, Any], entry: Entry) -> dict[str, Any]:
    """Someone who edits the file by hand leaves out the graph, or leaves the alignment of the old words."""
    try:
        whole = _CAPTION.validate_python(caption).to_dict()
    except ValidationError:
        return typed(caption["text"], entry).to_dict()
    aligned = "".join(word["word"] for word in whole["alignment"])
    return whole if aligned.replace(" ", "") == whole["text"].replace(" ", "") else whole | {"alignment": []}


def _whereabouts(entry: Entry, folder: Path) -> tuple[str | None, str | None]:
    """The photo's file, and what a person should know about it."""
    paths = likely_paths(folder, entry["image"], entry.get("path"))
    if not (found := [path for path in paths if os.path.isfile(path)]):
        return None, f"the photo is not at {printable(os.path.normpath(paths[0]))}"
    for path in found:
        if not entry.get("sha256") or sha256_of(path) == entry["sha256"]:
            return path, None
    return found[0], "the photo's file has changed since it was captioned"


def _load(entry: Entry, folder: Path) -> Photo:
    path, doubt = _whereabouts(entry, folder)
    if path is None:
        raise InputError(str(doubt))
    return load_photo(path)
