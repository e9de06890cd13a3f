"""The model, and the photos that it has seen. A photo is encoded once; captions then refer to it by id."""

from __future__ import annotations

import secrets
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fastapi import HTTPException, Request

from diverse_asg.graph import Graph
from diverse_asg.photo import Photo
from diverse_asg.result import Result
from diverse_asg.web.worker import Worker

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.vision.scene import Scene

MAX_PHOTOS = 64
PREVIEW_SIDE = 1536


class CaptionService:
    def __init__(self, captioner: Callable[[], Captioner]) -> None:
        self._captioner, self._worker = captioner, Worker()
        self._photos: OrderedDict[str, tuple[Scene, bytes]] = OrderedDict()  # touched only by the event loop

    async def see(self, request: Request, read: Callable[[], Photo]) -> dict[str, Any]:
        def work() -> tuple[Scene, bytes, Graph]:
            photo = read()
            scene = self._captioner().see(photo)
            return scene, photo.preview(PREVIEW_SIDE), self._captioner().graph(scene)

        scene, preview, graph = await self._worker.run(request, work)
        self._photos[key := secrets.token_urlsafe(12)] = scene, preview
        while len(self._photos) > MAX_PHOTOS:
            self._photos.popitem(last=False)
        return {"id": key, "width": scene.width, "height": scene.height, "graph": graph.to_dict()}

    async def caption(self, request: Request, photo: str, **options: Any) -> Result:
        scene, _ = self._find(photo)
        return await self._worker.run(request, lambda: self._captioner().caption(scene, **options))

    def preview(self, photo: str) -> bytes:
        return self._find(photo)[1]

    def _find(self, photo: str) -> tuple[Scene, bytes]:
        if photo not in self._photos:
            raise HTTPException(404, f"no such photo; only the last {MAX_PHOTOS} are kept, so upload it again")
        self._photos.move_to_end(photo)
        return self._photos[photo]
