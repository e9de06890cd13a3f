"""The chat API of one server, and what its faults mean.

urllib3's pool is tied to one host and reads no proxy, key or header from the environment, so nothing goes elsewhere.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

import urllib3
from pydantic import BaseModel, Field, ValidationError
from urllib3 import BaseHTTPResponse, exceptions

from diverse_asg.decoders.server.choice import KEY_VARIABLE, ServerChoice
from diverse_asg.errors import InputError, ServerError

MAX_TOKENS = 2048  # far more than a caption, since a model may think first
CONNECT_TIMEOUT, LONGEST_WAIT = 10, 600  # seconds
MAX_FAILED_PHOTOS = 3  # with no answer between them, after which the fault is not the photos'
SHORTEST_SECRET = 8  # a shorter key is a dummy such as "ollama", and may be a word of any text
SHOWN_LENGTH, SHOWN_MODELS = 300, 10
_NO_PICTURES = re.compile(
    r"(?:not support|support for) (?:image|vision|multimodal)|not a (?:multimodal|vision)|at most 0 image"
    r"|(?:image|image_url|vision|multimodal)s?(?: inputs?)? (?:is|are) (?:not|only) supported|required for image input",
    re.IGNORECASE,
)
_NO_MODEL = re.compile(r"\bmodel\b.*(?:not found|not exist)|(?:invalid|unknown|no such) model", re.IGNORECASE)


class Reply(NamedTuple):
    text: str
    is_cut: bool = False
    is_refused: bool = False


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class _Model(BaseModel):
    id: str
    aliases: list[str] | None = None


class _Models(BaseModel):
    data: list[_Model]


class _Retry(urllib3.Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """Some servers give a fraction of a second. Where it cannot be read, the usual pause holds."""
        with suppress(ValueError):
            return max(0.0, float(retry_after))
        with suppress(exceptions.InvalidHeader):
            return super().parse_retry_after(retry_after)
        return 0.0

    def increment(self, *arguments: Any, **named: Any) -> _Retry:
        """Gives up where waiting is of no use: llama.cpp answers 500 if its model takes no pictures."""
        response = named.get("response")
        if response and (_NO_PICTURES.search(_said(response)) or (self.get_retry_after(response) or 0) > LONGEST_WAIT):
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


class ChatClient:
    """Safe in threads. A fault of one request raises `InputError`, and one that all would share `ServerError`."""

    def __init__(self, server: ServerChoice) -> None:
        self.server, self._key = server, os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[ -~]*", self._key):
            raise ServerError(f"{KEY_VARIABLE} holds a line break or another character that no key has")
        try:
            self._path = urllib3.util.parse_url(server.url).path or ""
            self._pool = urllib3.connection_from_url(
                server.url,
                maxsize=server.requests,
                timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, server.timeout), read=server.timeout),
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            )
        except exceptions.LocationValueError:
            raise self._stop("is no address") from None
        self.has_answered, self._failed_photos, self._lock = False, set[int](), Lock()

    def check(self) -> None:
        """Of the address, the key and the model's name, before any picture is sent.

        llama.cpp answers to any name, so only the list of models can tell. A server need not have that list.
        """
        try:
            response = self._request("GET", "/models", RETRY.new(connect=0, status=3))
            names = [
                name for m in _Models.model_validate_json(response.data).data for name in (m.id, *(m.aliases or ()))
            ]
        except ValidationError:
            return
        except InputError as error:
            raise (error if isinstance(error, ServerError) else self._stop(str(error))) from None
        if names and _stem(self.server.model) not in map(_stem, names):
            listed = ", ".join(list(dict.fromkeys(names))[:SHOWN_MODELS])
            raise self._stop(f"has no model {self.server.model!r}; pass --server-model with one of {listed}")

    def ask(self, photo: int, picture: str, text: str, seed: int, temperature: float, top_p: float) -> Reply:
        """`photo` tells the requests of one photo from the others'."""
        # The picture comes first, so that a server's prompt cache encodes it once for all of a photo's requests.
        content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": text}]
        body = {"model": self.server.model, "messages": [{"role": "user", "content": content}]}
        sampling = {"max_tokens": MAX_TOKENS, "temperature": temperature, "top_p": top_p, "seed": seed}
        try:
            reply = self._reply(self._request("POST", "/chat/completions", RETRY, body | sampling))
        except ServerError:
            raise
        except InputError as error:
            with self._lock:
                self._failed_photos.add(photo)
                if len(self._failed_photos) >= MAX_FAILED_PHOTOS:
                    raise self._stop(f"{error} ({MAX_FAILED_PHOTOS} photos in a row)") from None
            raise InputError(f"the server {error}") from None
        with self._lock:
            self.has_answered, self._failed_photos = True, set()
        return reply

    def _request(self, method: str, path: str, retry: _Retry, body: object = None) -> BaseHTTPResponse:
        try:
            response = self._pool.request(method, self._path + path, json=body, retries=retry, redirect=False)
        except exceptions.HTTPError as error:
            raise self._network_fault(getattr(error, "reason", None) or error) from None
        if 300 <= response.status < 400:
            place = self._shown(response.headers.get("Location", "another address"))
            raise self._stop(f"redirects to {place}, and no redirect is followed; pass the final address as --server")
        if response.status == 401 or (response.status == 403 and method == "POST"):
            fault = "refuses the key in" if self._key else "needs a key; set"
            raise self._stop(f"{fault} {KEY_VARIABLE} ({response.status}: {self._shown(_said(response))})")
        return response

    def _network_fault(self, error: Exception) -> InputError:
        cause = error.__cause__ or error
        if isinstance(error, exceptions.ReadTimeoutError) and "handshake" not in str(cause):
            return InputError(f"gave no answer in {self.server.timeout:g} s; --server-timeout waits longer")
        if isinstance(error, exceptions.ProtocolError):
            return InputError("closed the connection without a whole answer")
        reason = self._shown(getattr(cause, "strerror", None) or str(cause))
        return self._stop(f"cannot be reached ({reason}); check the address, and that the server runs")

    def _reply(self, response: BaseHTTPResponse) -> Reply:
        try:
            choice = _Completion.model_validate_json(response.data).choices[0]
        except ValidationError:
            raise self._answer_fault(response) from None
        content, reason = choice.message.content or "", choice.finish_reason
        text = content if isinstance(content, str) else "".join(part.text for part in content)
        if len(self._key) >= SHORTEST_SECRET and self._key in text:
            return Reply("")
        return Reply(text, reason == "length", bool(choice.message.refusal) or reason == "content_filter")

    def _answer_fault(self, response: BaseHTTPResponse) -> InputError:
        said, status, model = _said(response), response.status, self.server.model
        quoted = f"{status}: {self._shown(said)}"
        if _NO_PICTURES.search(said):
            return self._stop(f"the model {model!r} takes no pictures ({quoted}); choose a vision model")
        if status < 500 and _NO_MODEL.search(said):
            return self._stop(f"has no model {model!r} ({quoted}); check --server-model")
        if status in (404, 405) or (status == 200 and not self.has_answered):
            return self._stop(f"is no chat API ({quoted}); such an address usually ends in /v1")
        return InputError(f"answered {quoted}")

    def _stop(self, cause: str) -> ServerError:
        return ServerError(f"{self.server.url}: {cause}")

    def _shown(self, text: str) -> str:
        """A server's words, which may repeat the key."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:SHOWN_LENGTH]


def _said(response: BaseHTTPResponse) -> str:
    """The message of an error, wherever this server puts it."""
    try:
        found = response.json()
    except (ValueError, RecursionError):
        return response.data.decode(errors="replace") or response.reason or ""
    for key in ("error", "detail", "message"):
        found = found.get(key, found) if isinstance(found, dict) else found
    return str(found)


def _stem(name: str) -> str:
    """Servers take a name with or without its owner and its tag, and themselves refuse a tag that they lack."""
    return name.lower().replace("\\", "/").rpartition("/")[2].partition(":")[0].removesuffix(".gguf")
