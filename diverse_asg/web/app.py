"""The routes. A photo is uploaded and encoded once; captions then refer to it by id."""

from __future__ import annotations

import secrets
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import ClientDisconnect

from diverse_asg.errors import InputError, explain
from diverse_asg.graph import Graph
from diverse_asg.io.console import printable
from diverse_asg.io.files import parse_json
from diverse_asg.options import DEFAULT_DIVERSITY, DEFAULT_SAMPLER
from diverse_asg.photo import load_photo
from diverse_asg.web.worker import Worker

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.vision.scene import Scene

MAX_PHOTO_BYTES = 50_000_000
MAX_JSON_BYTES = 100_000
MAX_PHOTOS = 64
PREVIEW_SIDE = 1536
HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}
STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class CaptionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    n: int = 10
    seed: int = 0
    sampler: str = DEFAULT_SAMPLER
    diversity: float = DEFAULT_DIVERSITY
    detail: str = "medium"
    focus: tuple[float, float, float, float] | None = None


def create_app(captioner: Captioner) -> FastAPI:
    app = FastAPI(title="diverse-asg", docs_url=None, redoc_url=None)  # those pages would load from a CDN
    photos: OrderedDict[str, tuple[Scene, bytes]] = OrderedDict()  # touched only by the event loop
    worker = Worker()
    app.middleware("http")(_only_from_here)
    app.exception_handler(InputError)(lambda _, error: JSONResponse({"detail": printable(str(error))}, 422))
    app.exception_handler(MemoryError)(lambda *_: JSONResponse({"detail": "the server ran out of memory"}, 503))
    app.exception_handler(ClientDisconnect)(lambda *_: Response(status_code=499))  # nobody is there to read it

    def find(photo: str) -> tuple[Scene, bytes]:
        if photo not in photos:
            raise HTTPException(404, f"no such photo; only the last {MAX_PHOTOS} are kept, so upload it again")
        photos.move_to_end(photo)
        return photos[photo]

    def see(file: BinaryIO) -> tuple[Scene, bytes, Graph]:
        photo = load_photo(file, "upload")
        scene = captioner.see(photo)
        return scene, photo.preview(PREVIEW_SIDE), captioner.graph(scene)

    @app.post("/api/photos")
    async def upload(request: Request) -> dict[str, Any]:
        """The body is the picture's file. Answers with its id, its upright size and its full graph."""
        with tempfile.SpooledTemporaryFile(2_000_000) as file:
            async for chunk in _body(request, MAX_PHOTO_BYTES):
                file.write(chunk)
            file.seek(0)
            scene, preview, graph = await worker.run(request, lambda: see(cast(BinaryIO, file)))
        photos[key := secrets.token_urlsafe(12)] = scene, preview
        while len(photos) > MAX_PHOTOS:
            photos.popitem(last=False)
        return {"id": key, "width": scene.width, "height": scene.height, "graph": graph.to_dict()}

    @app.get("/api/photos/{photo}/preview")
    async def preview(photo: str) -> Response:
        """The upright picture, as a JPEG."""
        return Response(find(photo)[1], media_type="image/jpeg")

    @app.post("/api/photos/{photo}/captions")
    async def captions(photo: str, request: Request) -> dict[str, Any]:
        """The body may give n, seed, sampler, diversity, detail and focus. Answers with a result."""
        scene, _ = find(photo)
        try:
            options = CaptionRequest.model_validate(await _json(request)).model_dump()
        except ValidationError as error:
            raise InputError(explain(error)) from None
        return (await worker.run(request, lambda: captioner.caption(scene, **options))).to_dict()

    @app.post("/api/photos/{photo}/say")
    async def say(photo: str, request: Request) -> dict[str, Any]:
        """The body is a graph. Answers with its caption."""
        (scene, _), graph = find(photo), Graph.from_dict(await _json(request))
        return (await worker.run(request, lambda: captioner.caption(scene, graph=graph))).captions[0].to_dict()

    @app.get("/", include_in_schema=False)
    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str = "index.html") -> Response:
        if name not in STATIC:
            raise HTTPException(404)
        return FileResponse(STATIC[name], media_type=MEDIA_TYPES[STATIC[name].suffix])

    return app


async def _only_from_here(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """The Host check stops DNS rebinding; the Origin check stops other sites from posting to us."""
    host = request.headers.get("host", "")
    name, _, port = host.lower().partition(":")
    if name not in HOSTS or (port and not port.isdigit()):
        return JSONResponse({"detail": f"the Host header must be one of {', '.join(HOSTS)}"}, 400)
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return JSONResponse({"detail": "requests from other sites are refused"}, 403)
    response = await call_next(request)
    response.headers.update(HEADERS)
    return response


async def _body(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = HTTPException(413, f"the request is larger than the limit of {limit / 1e6:g} MB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        yield chunk


async def _json(request: Request) -> Any:
    body = b"".join([chunk async for chunk in _body(request, MAX_JSON_BYTES)])
    return parse_json(body or b"{}", "the request")
