"""Computes one request at a time, and none whose client has gone."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")


class Worker:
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
