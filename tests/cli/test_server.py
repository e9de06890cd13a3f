"""The commands with a stand-in server."""

import json
import re
import signal
import subprocess
import sys
from threading import Barrier, Event

import httpx
import pytest
from fake_server import MODEL, FakeServer, Response, any_caption

KEY = "sk-made-up-for-this-test"


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--server-model", "m"], "pass --server URL; there is no default"),
        (["--server", "{}"], "needs --server-model"),
        (["--server", "", "--server-model", "m"], "must be a whole address"),
        (["--server", "127.0.0.1:port/v1", "--server-model", "m"], "must be a whole address"),
        (["--server", "{}?key=secret", "--server-model", "m"], "no user, password or query"),
        (["--server", "{}", "--server-model", "m", "--server-requests", "0"], "from 1 to 64"),
        (["--server", "{}", "--server-model", "m", "--server-timeout", "nan"], "must be above 0"),
        (["--server", "{}", "--server-model", "m", "--instruction", "absent.txt"], "absent.txt: No such file"),
    ],
)
def test_wrong_usage_sends_nothing(cli, server, photo, flags, cause):
    done = cli("caption", photo, *(flag.format(server.url) for flag in flags))
    assert (done.status, cause in done.err, "secret" in done.err, server.seen) == (2, True, False, [])


def test_a_wrong_name_is_told_before_any_model_loads_or_picture_leaves(cli, server, photos):
    done = cli("caption", photos, "--model", "absent", "--server", server.url, "--server-model", "typo")
    assert (done.status, done.err.count("error"), server.requests) == (1, 1, [])
    assert f"has no model 'typo'; pass --server-model with one of {MODEL}" in done.err


def test_the_limit_on_requests_is_reached_across_photos_and_never_passed(caption, server, photos):
    together = Barrier(4)

    def answer(request):
        if request.number < 4:
            together.wait(30)
        return any_caption(request)

    server.answer = answer
    assert caption(photos, "-n", 1, *server.flags, "--server-requests", 4).status == 0
    assert (server.most_in_flight, len({request.picture for request in server.requests})) == (4, 4)
    server.most_in_flight, server.answer = 0, lambda request: Event().wait(0.02) or any_caption(request)
    assert caption(photos, *server.flags, "--server-requests", 2).status == 0
    assert server.most_in_flight == 2


def test_a_stopped_run_keeps_its_photos_and_goes_on_at_any_address(caption, server, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DIVERSE_ASG_API_KEY", KEY)
    server.answer = lambda request: any_caption(request) if request.number < 2 else Response(401, f"{KEY} expired")
    output = tmp_path / "out" / "c.jsonl"
    run = photos, "-n", 1, "--server-requests", 1, "--output", output
    stopped = caption(*run, *server.flags)
    assert (stopped.status, len(entries(output))) == (1, 2) and "refuses the key" in stopped.err
    with FakeServer() as other:
        assert caption(*run, *other.flags).status == 0
    assert (len(other.requests), len(entries(output))) == (2, 4)
    assert {entry["settings"]["server_model"] for entry in entries(output)} == {MODEL}
    written = stopped.err + stopped.out + "".join(path.read_text() for path in output.parent.iterdir())
    assert KEY not in written and "127.0.0.1" not in output.read_text()


def test_results_of_another_writer_are_not_added_to(caption, server, photos, tmp_path):
    (own := tmp_path / "own.txt").write_text("Write tags.")
    output = "--output", tmp_path / "c.jsonl"
    assert caption(photos / "a.png", *output, *server.flags).status == 0
    asked = len(server.seen)
    assert f"server_model was {MODEL}, now None" in caption(photos, *output).err
    assert "instruction was None, now " in caption(photos, *output, *server.flags, "--instruction", own).err
    assert len(server.seen) == asked


def test_a_photo_that_the_server_fails_on_fails_alone(caption, server, photos, tmp_path):
    def answer(request):
        return Response(400, "not this one") if request.picture == server.requests[0].picture else any_caption(request)

    server.answer = answer
    done = caption(photos, *server.flags, "--output", tmp_path / "c.jsonl")
    assert (done.status, len(entries(tmp_path / "c.jsonl"))) == (1, 3)
    assert re.search(r"\.png: the server answered 400: not this one", done.err)


def test_evaluate_measures_the_server(cli, server, store, model):
    common = store.folder, "--model", model, "--limit", 2, "--format", "json", "--device", "cpu", *server.flags
    found = json.loads(cli("evaluate", "diversity", *common, "-n", 2, "--without-graphs", "--top-p", 0.9).out)
    [rows] = found["sources"].values()
    assert [(row["model"], row["captions"]) for row in rows[:2]] == [(f"{MODEL} with {model}", 2)] * 2
    server.says("A zebra, asleep.")
    [row] = json.loads(cli("evaluate", "control", *common, "--quick").out)["control"]
    assert row["length"] == 3


def start(*arguments):
    command = [sys.executable, "-m", "diverse_asg", *map(str, arguments), "--device=cpu"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_ctrl_c_does_not_wait_for_the_server(server, model, photos):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its child
    asked, over = Event(), Event()
    server.answer = lambda request: asked.set() or (over.wait(120) and None)
    with start("caption", photos, "--model", model, *server.flags) as run:
        try:
            assert asked.wait(120)
            run.send_signal(signal.SIGINT)
            assert "Traceback" not in run.communicate(timeout=60)[1]
            assert run.returncode == 130
        finally:
            over.set()
            run.kill()


@pytest.mark.parametrize("reviews", [False, True])
def test_both_pages_use_the_server_of_the_command_line_alone(caption, server, model, photo, tmp_path, reviews):
    caption(photo, *server.flags, "--output", results := tmp_path / "c.jsonl")
    server.says("A young zebra.")
    with start("serve", *[results] * reviews, "--port=0", "--model", model, *server.flags) as page:
        try:
            address = next(found[0] for line in page.stderr if (found := re.search(r"http://[\d.:]+", line)))
            with httpx.Client(base_url=f"{address}/api", timeout=120, trust_env=False) as api:
                route = f"/photos/{api.post('/photos', content=photo.read_bytes()).json()['id']}"
                graph = {"objects": [{"id": "a", "box": [5, 5, 70, 70]}]}
                assert api.post(f"{route}/say", json=graph).json()["text"] == "A young zebra."
                assert api.post(f"{route}/captions", json={"server": server.url}).status_code == 422
                server.says(Response(401))
                assert "needs a key" in api.post(f"{route}/captions", json={}).json()["detail"]
        finally:
            page.terminate()
