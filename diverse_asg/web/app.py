"""The two apps, for photos that a person drops on the page and for a file of results, on the loopback address."""

from __future__ import annotations

import socket
import sys
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from starlette.requests import ClientDisconnect

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, printable
from diverse_asg.web.caption_routes import caption_routes
from diverse_asg.web.review import Conflict, Review
from diverse_asg.web.review_routes import review_routes
from diverse_asg.web.service import CaptionService

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner

HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",  # a review's photos have addresses that any site could guess
    "Cache-Control": "no-cache",  # the same address may serve other results tomorrow
}
STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(captioner: Captioner) -> FastAPI:
    return _app(CaptionService(lambda: captioner), reviews=False)


def create_review_app(results: Path, load: Callable[[], Captioner]) -> FastAPI:
    """`load` is called when the first caption is asked for, which a review may never do."""
    service = CaptionService(cache(load))
    app = _app(service, reviews=True)
    app.include_router(review_routes(Review(results), service))
    return app


def _app(service: CaptionService, reviews: bool) -> FastAPI:
    app = FastAPI(title="diverse-asg", docs_url=None, redoc_url=None)  # those pages would load from a CDN
    app.middleware("http")(_only_from_here)
    app.exception_handler(InputError)(lambda _, error: _refusal(422, str(error)))
    app.exception_handler(Conflict)(lambda _, error: _refusal(409, str(error)))
    app.exception_handler(MemoryError)(lambda *_: _refusal(503, "the server ran out of memory"))
    app.exception_handler(ClientDisconnect)(lambda *_: Response(status_code=499))  # nobody is there to read it
    app.include_router(caption_routes(service))

    @app.get("/api/mode")
    async def mode() -> dict[str, bool]:
        """Whether this server has a file of results to review."""
        return {"review": reviews}

    @app.get("/", include_in_schema=False)
    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str = "index.html") -> Response:
        if name not in STATIC:
            raise HTTPException(404)
        return FileResponse(STATIC[name], media_type=MEDIA_TYPES[STATIC[name].suffix])

    return app


def _refusal(status: int, cause: str) -> Response:
    return JSONResponse({"detail": printable(cause)}, status)


async def _only_from_here(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """The Host check stops DNS rebinding; the Origin check stops other sites from posting to us."""
    host = request.headers.get("host", "")
    name, _, port = host.lower().partition(":")
    if name not in HOSTS or (port and not port.isdigit()):
        return _refusal(400, f"the Host header must be one of {', '.join(HOSTS)}")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return _refusal(403, "requests from other sites are refused")
    response = await call_next(request)
    response.headers.update(HEADERS)
    return response


def run(load: Callable[[], Captioner], port: int, open_browser: bool, results: Path | None = None) -> None:
    """With `results`, the page reviews that file, and the model loads only when a caption is asked for."""
    # Naming the protocol makes asyncio set TCP_NODELAY; without it every reply on a kept connection waits 40 ms.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
        try:
            listener.bind(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"port {port}: {error.strerror}; choose another with --port") from None
        app = create_review_app(results, load) if results else create_app(load())
        listener.listen()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        note(f"serving on {address} (Ctrl-C stops)")
        if open_browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
