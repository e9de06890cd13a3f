"""HTTP to one server: connections with a deadline, retries, and the places where servers put an error.

urllib3's pool is tied to one host and reads no proxy, key or header from the environment, so nothing goes elsewhere.
"""

from __future__ import annotations

import socket
from contextlib import suppress
from threading import Event, Timer
from typing import Any

import urllib3
from urllib3 import BaseHTTPResponse, exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

from diverse_asg.decoders.server.choice import ServerChoice

CONNECT_TIMEOUT, LONGEST_WAIT = 10, 600  # seconds


class _Retry(urllib3.Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """Some servers give a fraction of a second. Where it cannot be read, the usual pause holds."""
        with suppress(ValueError):
            return max(0.0, float(retry_after))
        with suppress(exceptions.InvalidHeader):
            return super().parse_retry_after(retry_after)
        return 0.0

    def increment(self, *arguments: Any, **named: Any) -> _Retry:
        if (response := named.get("response")) and (self.get_retry_after(response) or 0) > LONGEST_WAIT:
            raise exceptions.MaxRetryError(named["_pool"], "")  # upon which the response is returned
        return super().increment(*arguments, **named)


RETRY = _Retry(
    total=None,
    connect=3,
    read=1,
    status=5,
    other=0,
    allowed_methods=None,
    status_forcelist=[408, 429, *range(500, 600)],
    backoff_factor=0.5,
    raise_on_status=False,
)


class _Connection(HTTPConnection):
    def getresponse(self) -> urllib3.HTTPResponse:  # type: ignore[override]
        """A socket's time-out starts anew with each byte, so a timer ends the whole answer."""
        connection, expired = self.sock, Event()

        def expire() -> None:
            expired.set()
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

        timer = Timer(self.timeout, expire)  # type: ignore[arg-type]
        timer.daemon = True
        timer.start()
        try:
            response = super().getresponse()
        finally:
            timer.cancel()
            if expired.is_set():
                raise TimeoutError
        response.status = _true_status(response)
        return response


class _SecureConnection(_Connection, HTTPSConnection):
    pass


def open_pool(server: ServerChoice, key: str) -> urllib3.HTTPConnectionPool:
    pool = urllib3.connection_from_url(
        server.url,
        maxsize=server.requests,
        timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, server.timeout), read=server.timeout),
        headers={"Authorization": f"Bearer {key}"} if key else {},
    )
    pool.ConnectionCls = _SecureConnection if pool.scheme == "https" else _Connection
    return pool


def error_message(response: BaseHTTPResponse) -> str:
    found = _json(response) or response.data.decode(errors="replace") or response.reason or ""
    for key in ("error", "detail"):
        found = found.get(key, found) if isinstance(found, dict) else found
    match found:
        case {"message": message, "metadata": {"raw": cause}}:  # OpenRouter passes on its provider's
            return f"{message}: {cause}"
        case {"message": message}:
            return str(message)
    return str(found)


def _true_status(response: BaseHTTPResponse) -> int:
    """OpenRouter sends 200 before its model has answered, and any error after that in the body."""
    match response.status, _json(response):
        case 200, {"error": dict(error)} as body if not body.get("choices"):
            return error["code"] if error.get("code") in range(400, 600) else 502
    return response.status


def _json(response: BaseHTTPResponse) -> Any:
    """Gemini puts an error into a list."""
    try:
        found = response.json()
    except (ValueError, RecursionError):
        return None
    return found[0] if isinstance(found, list) and found else found
