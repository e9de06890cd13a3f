"""The hub's real client against a hub on the loopback address."""

import errno
import hashlib
import json
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import save

from diverse_asg.errors import InputError
from diverse_asg.models import hub
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import DETECTOR, ENCODER, LANGUAGE_MODEL, WEIGHTS, Unavailable

LATER = "f" * 40


class Handler(BaseHTTPRequestHandler):
    """A file's content is its name and its commit. `main` has moved on from every pin."""

    def do_HEAD(self):
        name, _, rest = self.path[1:].partition("/resolve/")
        revision, file = rest.split("/")
        commit = LATER if revision == "main" else revision
        self.server.asked.append((name, revision, file))
        content, status = self.server.files.get(file) or f"{file} at {commit}".encode(), 200
        self.send_response(self.server.statuses.get(file, status))
        if self.server.statuses.get(file) == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        if self.server.is_hub:
            self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        with suppress(ConnectionError):  # the client has seen enough
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def point_at(monkeypatch, port):
    endpoint = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.statuses, server.is_hub = [], {}, True
        server.files = {}
        point_at(monkeypatch, server.server_port)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def cache_main(tmp_path, commit, weights):
    """As release 0.1 leaves it."""
    model = tmp_path / "hub" / f"models--{ENCODER.replace('/', '--')}"
    snapshot = model / "snapshots" / commit
    snapshot.mkdir(parents=True)
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text(commit)
    (snapshot / "config.json").write_text("{}")
    (snapshot / WEIGHTS).write_text(weights)
    return snapshot


@pytest.mark.parametrize("name", hub.PINS)
def test_a_download_takes_the_pinned_commit_and_happens_once(server, name):
    found = Backbone.find(name, "--x", also=("tokenizer.json",))
    for file in ("config.json", "tokenizer.json", WEIGHTS):
        assert (found.folder / file).read_text() == f"{file} at {hub.PINS[name].commit}"
    server.asked.clear()
    assert Backbone.find(name, "--x", also=("tokenizer.json",)) == found
    assert not server.asked


TENSORS = {"first": torch.arange(3.0), "second": torch.ones(2, 2)}


@pytest.fixture
def shards(server):
    server.statuses[WEIGHTS] = 404
    server.files |= {f"{key}.safetensors": save({key: tensor}) for key, tensor in TENSORS.items()}
    server.files[hub.INDEX] = json.dumps({"weight_map": {key: f"{key}.safetensors" for key in TENSORS}}).encode()


def test_shards_are_downloaded_once_and_a_stopped_download_goes_on(server, shards):
    server.statuses["second.safetensors"] = 503
    with pytest.raises(InputError, match="HTTP 503"):
        Backbone.find("some/model", "--x")
    del server.statuses["second.safetensors"]
    found = Backbone.find("some/model", "--x")
    assert all(torch.equal(found.tensor(key), tensor) for key, tensor in TENSORS.items())
    server.asked.clear()
    assert Backbone.find("some/model", "--x") == found
    assert not server.asked


def test_a_folders_fingerprint_covers_every_shard_and_a_missing_one_is_named(shards):
    folder = (found := Backbone.find("some/model", "--x")).folder
    assert Backbone.find(str(folder), "--x").revision == found.revision
    (folder / "second.safetensors").write_bytes(save({"second": torch.zeros(2, 2)}))
    assert Backbone.find(str(folder), "--x").revision != found.revision
    (folder / "second.safetensors").unlink()
    with pytest.raises(InputError, match=r"no second\.safetensors here"):
        Backbone.find(str(folder), "--x")


@pytest.mark.parametrize("index", ["{", "{}", '{"weight_map": {}}', '{"weight_map": {"a": "../a.safetensors"}}'])
def test_a_damaged_index_is_named(server, shards, index):
    server.files[hub.INDEX] = index.encode()
    with pytest.raises(InputError, match=r"index\.json: damaged"):
        Backbone.find("some/model", "--x")


def test_download_fetches_the_base_that_an_adapter_names(cli, tmp_path, monkeypatch, request):
    assert cli("download", "--model", "fast").status == 0
    request.getfixturevalue("shards")
    (tmp_path / "lexicon.json").touch()
    (tmp_path / "adapter.json").write_text('{"base": {"name": "some/model"}}')
    assert cli("download", "--model", tmp_path).status == 0
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Backbone.find("some/model", "", also=(hub.TOKENIZER,)).files.keys() == TENSORS.keys()


def test_another_model_follows_main():
    assert (Backbone.find("some/model", "--x").folder / WEIGHTS).read_text() == f"{WEIGHTS} at {LATER}"


@pytest.mark.parametrize("commit", [hub.PINS[ENCODER].commit, LATER])
def test_a_cache_of_main_with_the_right_weights_is_used(server, tmp_path, monkeypatch, commit):
    snapshot = cache_main(tmp_path, commit, "right")
    monkeypatch.setitem(hub.PINS, ENCODER, replace(hub.PINS[ENCODER], fingerprint=hub.fingerprint(snapshot / WEIGHTS)))
    assert Backbone.find(ENCODER, "--encoder").folder == snapshot
    assert not server.asked


def test_a_cache_of_main_with_other_weights_is_not(tmp_path):
    cache_main(tmp_path, LATER, "retrained")
    assert Backbone.find(ENCODER, "--encoder").folder.name == hub.PINS[ENCODER].commit


def test_offline_mode(server, monkeypatch):
    Backbone.find(LANGUAGE_MODEL, "--x")
    server.asked.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match=f"{ENCODER} .* offline mode .* pass --encoder FOLDER"):
        Backbone.find(ENCODER, "--encoder")
    with pytest.raises(Unavailable, match=r"lacks tokenizer\.json "):
        Backbone.find(LANGUAGE_MODEL, "--x", also=("tokenizer.json",))
    assert not server.asked


@pytest.mark.parametrize("listens", [False, True])
def test_a_hub_that_refuses_or_never_answers_is_not_retried(monkeypatch, listens):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "0.2")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("this would retry"))
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        point_at(monkeypatch, own.getsockname()[1])
        with pytest.raises(Unavailable, match="cannot be reached"):
            Backbone.find(LANGUAGE_MODEL, "--language-model")


def test_a_name_look_up_that_hangs_is_given_up(monkeypatch):
    over = threading.Event()
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "0.05")
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *_, **__: over.wait())
    with pytest.raises(Unavailable, match="no answer"):
        Backbone.find(ENCODER, "--encoder")
    over.set()


def test_a_login_page_is_no_network(server):
    server.is_hub = False
    with pytest.raises(Unavailable, match="login page"):
        Backbone.find(ENCODER, "--encoder")


@pytest.mark.parametrize("file", ["config.json", WEIGHTS])
@pytest.mark.parametrize("status", [403, 404, 429, 503])
def test_a_refusal_is_named(server, file, status):
    server.statuses[file] = status
    with pytest.raises(InputError, match=f"HTTP {status} ") as failure:
        Backbone.find(ENCODER, "--encoder")
    assert not isinstance(failure.value, Unavailable)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), OSError(errno.EROFS, "Read-only")])
def test_a_disk_that_fails_is_named(monkeypatch, fault):
    def fail(*_, **__):
        raise fault

    monkeypatch.setattr("huggingface_hub.file_download.http_get", fail)
    with pytest.raises(InputError, match=fault.strerror) as failure:
        Backbone.find(ENCODER, "--encoder")
    assert not isinstance(failure.value, Unavailable)


def test_a_wrong_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="is not a folder") as failure:
        Backbone.find(str(tmp_path / "typo"), "--encoder")
    assert not isinstance(failure.value, Unavailable)
    with pytest.raises(InputError, match=r"no tokenizer\.json here; --language-model"):
        Backbone.find(str(cache_main(tmp_path, LATER, "")), "--language-model", also=("tokenizer.json",))


@pytest.mark.parametrize(
    ("arguments", "names"), [((), [ENCODER, DETECTOR, LANGUAGE_MODEL]), (("--model", "fast"), [ENCODER, DETECTOR])]
)
def test_download_leaves_nothing_to_fetch(cli, server, monkeypatch, arguments, names):
    outcome = cli("download", *arguments)
    assert (outcome.status, [line.split(":")[0] for line in outcome.out.splitlines()]) == (0, names)
    assert {name for name, _, _ in server.asked} == set(names)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for name in names:
        assert Backbone.find(name, "", also=hub.PINS[name].tokenizer).folder.name == hub.PINS[name].commit
    assert cli("download", *arguments).out == outcome.out


def test_download_refuses_a_folder_without_a_model(cli, server, tmp_path):
    outcome = cli("download", "--model", tmp_path)
    assert (outcome.status, server.asked) == (1, [])
    assert "no model here" in outcome.err
