"""A stand-in for a server that speaks the OpenAI chat API, on a free port of the loopback address."""

import base64
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from threading import Lock, Thread

from PIL import Image

from diverse_asg.decoders.server.client import TEST_QUESTION

MODEL = "stand-in"
THINGS = "square circle".split()
LOOKS = "red green blue yellow small large bright plain smooth flat shiny dull".split()
LINKS = ("beside", "near", "next to", "in front of", "behind", "above")


@dataclass
class Response:
    status: int
    body: object = ""  # an iterator gives pieces of bytes, each sent as it comes
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    number: int
    headers: dict
    body: dict

    @property
    def text(self):
        return self.body["messages"][0]["content"][1]["text"]

    @property
    def picture(self):
        return base64.b64decode(self.body["messages"][0]["content"][0]["image_url"]["url"].partition(",")[2])


def completion(content, finish_reason="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    return Response(200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]})


def any_caption(request):
    random = Random(request.body.get("seed", request.number))
    (look, other_look), (thing, other) = random.sample(LOOKS, 2), random.sample(THINGS, 2)
    return f"A {look} {thing} {random.choice(LINKS)} a {other_look} {other}."


def colour_of(request):
    red, *_ = Image.open(io.BytesIO(request.picture)).resize((3, 3), Image.Resampling.NEAREST).getpixel((1, 1))
    return "Yellow." if red > 128 else "The circle is green."


class FakeServer:
    """`answer` takes a `Request`, and gives a text, a `Response`, or None to close the connection.

    `sees` does the same for the test pictures, whose requests are kept apart in `tests`.
    """

    def __init__(self, answer=any_caption):
        self.answer, self.sees, self.models = answer, colour_of, Response(200, {"data": [{"id": MODEL}]})
        self.requests, self.tests, self.seen = [], [], []  # `seen` has the headers of requests of any kind
        self.in_flight, self.most_in_flight, self.lock = 0, 0, Lock()
        self.http = _Http(("127.0.0.1", 0), _Handler)
        self.http.fake, self.url = self, f"http://127.0.0.1:{self.http.server_port}/v1"
        self.flags = ("--server", self.url, "--server-model", MODEL)

    def __enter__(self):
        Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()

    def says(self, *answers):
        """In order, and then the last one for good."""
        first = len(self.requests)
        self.answer = lambda request: answers[min(request.number - first, len(answers) - 1)]


class _Http(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fake.seen.append(dict(self.headers))
        self.send(self.server.fake.models if self.path == "/v1/models" else Response(404, "404 page not found"))

    def do_POST(self):
        fake, body = self.server.fake, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        fake.seen.append(dict(self.headers))
        if self.path != "/v1/chat/completions":
            return self.send(Response(404, "404 page not found"))
        is_test = Request(0, {}, body).text == TEST_QUESTION
        requests, respond = (fake.tests, fake.sees) if is_test else (fake.requests, fake.answer)
        with fake.lock:
            requests.append(request := Request(len(requests), dict(self.headers), body))
            fake.in_flight += 1
            fake.most_in_flight = max(fake.most_in_flight, fake.in_flight)
        answer = respond(request)
        with fake.lock:
            fake.in_flight -= 1
        if answer is not None:
            self.send(completion(answer) if isinstance(answer, str) else answer)

    def send(self, response):
        pieces, headers = response.body, response.headers
        if not isinstance(pieces, Iterator):
            pieces = [(pieces if isinstance(pieces, str) else json.dumps(pieces)).encode()]
            headers = {"Content-Length": len(pieces[0]), **headers}
        with suppress(OSError):  # the client gave up
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.writelines(pieces)

    def log_message(self, *_):
        pass
