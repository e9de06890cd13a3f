"""Reading a request's body, within a limit."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, Self

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import parse_json

MAX_JSON_BYTES = 100_000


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
