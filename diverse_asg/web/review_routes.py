"""The routes of a review. A photo goes by its id, so no request names a path."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from pydantic import Field, TypeAdapter, ValidationError

from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_GRAPHS
from diverse_asg.io.console import printable
from diverse_asg.io.places import likely_paths, sha256_of
from diverse_asg.output.entries import Entry
from diverse_asg.photo import Photo, load_photo
from diverse_asg.result import Caption
from diverse_asg.web.bodies import Body, json_body
from diverse_asg.web.edits import Replacement, Search, Slot, rearranged, reverted, typed
from diverse_asg.web.history import Direction, Tab
from diverse_asg.web.review import Conflict, Line, Review
from diverse_asg.web.service import PREVIEW_SIDE, CaptionService


def _tab(x_tab: Annotated[str, Header(max_length=64)] = "", x_open_tabs: Annotated[str, Header()] = "") -> Tab:
    return Tab(x_tab, frozenset(x_open_tabs.split()))


Json = Annotated[Any, Depends(json_body)]
FromTab = Annotated[Tab, Depends(_tab)]
_CAPTION = TypeAdapter(Caption)


class Change(Body):
    revision: str  # of the captions that the change was made to
    captions: list[Slot] = Field(max_length=MAX_GRAPHS)
    reviewed: bool = True


def review_routes(review: Review, service: CaptionService) -> APIRouter:
    routes, folder = APIRouter(prefix="/api/review"), review.store.real.parent

    def line_of(key: str) -> Line:
        if key not in review.lines:
            raise HTTPException(404, f"this photo is no longer in {printable(str(review.path))}")
        return review.lines[key]

    def answer(tab: Tab, **content: Any) -> Response:
        """In ASCII, since a file's name may hold bytes that are no UTF-8."""
        history = {f"can_{way}": bool(review.history.steps(way, tab)) for way in get_args(Direction)}
        return Response(json.dumps(content | history), media_type="application/json")

    def refresh_to_write() -> None:
        try:
            review.refresh()
        except InputError as error:
            raise Conflict(str(error)) from None

    def travel(direction: Direction, tab: Tab) -> Response:
        refresh_to_write()
        ids, conflicts = review.travel(direction, tab, reverted)
        return answer(tab, ids=ids, conflicts=list(map(printable, conflicts)))

    @routes.get("")
    def photos(tab: FromTab) -> Response:
        """Reads the file again, and lists its photos, the least certain first."""
        review.read()
        ranked = sorted(review.lines.items(), key=lambda item: (item[1].confidence is None, item[1].confidence))
        return answer(tab, id=review.id, file=printable(review.path.name), photos=[_listed(*item) for item in ranked])

    @routes.get("/photos/{key}")
    def photo(key: str, tab: FromTab) -> Response:
        review.refresh()
        line = line_of(key)
        entry, doubt = _sized(line.entry, folder), _whereabouts(line.entry, folder)[1]
        return answer(
            tab,
            **_listed(key, line),
            revision=line.revision,
            width=entry.get("width", 0),
            height=entry.get("height", 0),
            captions=[_shown(caption, entry) for caption in entry["captions"]],
            notes=[*filter(None, [doubt]), *entry.get("notes", ())],
            settings=entry.get("settings"),
        )

    @routes.get("/photos/{key}/preview")
    def preview(key: str) -> Response:
        return Response(_load(line_of(key).entry, folder).preview(PREVIEW_SIDE), media_type="image/jpeg")

    @routes.post("/photos/{key}/see")
    async def see(key: str, request: Request, _: Json) -> dict[str, Any]:
        """Answers as an upload of this photo would."""
        entry = line_of(key).entry
        return await service.see(request, lambda: _load(entry, folder))

    @routes.post("/photos/{key}")
    def change(key: str, content: Json, tab: FromTab) -> Response:
        asked = Change.of(content)

        def edit(lines: dict[str, Line]) -> Iterator[tuple[str, Entry]]:
            if key not in lines:
                raise Conflict(f"this photo is no longer in {review.path}")
            if lines[key].revision != asked.revision:
                raise Conflict(f"the captions of {lines[key].image} have been changed elsewhere")
            entry = _sized(lines[key].entry, folder)
            yield key, rearranged(entry, lines[key].confidence, asked.captions) | {"reviewed": asked.reviewed}

        refresh_to_write()
        written = review.change(edit, tab)
        return answer(tab, revision=written[key].revision if written else asked.revision)

    @routes.post("/search")
    def search(content: Json, tab: FromTab) -> Response:
        review.refresh()
        matches = Search.of(content).matches(review.lines)
        return answer(tab, ids=list(matches), captions=sum(matches.values()))

    @routes.post("/replace")
    def replace(content: Json, tab: FromTab) -> Response:
        asked = Replacement.of(content)

        def edit(lines: dict[str, Line]) -> Iterator[tuple[str, Entry]]:
            return ((key, entry) for key in asked.matches(lines) if (entry := asked.applied(lines[key])))

        refresh_to_write()
        return answer(tab, ids=list(review.change(edit, tab)))

    @routes.post("/undo")
    def undo(tab: FromTab) -> Response:
        return travel("undo", tab)

    @routes.post("/redo")
    def redo(tab: FromTab) -> Response:
        return travel("redo", tab)

    return routes


def _listed(key: str, line: Line) -> dict[str, Any]:
    return {"id": key, "name": printable(line.image), "confidence": line.confidence, "reviewed": line.reviewed}


def _sized(entry: Entry, folder: Path) -> Entry:
    """A line that was written by hand may lack the photo's size. It stays so if the photo cannot be read."""
    if not (entry.get("width") and entry.get("height")):
        with suppress(InputError):
            return entry | {"width": (photo := _load(entry, folder)).width, "height": photo.height}
    return entry


def _shown(caption: dict[str, Any], entry: Entry) -> dict[str, Any]:
    """A caption that was written by hand lacks a graph."""
    try:
        return _CAPTION.validate_python(caption).to_dict()
    except ValidationError:
        return typed(caption["text"], entry).to_dict()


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
