import json
import shutil
import socket
import ssl
import subprocess
import time
from threading import Event

import pytest
from fake_server import MODEL, FakeServer, Response, colour_of, completion

from diverse_asg.decoders.server.answers import Reply
from diverse_asg.decoders.server.choice import choose_server
from diverse_asg.decoders.server.client import ChatClient
from diverse_asg.errors import InputError, ServerError

KEY = "sk-made-up-for-this-test"


def client_of(url, model=MODEL, **options):
    return ChatClient(choose_server(url, model, **options))


def ask(client, photo=0):
    return client.ask(photo, "data:image/jpeg;base64,", "Caption it.", 0, 0.5, 0.9)


def checked(server):
    (client := client_of(server.url)).check()
    return client


def error(status, message, sent_as=None, **more):
    return Response(sent_as or status, {"error": {"code": status, "message": message, **more}})


def dripping():
    """Spaces, as OpenRouter sends to keep a connection open, and only after ten seconds the answer."""
    for _ in range(200):
        yield b" "
        time.sleep(0.05)
    yield json.dumps(completion("A late cat.").body).encode()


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
        (Response(403, {"error": "Forbidden"}), "needs a key; set DIVERSE_ASG_API_KEY"),
        (error(401, "No auth credentials found", sent_as=200), "needs a key"),
        (error(402, "Insufficient credits"), r"wants payment \(402: Insufficient credits\)"),
        (error(404, "No endpoints found that support image input"), "takes no pictures"),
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
def test_a_fault_that_every_photo_would_meet_is_found_at_the_start(server, response, cause):
    server.sees = lambda _: response
    with pytest.raises(ServerError, match=cause):
        checked(server)
    assert len(server.tests) == (4 if response.status == 500 else 1)


@pytest.mark.parametrize(
    "answer", ["Please provide the image you would like me to describe!", "Green.", "Yellow.", "Green or yellow.", ""]
)
def test_a_model_that_gets_no_picture_is_found_whatever_it_says(server, answer):
    server.sees = lambda _: answer
    with pytest.raises(ServerError, match=f"'stand-in' cannot see pictures .* circle, it said '{answer}'"):
        checked(server)


def test_a_model_may_think_of_other_colours_first(server):
    server.sees = lambda request: f"<think>Green or yellow?</think>{colour_of(request)}"
    checked(server)
    assert list(map(colour_of, server.tests)) == ["The circle is green.", "Yellow."]


@pytest.mark.parametrize(
    "thinking",
    [
        completion("", "length", reasoning="Hm."),
        completion(None, "length", reasoning_content="Hm."),
        Response(
            200, completion("", "length").body | {"usage": {"completion_tokens_details": {"reasoning_tokens": 9}}}
        ),
        completion("<think>Hm.", "length"),
    ],
)
def test_a_model_that_only_thinks_stops_the_run(server, thinking):
    server.says(thinking, thinking, "A cat.", thinking)
    client = checked(server)
    assert [ask(client, photo).only_thinks for photo in range(5)] == [True, True, False, True, True]
    with pytest.raises(ServerError, match=r"3 photos in a row, the model 'stand-in' only thinks.*-instruct"):
        ask(client, 5)
    server.sees = lambda _: thinking
    with pytest.raises(ServerError, match="only thinks"):
        checked(server)


OPENAI = {
    "max_tokens": error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
    "temperature": error(400, "Unsupported value: 'temperature' does not support 0.5 with this model."),
    "top_p": error(400, "Provider returned error", 200, metadata={"raw": "Unsupported parameter: 'top_p'"}),
}
GEMINI = {"seed": Response(400, [error(400, 'Unknown name "seed": Cannot find field.').body])}
TOO_LONG = Response(400, {"message": "The maximum context length is 2048 tokens. However, you requested 2300 tokens."})
VLLM = {"max_tokens": TOO_LONG, "max_completion_tokens": TOO_LONG}


@pytest.mark.parametrize(
    ("refusals", "sent", "noted"),
    [
        (OPENAI, {"seed": 0, "max_completion_tokens": 2048}, ["temperature", "top_p"]),
        (GEMINI, {"top_p": 0.9, "temperature": 0.5, "max_tokens": 2048}, ["seed"]),
        (VLLM, {"seed": 0, "top_p": 0.9, "temperature": 0.5}, []),
    ],
)
def test_a_refused_parameter_is_adapted_once(server, caplog, refusals, sent, noted):
    server.answer = lambda request: next((refusals[name] for name in refusals if name in request.body), "A cat.")
    client = client_of(server.url)
    assert [ask(client), ask(client)] == [Reply("A cat.")] * 2
    assert len(server.requests) == len(refusals) + 2
    assert {name: value for name, value in server.requests[-1].body.items() if name[:2] not in ("mo", "me")} == sent
    assert [message.split("`")[1] for message in caplog.messages] == noted


def test_a_parameter_stays_if_leaving_it_out_does_not_help(server):
    server.says(*[TOO_LONG] * 3, "A cat.")
    client = client_of(server.url)
    with pytest.raises(InputError, match="answered 400: The maximum context length"):
        ask(client)
    assert ask(client) == Reply("A cat.") and server.requests[-1].body["max_tokens"] == 2048


@pytest.mark.parametrize("status", [400, 403])
def test_rejected_pictures_fail_alone_while_the_test_pictures_pass(server, status):
    server.says(flagged := error(status, "Your input was flagged", metadata={"reasons": ["violence"]}))
    client = checked(server)
    for photo in range(5):
        with pytest.raises(InputError, match=f"^the server answered {status}: Your input was flagged$"):
            ask(client, photo)
    assert (len(server.requests), len(server.tests)) == (5, 4)
    server.sees = lambda _: flagged
    with pytest.raises(ServerError, match=f"answered {status}: Your input was flagged"):
        ask(client, 5)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_an_untrusted_certificate_is_named_and_can_be_trusted(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context, secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), FakeServer(lambda _: "A cat.")
    context.load_cert_chain(certificate, key)
    secure.http.socket = context.wrap_socket(secure.http.socket, server_side=True)
    secure.url = secure.url.replace("http", "https")
    with secure:
        with pytest.raises(ServerError, match=r"certificate is not trusted \(self.signed certificate\).*SSL_CERT_FILE"):
            checked(secure)
        assert not secure.seen
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert ask(checked(secure)) == Reply("A cat.")
        secure.answer = lambda _: Response(200, dripping())
        with pytest.raises(InputError, match="no answer in 1 s"):
            ask(client_of(secure.url, server_timeout=1))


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
        (Response(409, {"detail": "in use"}), "answered 409: in use", 1),
        (error(429, "Rate limit exceeded", sent_as=200), "answered 429: Rate limit exceeded", 6),
        (Response(200, {"error": {"message": "Provider is down"}}), "answered 502: Provider is down", 6),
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


def test_the_time_out_is_a_deadline_for_an_answer_that_drips(server):
    server.answer = lambda _: Response(200, dripping())
    with pytest.raises(InputError, match=r"no answer in 0.5 s; --server-timeout"):
        ask(client_of(server.url, server_timeout=0.5))
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("response", "reply"),
    [
        (completion(None), Reply("")),
        (completion([{"type": "thinking"}, {"type": "text", "text": "A cat."}]), Reply("A cat.")),
        (completion("A cat.", reasoning_content="Let me look."), Reply("A cat.", has_reasoning=True)),
        (completion("A c", "length"), Reply("A c", is_cut=True)),
        (Response(200, completion("A c", "error").body | error(502, "Gone").body), Reply("A c", is_cut=True)),
        (completion(None, refusal="No."), Reply("", is_refused=True)),
        (completion("", "content_filter"), Reply("", is_refused=True)),
    ],
)
def test_the_forms_of_an_answer(server, response, reply):
    server.says(response)
    assert ask(client_of(f"{server.url}/chat/completions/")) == reply
