"""The command against `transformers serve` with SmolVLM-500M."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

pytestmark = pytest.mark.real
COFFEE = Path(__file__).parents[1] / "examples" / "coffee.jpg"


@pytest.fixture
def folder(tmp_path):
    """The model with one tile in place of seventeen, which a CPU encodes in seconds."""
    published = snapshot_download("HuggingFaceTB/SmolVLM-500M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    (folder := tmp_path / "smolvlm").mkdir()
    for path in Path(published).glob("*.*"):
        if path.name == "preprocessor_config.json":
            (folder / path.name).write_text(json.dumps(json.loads(path.read_text()) | {"do_image_splitting": False}))
        else:
            (folder / path.name).symlink_to(path.resolve())
    return folder


@pytest.fixture
def address(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder]
    flags = ["--host=127.0.0.1", f"--port={port}", "--device=cpu", "--dtype=float32"]
    with subprocess.Popen([*command, *flags], env=os.environ | {"HF_HUB_OFFLINE": "1"}) as server:
        try:
            deadline = time.monotonic() + 300
            while not _listens(port):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_real_server_captions_the_coffee(cli, address, folder, monkeypatch):
    monkeypatch.delenv("DIVERSE_ASG_API_KEY", raising=False)
    flags = "--server", address, "--server-model", folder, "--server-requests", 1
    done = cli("caption", COFFEE, "-n", 2, "--model", "fast", "--format", "jsonl", *flags)
    assert done.status == 0, done.err
    captions = json.loads(done.out)["captions"]
    assert len(captions) == 2 and all(0 < caption["confidence"] < 1 for caption in captions)
    assert any(word in caption["text"].lower() for caption in captions for word in ("coffee", "espresso"))
    assert any(word["role"] == "object" for caption in captions for word in caption["alignment"])
