"""The chat API of one server, and what its faults mean."""

from __future__ import annotations

import base64
import io
import logging
import os
import re
from ssl import SSLCertVerificationError
from threading import Lock
from typing import Any

import urllib3
from PIL import Image, ImageDraw
from pydantic import AliasPath, BaseModel, Field, ValidationError
from urllib3 import BaseHTTPResponse, exceptions

from diverse_asg.decoders.server.answers import ONLY_THINKS, Reply
from diverse_asg.decoders.server.choice import KEY_VARIABLE, ServerChoice
from diverse_asg.decoders.server.transport import RETRY, error_message, open_pool
from diverse_asg.errors import InputError, ServerError

log = logging.getLogger(__name__)

MAX_TOKENS = 2048  # far more than a caption, since a model may think first
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")  # the first that the server takes is sent
MAX_FAILED_PHOTOS = 3  # with no answer between them, after which the fault is not the photos'
SHORTEST_SECRET = 8  # a shorter key is a dummy such as "ollama", and may be a word of any text
SHOWN_LENGTH, SHOWN_MODELS = 300, 10
# A model that gets no picture cannot tell the two apart, whatever it guesses.
TEST_COLOURS, TEST_QUESTION = ("green", "yellow"), "What color is the circle? Answer in English."
_PICTURES = re.compile(r"(?<![\w-])(?:image|vision|multimodal)", re.IGNORECASE)
_NO_MODEL = re.compile(r"\bmodel\b.*(?:not found|not exist)|(?:invalid|unknown|no such) model", re.IGNORECASE)
LONGEST_SIDE, SHORTEST_SIDE = 1024, 32  # pixels; some models refuse a picture that is thinner than a patch


class _Rejected(InputError):
    """The server objects to the request, perhaps only for its picture."""


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    reasoning_tokens: Any = Field(
        0, validation_alias=AliasPath("usage", "completion_tokens_details", "reasoning_tokens")
    )


class _Model(BaseModel):
    id: str
    aliases: list[str] | None = None


class _Models(BaseModel):
    data: list[_Model]


class ChatClient:
    """Safe in threads. A fault of one request raises `InputError`, and one that all would share `ServerError`."""

    def __init__(self, server: ServerChoice) -> None:
        self.server, self._key = server, os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[ -~]*", self._key):
            raise ServerError(f"{KEY_VARIABLE} holds a line break or another character that no key has")
        try:
            self._path = urllib3.util.parse_url(server.url).path or ""
            self._pool = open_pool(server, self._key)
        except exceptions.LocationValueError:
            raise self._stop("is no address") from None
        self._has_answered, self._failed_photos, self._lock = False, set[int](), Lock()
        self._refused = set[str]()  # parameters

    def check(self) -> None:
        """Of the address, the key, the model's name and its sight, before any of the user's pictures is sent."""
        try:
            self._check_name()
            for colour in TEST_COLOURS:
                self._check_sight(colour)
        except ServerError:
            raise
        except InputError as error:
            raise self._stop(str(error)) from None

    def _check_name(self) -> None:
        """llama.cpp answers to any name, so only the list of models can tell. A server need not have that list."""
        try:
            response = self._request("GET", "/models", RETRY.new(connect=0, status=3))
            names = [
                name for m in _Models.model_validate_json(response.data).data for name in (m.id, *(m.aliases or ()))
            ]
        except ValidationError:
            return
        if names and _stem(self.server.model) not in map(_stem, names):
            listed = ", ".join(list(dict.fromkeys(names))[:SHOWN_MODELS])
            raise self._stop(f"has no model {self.server.model!r}; pass --server-model with one of {listed}")

    def _check_sight(self, colour: str) -> None:
        """Some servers drop a picture in silence, and their model then asks for it or makes one up."""
        reply = self._complete(data_url(circle(colour)), TEST_QUESTION, {"temperature": 0}, RETRY.new(status=3))
        if reply.only_thinks:
            raise self._stop(f"{self._model} {ONLY_THINKS}")
        if [one for one in TEST_COLOURS if one in reply.answer.lower()] != [colour]:
            said = f"asked for the colour of a {colour} circle, it said {self._shown(reply.answer)!r}"
            raise self._stop(f"{self._model} cannot see pictures ({said}); choose a vision model")

    def ask(self, photo: int, picture: str, text: str, seed: int, temperature: float, top_p: float) -> Reply:
        """`photo` tells the requests of one photo from the others'."""
        try:
            reply = self._complete(picture, text, {"seed": seed, "top_p": top_p, "temperature": temperature}, RETRY)
        except ServerError:
            raise
        except _Rejected as error:
            # The next run meets a folder's flagged pictures in a row, and must get past them.
            if self._is_one_too_many(photo):
                self.check()
            raise InputError(f"the server {error}") from None
        except InputError as error:
            if self._is_one_too_many(photo):
                raise self._stop(f"{error} ({MAX_FAILED_PHOTOS} photos in a row)") from None
            raise InputError(f"the server {error}") from None
        if reply.only_thinks and self._is_one_too_many(photo):
            raise self._stop(f"for {MAX_FAILED_PHOTOS} photos in a row, {self._model} {ONLY_THINKS}")
        return reply

    def _is_one_too_many(self, failed_photo: int) -> bool:
        with self._lock:
            self._failed_photos.add(failed_photo)
            return len(self._failed_photos) >= MAX_FAILED_PHOTOS

    def _complete(self, picture: str, text: str, sampling: dict[str, float], retry: urllib3.Retry) -> Reply:
        """A parameter that the server refuses is left out, and for good if the request then succeeds."""
        # The picture comes first, so that a server's prompt cache encodes it once for all of a photo's requests.
        content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": text}]
        body = {"model": self.server.model, "messages": [{"role": "user", "content": content}]}
        with self._lock:
            refused = set(self._refused)
        while True:
            limit = dict.fromkeys([name for name in TOKEN_LIMITS if name not in refused][:1], MAX_TOKENS)
            parameters = {name: value for name, value in sampling.items() if name not in refused} | limit
            response = self._request("POST", "/chat/completions", retry, body | parameters)
            said = error_message(response).lower() if response.status in (400, 422) else ""
            # vLLM does not name the limit, but counts the tokens.
            if not (named := [name for name in parameters if ("tokens" if name in limit else name) in said]):
                break
            refused.add(named[0])
        reply = self._reply(response)
        with self._lock:
            for name in sorted((refused - self._refused) & set(sampling)):
                log.warning("note: the server refuses `%s`, so it is left out", name)
            self._has_answered, self._refused = True, self._refused | refused
            if not reply.only_thinks:
                self._failed_photos.clear()
        return reply

    def _request(self, method: str, path: str, retry: urllib3.Retry, body: object = None) -> BaseHTTPResponse:
        try:
            response = self._pool.request(method, self._path + path, json=body, retries=retry, redirect=False)
        except exceptions.HTTPError as error:
            raise self._network_fault(getattr(error, "reason", None) or error) from None
        if 300 <= response.status < 400:
            place = self._shown(response.headers.get("Location", "another address"))
            raise self._stop(f"redirects to {place}, and no redirect is followed; pass the final address as --server")
        # Once the key has worked, 403 is OpenRouter's word for a flagged picture.
        if response.status == 401 or (response.status == 403 and method == "POST" and not self._has_answered):
            fault = "refuses the key in" if self._key else "needs a key; set"
            raise self._stop(f"{fault} {KEY_VARIABLE} ({response.status}: {self._shown(error_message(response))})")
        return response

    def _network_fault(self, error: Exception) -> InputError:
        cause = error.__cause__ or error
        if isinstance(error, exceptions.ReadTimeoutError) and "handshake" not in str(cause):
            return InputError(f"gave no answer in {self.server.timeout:g} s; --server-timeout waits longer")
        if isinstance(error, exceptions.ProtocolError):
            return InputError("closed the connection without a whole answer")
        if isinstance(untrusted := error.args[0], SSLCertVerificationError):
            remedy = "if your own authority signed it, set SSL_CERT_FILE to that authority's certificate"
            return self._stop(f"its certificate is not trusted ({self._shown(untrusted.verify_message)}); {remedy}")
        reason = self._shown(getattr(cause, "strerror", None) or str(cause))
        return self._stop(f"cannot be reached ({reason}); check the address, and that the server runs")

    def _reply(self, response: BaseHTTPResponse) -> Reply:
        try:
            completion = _Completion.model_validate_json(response.data)
        except ValidationError:
            raise self._answer_fault(response) from None
        message, reason = completion.choices[0].message, completion.choices[0].finish_reason
        content = message.content or ""
        text = content if isinstance(content, str) else "".join(part.text for part in content)
        if len(self._key) >= SHORTEST_SECRET and self._key in text:
            return Reply("")
        return Reply(
            text,
            is_cut=reason in ("length", "error"),
            is_refused=bool(message.refusal) or reason == "content_filter",
            has_reasoning=bool(message.reasoning or message.reasoning_content or completion.reasoning_tokens),
        )

    def _answer_fault(self, response: BaseHTTPResponse) -> InputError:
        said, status = error_message(response), response.status
        quoted = f"{status}: {self._shown(said)}"
        if status == 402:
            return self._stop(f"wants payment ({quoted})")
        if status < 500 and _NO_MODEL.search(said):
            return self._stop(f"has no model {self.server.model!r} ({quoted}); check --server-model")
        # The first picture is our own, so an error about it is one about all.
        if not self._has_answered and status not in (200, 429) and _PICTURES.search(said):
            return self._stop(f"{self._model} takes no pictures ({quoted}); choose a vision model")
        if status in (404, 405) or (status == 200 and not self._has_answered):
            return self._stop(f"is no chat API ({quoted}); such an address usually ends in /v1")
        return (_Rejected if status in (400, 403, 413, 422) else InputError)(f"answered {quoted}")

    @property
    def _model(self) -> str:
        return f"the model {self.server.model!r}"

    def _stop(self, cause: str) -> ServerError:
        return ServerError(f"{self.server.url}: {cause}")

    def _shown(self, text: str) -> str:
        """A server's words, which may repeat the key."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:SHOWN_LENGTH]


def _stem(name: str) -> str:
    """Servers take a name with or without its owner and its tag, and themselves refuse a tag that they lack."""
    return name.lower().replace("\\", "/").rpartition("/")[2].partition(":")[0].removesuffix(".gguf")


def data_url(image: Image.Image) -> str:
    """A JPEG, which all servers read, of the pixels alone."""
    scale = min(1, LONGEST_SIDE / max(image.size))
    width, height = (max(SHORTEST_SIDE, round(side * scale)) for side in image.size)
    small, file = image.resize((width, height), Image.Resampling.LANCZOS), io.BytesIO()
    small.info = {}
    small.save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def circle(colour: str) -> Image.Image:
    """A picture whose content we know."""
    image = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(image).ellipse((32, 32, 224, 224), colour)
    return image
