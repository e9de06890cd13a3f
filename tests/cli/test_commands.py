import errno
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

from diverse_asg.errors import InputError


def test_help_imports_no_torch_and_captioning_no_transformers(model, photo):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "diverse_asg", *arguments]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
        return {line.rpartition("|")[2].strip().split(".")[0] for line in lines}

    assert "torch" not in imported("caption", "--help")
    assert {"torch", "transformers"} & imported("caption", photo, "--model", model) == {"torch"}


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.jpg"], 1, "missing.jpg: no such file"),
        (["notes.zip"], 1, "notes.zip: not a picture"),
        (["empty"], 1, "no photos"),
        (["photo.png", "--graph", "notes.zip"], 1, "not valid JSON"),
        (["photo.png", "--model", "empty"], 1, "no lexicon.json"),
        (["photo.png", "-o", "photo.png"], 1, "names a folder or a picture"),
        (["photo.png", "--device", "tpu"], 2, "tpu"),
        (["photo.png", "--sampler", "best"], 2, "coverage, grow, triple"),
        (["photo.png", "--focus", "1,2,3"], 2, "X1,Y1,X2,Y2"),
        (["photo.png", "-n", "0"], 2, "--count"),
        pytest.param(
            ["photo.png", "--device", "cuda"],
            1,
            "no such device",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has one"),
        ),
    ],
)
def test_a_mistake_gets_one_line(caption, photo, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.zip").write_bytes(b"PK\3\4")
    (tmp_path / "empty").mkdir()
    outcome = caption(*arguments)
    assert (outcome.status, outcome.err.count("\n"), outcome.out) == (status, 1, "")
    assert cause in outcome.err


def test_the_full_graph_goes_back_in(cli, caption, model, photo, tmp_path):
    assert cli("graph", photo, "--model", model, "-o", tmp_path / "g.json").status == 0
    graph = json.loads((tmp_path / "g.json").read_text())
    assert all(0 < relation["score"] <= 1 for relation in graph["relations"])
    [said] = json.loads(caption(photo, "--graph", tmp_path / "g.json", "--format", "json").out)["captions"]
    assert said["graph"] == graph


def test_version_is_the_packages(cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert cli("--version").out == f"diverse-asg {project['version']}\n"


def raises(error):
    def fail():
        raise error

    return fail


def blamed_on_the_file():
    try:
        torch.empty(2**60, dtype=torch.uint8)
    except RuntimeError:
        raise InputError("model: captioner is damaged") from None


@pytest.fixture
def load_fails(cli, photo, monkeypatch):
    def run(fail):
        monkeypatch.setattr("diverse_asg.cli.models.load_captioner", lambda *_, **__: fail())
        return cli("caption", photo, photo)

    return run


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda: bytearray(2**60), "out of memory"),
        (lambda: torch.empty(2**60, dtype=torch.uint8), "out of memory"),
        (blamed_on_the_file, "out of memory"),
        (raises(OSError(errno.ENOMEM, "Cannot allocate memory")), "out of memory"),
        (raises(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")), "the GPU ran out of memory"),
        (raises(RuntimeError("CUDA error: out of memory")), "the GPU ran out of memory"),
    ],
)
def test_a_shortage_gets_one_line(load_fails, fail, message):
    outcome = load_fails(fail)
    assert (outcome.status, outcome.err.count("\n"), outcome.err.startswith(f"error: {message};")) == (1, 1, True)


def test_another_fault_is_not_hidden(load_fails):
    with pytest.raises(RuntimeError, match="shapes"):
        load_fails(raises(RuntimeError("shapes differ")))
