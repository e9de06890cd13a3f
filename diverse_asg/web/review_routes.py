"""The routes of a review. A photo goes by its id, so no request names a path."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from pydantic import Field, TypeAdapter, ValidationError

from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_GRAPHS
from diverse_asg.io.console import printable
from diverse_asg.output.entries import Entry
from diverse_asg.output.recognition import Location
from diverse_asg.photo import Photo, load_photo
from diverse_asg.result import Caption
from diverse_asg.web.edits import CaptionEdit, Replacement, TextSearch, rearranged, reverted, typed
from diverse_asg.web.history import Direction, Tab
from diverse_asg.web.review import Conflict, Line, Review
from diverse_asg.web.service import PREVIEW_SIDE, Body, CaptionService, json_body


def _tab(x_tab: Annotated[str, Header(max_length=64)] = "", x_open_tabs: Annotated[str, Header()] = "") -> Tab:
    return Tab(x_tab, frozenset(x_open_tabs.split()))


Json = Annotated[Any, Depends(json_body)]
FromTab = Annotated[Tab, Depends(_tab)]
_CAPTION = TypeAdapter(Caption)


class Change(Body):
    revision: str  # of the captions that the change was made to
    captions: list[CaptionEdit] = Field(max_length=MAX_GRAPHS)
    reviewed: bool = True


def review_routes(review: Review, service: CaptionService) -> APIRouter:
    routes = APIRouter(prefix="/api/review")

    def line_of(key: str) -> Line:
        if key not in review.lines:
            raise HTTPException(404, f"this photo is no longer in {printable(str(review.path))}")
        return review.lines[key]

    def sized(line: Line) -> Entry:
        """A line that was written by hand may lack the photo's size. It stays so if the photo cannot be read."""
        if not (line.record.width and line.record.height):
            with suppress(InputError):
                return line.entry | {"width": (photo := _load(review.locate(line))).width, "height": photo.height}
        return line.entry

    def answer(tab: Tab, **content: Any) -> Response:
        """In ASCII, since a file's name may hold bytes that are no UTF-8."""
        history = {f"can_{way}": bool(review.history.steps(way, tab)) for way in get_args(Direction)}
        return Response(json.dumps(content | history), media_type="application/json")

    def refresh_to_write() -> None:
        try:
            review.refresh()
        except InputError as error:
            raise Conflict(str(error)) from None

    def reverse(direction: Direction, tab: Tab) -> Response:
        refresh_to_write()
        ids, conflicts = review.reverse(direction, tab, reverted)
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
        entry, doubt = sized(line), _doubt(review.locate(line))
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
        return Response(_load(review.locate(line_of(key))).preview(PREVIEW_SIDE), media_type="image/jpeg")

    @routes.post("/photos/{key}/see")
    async def see(key: str, request: Request, _: Json) -> dict[str, Any]:
        """Answers as an upload of this photo would."""
        line = line_of(key)
        return await service.see(request, lambda: _load(review.locate(line)))

    @routes.post("/photos/{key}")
    def change(key: str, content: Json, tab: FromTab) -> Response:
        asked = Change.of(content)

        def edit(lines: dict[str, Line]) -> Iterator[tuple[str, Entry]]:
            if key not in lines:
                raise Conflict(f"this photo is no longer in {review.path}")
            if lines[key].revision != asked.revision:
                raise Conflict(f"the captions of {lines[key].image} have been changed elsewhere")
            entry = sized(lines[key])
            yield key, rearranged(entry, lines[key].confidence, asked.captions) | {"reviewed": asked.reviewed}

        refresh_to_write()
        written = review.change(edit, tab)
        return answer(tab, revision=written[key].revision if written else asked.revision)

    @routes.post("/search")
    def search(content: Json, tab: FromTab) -> Response:
        review.refresh()
        matches = TextSearch.of(content).matches(review.lines)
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
        return reverse("undo", tab)

    @routes.post("/redo")
    def redo(tab: FromTab) -> Response:
        return reverse("redo", tab)

    return routes


def _listed(key: str, line: Line) -> dict[str, Any]:
    return {"id": key, "name": printable(line.image), "confidence": line.confidence, "reviewed": line.reviewed}


def _shown(caption: dict[str, Any], entry: Entry) -> dict[str, Any]:
    """A caption that was written by hand lacks a graph."""
    try:
        return _CAPTION.validate_python(caption).to_dict()
    except ValidationError:
        return typed(caption["text"], entry).to_dict()


def _doubt(at: Location) -> str | None:
    return {
        "moved": f"the photo is now {printable(at.image)}",
        "changed": "the photo's file has changed since it was captioned",
        "replaced": "the photo is gone, and the photo of another entry now has its name",
        "missing": f"the photo is not at {printable(at.place)}",
    }.get(at.state)


def _load(at: Location) -> Photo:
    if at.state in ("replaced", "missing"):
        raise InputError(str(_doubt(at)))
    return load_photo(at.place)
