"""A stand-in for a server that speaks the OpenAI chat API, on a free port of the loopback address."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from threading import Lock, Thread

MODEL = "stand-in"
THINGS = "square circle".split()
LOOKS = "red green blue yellow small large bright plain smooth flat shiny dull".split()
LINKS = ("beside", "near", "next to", "in front of", "behind", "above")


@dataclass
class Response:
    status: int
    body: object = ""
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
    random = Random(request.body["seed"])
    (look, other_look), (thing, other) = random.sample(LOOKS, 2), random.sample(THINGS, 2)
    return f"A {look} {thing} {random.choice(LINKS)} a {other_look} {other}."


class FakeServer:
    """`answer` takes a `Request`, and gives a text, a `Response`, or None to close the connection."""

    def __init__(self, answer=any_caption):
        self.answer, self.models = answer, Response(200, {"data": [{"id": MODEL}]})
        self.requests, self.seen = [], []  # chat requests; the headers of requests of any kind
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
        with fake.lock:
            fake.requests.append(request := Request(len(fake.requests), dict(self.headers), body))
            fake.in_flight += 1
            fake.most_in_flight = max(fake.most_in_flight, fake.in_flight)
        answer = fake.answer(request)
        with fake.lock:
            fake.in_flight -= 1
        if answer is not None:
            self.send(completion(answer) if isinstance(answer, str) else answer)

    def send(self, response):
        content = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        with suppress(ConnectionError):  # the client gave up
            self.send_response(response.status)
            for name, value in {"Content-Length": len(content), **response.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
