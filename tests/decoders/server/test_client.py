import socket
import time
from threading import Event

import pytest
from fake_server import MODEL, FakeServer, Response, completion

from diverse_asg.decoders.server.choice import choose_server
from diverse_asg.decoders.server.client import ChatClient, Reply
from diverse_asg.errors import InputError, ServerError

KEY = "sk-made-up-for-this-test"


def client_of(url, model=MODEL, **options):
    return ChatClient(choose_server(url, model, **options))


def ask(client, photo=0):
    return client.ask(photo, "data:image/jpeg;base64,", "Caption it.", 0, 0.5, 0.9)


def test_the_key_goes_to_the_server_and_nothing_else_of_the_environment_does(server, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password other-secret")
    with FakeServer() as other:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, other.url)
        for name, value in {"NETRC": tmp_path / "netrc", "OPENAI_API_KEY": "other-secret", "no_proxy": ""}.items():
            monkeypatch.setenv(name, str(value))
        ask(client_of(server.url))
        monkeypatch.setenv("DIVERSE_ASG_API_KEY", f" {KEY}\r\n")
        ask(client_of(server.url))
    assert [headers.get("Authorization") for headers in server.seen] == [None, f"Bearer {KEY}"]
    assert not other.seen and "other-secret" not in str(server.seen)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_redirect_is_followed(server, status):
    with FakeServer() as other:
        server.models = Response(status, headers={"Location": f"{other.url}/models"})
        server.says(Response(status, headers={"Location": f"{other.url}/chat/completions"}))
        for call in (ask, ChatClient.check):
            with pytest.raises(ServerError, match=f"redirects to {other.url}"):
                call(client_of(server.url))
    assert not other.seen


def test_a_key_that_the_server_repeats_is_never_shown(server, monkeypatch):
    monkeypatch.setenv("DIVERSE_ASG_API_KEY", KEY)
    server.says(Response(401, {"error": {"message": f"Incorrect key: {KEY}"}}), f"A sign that says {KEY}.")
    with pytest.raises(ServerError, match=r"refuses the key in DIVERSE_ASG_API_KEY \(401: Incorrect key: \[key\]\)$"):
        ask(client_of(server.url))
    assert ask(client_of(server.url)) == Reply("")
    monkeypatch.setenv("DIVERSE_ASG_API_KEY", f"{KEY}\nX: y")
    with pytest.raises(ServerError, match=r"^DIVERSE_ASG_API_KEY holds a line break [a-z ]+$"):
        client_of(server.url)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Response(401, {"error": "Unauthorized"}), "needs a key; set DIVERSE_ASG_API_KEY"),
        (Response(404, {"error": {"message": 'model "x" not found, try pulling it first'}}), "has no model"),
        (Response(404, {"object": "error", "message": "The model `x` does not exist."}), "has no model"),
        (Response(404, "404 page not found"), "usually ends in /v1"),
        (Response(200, "<html>Welcome</html>"), "is no chat API"),
        (Response(200, {"error": "Unexpected endpoint or method. (POST /chat/completions)"}), "usually ends in /v1"),
        (Response(500, {"error": {"message": "image input is not supported - hint: the mmproj"}}), "no pictures"),
        (Response(500, {"error": "model does not support multimodal requests."}), "takes no pictures"),
        (Response(400, {"message": "facebook/opt-125m is not a multimodal model"}), "takes no pictures"),
        (Response(400, {"error": "Model does not support images. Please use a model that does."}), "no pictures"),
    ],
)
def test_a_fault_that_every_photo_would_meet_stops_at_once(server, response, cause):
    server.says(response)
    with pytest.raises(ServerError, match=cause):
        ask(client_of(server.url))
    assert len(server.requests) == 1


def test_a_closed_port_is_named(server):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))  # ours, and not listening
        with pytest.raises(ServerError, match=r"/v1: cannot be reached \(.*refused"):
            client_of(f"http://127.0.0.1:{own.getsockname()[1]}/v1").check()


def test_https_to_a_port_that_does_not_speak_it_is_a_wrong_address(server):
    with socket.create_server(("127.0.0.1", 0)) as own, pytest.raises(ServerError, match=r"reached \(.*handshake"):
        client_of(f"https://127.0.0.1:{own.getsockname()[1]}/v1", server_timeout=0.1).check()


def test_the_list_of_models_is_checked_where_there_is_one(server):
    server.models = Response(200, {"data": [{"id": "llava:latest"}, {"id": "/m/a.gguf", "aliases": ["mine"]}]})
    for name in ("llava", "LLaVA:latest", "a.gguf", "mine"):
        client_of(server.url, name).check()
    with pytest.raises(ServerError, match=r"has no model 'lava'; .* one of llava:latest, /m/a.gguf, mine"):
        client_of(server.url, "lava").check()
    server.models = Response(404)
    client_of(server.url, "lava").check()


@pytest.mark.parametrize(("status", "header", "pause"), [(429, "1", 1), (503, "0.2", 0.2), (502, "soon", 0)])
def test_a_busy_server_is_asked_again_after_the_pause_that_it_names(server, status, header, pause):
    server.says(Response(status, headers={"Retry-After": header}), "A cat.")
    started = time.monotonic()
    assert ask(client_of(server.url)) == Reply("A cat.")
    assert time.monotonic() - started >= pause and len(server.requests) == 2


@pytest.mark.parametrize(
    ("response", "cause", "tries"),
    [
        (Response(500, {"error": {"message": "out of memory"}}), "answered 500: out of memory", 6),
        (Response(429, "quota", {"Retry-After": "86400"}), "answered 429: quota", 1),
        (Response(400, {"detail": "too large"}), "answered 400: too large", 1),
        (None, "closed the connection", 2),
    ],
)
def test_a_lasting_fault_fails_one_photo_and_stops_the_run_at_the_third(server, response, cause, tries):
    server.says(response)
    client = client_of(server.url)
    for photo in (0, 0, 1):
        with pytest.raises(InputError, match=cause) as raised:
            ask(client, photo)
        assert raised.type is InputError
    assert len(server.requests) == 3 * tries
    with pytest.raises(ServerError, match="3 photos in a row"):
        ask(client, 2)


def test_a_time_out_is_tried_once_more(server):
    over = Event()
    server.answer = lambda request: "A cat." if request.number == 1 else over.wait(20) and None
    client = client_of(server.url, server_timeout=0.5)
    assert ask(client) == Reply("A cat.")
    with pytest.raises(InputError, match=r"no answer in 0.5 s; --server-timeout"):
        ask(client)
    over.set()


@pytest.mark.parametrize(
    ("response", "reply"),
    [
        (completion(None), Reply("")),
        (completion([{"type": "thinking"}, {"type": "text", "text": "A cat."}]), Reply("A cat.")),
        (completion("A cat.", reasoning_content="Let me look."), Reply("A cat.")),
        (completion("A c", "length"), Reply("A c", is_cut=True)),
        (completion(None, refusal="No."), Reply("", is_refused=True)),
        (completion("", "content_filter"), Reply("", is_refused=True)),
    ],
)
def test_the_forms_of_an_answer(server, response, reply):
    server.says(response)
    assert ask(client_of(f"{server.url}/chat/completions/")) == reply
