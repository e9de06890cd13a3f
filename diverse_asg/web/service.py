"""What the routes share: a request's body within a limit, the thread that runs the model, and its encoded photos."""

from __future__ import annotations

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Self, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import ClientDisconnect

from diverse_asg.errors import InputError, explain
from diverse_asg.graph import Graph
from diverse_asg.io.files import parse_json
from diverse_asg.photo import Photo
from diverse_asg.result import Result

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.vision.scene import Scene

MAX_JSON_BYTES = 100_000
T = TypeVar("T")
MAX_PHOTOS = 64
MAX_DECODER_STATES = 3  # each takes about 60 MB, and is computed again when its photo is next used
PREVIEW_SIDE = 1536


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def of(cls, content: Any) -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(explain(error)) from None


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = HTTPException(413, f"the request is larger than the limit of {limit / 1e6:g} MB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        yield chunk


async def json_body(request: Request) -> Any:
    body = b"".join([chunk async for chunk in chunks(request, MAX_JSON_BYTES)])
    return parse_json(body or b"{}", "the request")


class Worker:
    """Computes one request at a time, and none whose client has gone."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)  # the models already use every core

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """The request's body must have been read. Raises `ClientDisconnect` if its client leaves before the answer."""
        job = self._thread.submit(work)
        answer, gone = asyncio.wrap_future(job), asyncio.create_task(_until_gone(request))
        try:
            either: list[asyncio.Future[Any]] = [answer, gone]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
        finally:
            gone.cancel()
            job.cancel()
        # Work that has begun cannot be stopped, and may still be reading the request's file.
        await asyncio.gather(answer, return_exceptions=True)
        raise ClientDisconnect


async def _until_gone(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class CaptionService:
    """The backbones see a photo once; captions then refer to it by id."""

    def __init__(self, captioner: Callable[[], Captioner]) -> None:
        self._captioner, self._worker = captioner, Worker()
        self._photos: OrderedDict[str, tuple[Scene, bytes]] = OrderedDict()  # touched only by the event loop
        self._with_state: list[Scene] = []  # the latest last; touched only by the worker

    async def see(self, request: Request, read: Callable[[], Photo]) -> dict[str, Any]:
        def work() -> tuple[Scene, bytes, Graph]:
            photo = read()
            scene = self._use(self._captioner().see(photo))
            return scene, photo.preview(PREVIEW_SIDE), self._captioner().graph(scene)

        scene, preview, graph = await self._worker.run(request, work)
        self._photos[key := secrets.token_urlsafe(12)] = scene, preview
        while len(self._photos) > MAX_PHOTOS:
            self._photos.popitem(last=False)
        return {"id": key, "width": scene.width, "height": scene.height, "graph": graph.to_dict()}

    async def caption(self, request: Request, photo: str, **options: Any) -> Result:
        scene, _ = self._find(photo)
        return await self._worker.run(request, lambda: self._captioner().caption(self._use(scene), **options))

    def preview(self, photo: str) -> bytes:
        return self._find(photo)[1]

    def _use(self, scene: Scene) -> Scene:
        self._with_state = [*(other for other in self._with_state if other is not scene), scene]
        if len(self._with_state) > MAX_DECODER_STATES:
            self._with_state.pop(0).decoder_states.clear()
        return scene

    def _find(self, photo: str) -> tuple[Scene, bytes]:
        if photo not in self._photos:
            raise HTTPException(404, f"no such photo; only the last {MAX_PHOTOS} are kept, so upload it again")
        self._photos.move_to_end(photo)
        return self._photos[photo]
