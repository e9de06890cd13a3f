"""The routes that take a photo and caption it."""

from __future__ import annotations

import tempfile
from typing import Any, BinaryIO, cast

from fastapi import APIRouter, Request, Response

from diverse_asg.errors import InputError
from diverse_asg.graph import Graph, Wording, wording_of
from diverse_asg.options import DEFAULT_SAMPLER, Options
from diverse_asg.photo import load_photo
from diverse_asg.web.service import Body, CaptionService, chunks, json_body

MAX_PHOTO_BYTES = 50_000_000


class SayBody(Wording, Body):
    """Beside the graph."""


class CaptionBody(Wording, Body):
    n: int = Options.n
    seed: int = Options.seed
    sampler: str = DEFAULT_SAMPLER
    diversity: float = Options.diversity
    detail: str = Options.detail
    focus: tuple[float, float, float, float] | None = None


def _checked(request: Wording) -> dict[str, Any]:
    """Here, so that a mistake does not wait for the model."""
    given = request.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    Options(**given)
    return given


def caption_routes(service: CaptionService) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.post("/photos")
    async def upload(request: Request) -> dict[str, Any]:
        """The body is the picture's file. Answers with its id, its upright size and its full graph."""
        with tempfile.SpooledTemporaryFile(2_000_000) as file:
            async for chunk in chunks(request, MAX_PHOTO_BYTES):
                file.write(chunk)
            file.seek(0)
            return await service.see(request, lambda: load_photo(cast(BinaryIO, file), "upload"))

    @routes.get("/photos/{photo}/preview")
    async def preview(photo: str) -> Response:
        """The upright picture, as a JPEG."""
        return Response(service.preview(photo), media_type="image/jpeg")

    @routes.post("/photos/{photo}/captions")
    async def captions(photo: str, request: Request) -> dict[str, Any]:
        """The body may give options. Answers with a result."""
        options = _checked(CaptionBody.of(await json_body(request)))
        return (await service.caption(request, photo, **options)).to_dict()

    @routes.post("/photos/{photo}/say")
    async def say(photo: str, request: Request) -> dict[str, Any]:
        """The body is a graph, or holds one as `graph` beside options. Answers with its caption and notes."""
        content = await json_body(request)
        if not (isinstance(content, dict) and "graph" in content):
            content = {"graph": content}
        graph = Graph.from_dict(content.pop("graph"))
        options = _checked(SayBody.of(wording_of([graph]) | content))
        result = await service.caption(request, photo, graph=graph, **options)
        return result.captions[0].to_dict() | {"notes": list(result.notes)}

    @routes.post("/graphs")
    async def check_graph(request: Request) -> dict[str, Any]:
        """The body is a file of one graph. Answers with that graph, checked and with its defaults filled in."""
        content = await json_body(request)
        graphs = content if isinstance(content, list) else [content]
        if len(graphs) != 1:
            raise InputError(f"the file holds {len(graphs)} graphs, and the page opens one at a time")
        graph = Graph.from_dict(graphs[0])
        return graph.with_subject(Options(subject=wording_of([graph]).get("subject")).subject).to_dict()

    return routes
