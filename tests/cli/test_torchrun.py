import os
import signal
import time

import psutil
import pytest
import tiny
import torch
from safetensors.torch import load_file

from diverse_asg.data.store import Store


def finish(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out, err


def kill_when(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    for victim in (*psutil.Process(process.pid).children(recursive=True), process):
        os.kill(victim.pid, signal.SIGKILL)
    process.communicate()


def test_two_processes_caption_as_one_does_also_after_a_kill(torchrun, caption, model, tmp_path):
    (tmp_path / "many").mkdir()
    for seed in range(41):
        tiny.draw(seed)[0].save(tmp_path / "many" / f"{seed}.png")
    caption(tmp_path / "many", "--format", "csv", "--precision", "fp32", "-o", tmp_path / "one.csv")
    output = tmp_path / "two.csv"
    command = ("caption", tmp_path / "many", "--model", model, "--count", 3, "--precision", "fp32", "--output", output)
    kill_when(torchrun(*command), lambda: output.exists() and output.read_bytes().count(b"\n") > 3)
    assert "already done" in finish(torchrun(*command))[1]
    one, two = (
        [line.split(",")[:3] for line in path.read_text().splitlines()] for path in (tmp_path / "one.csv", output)
    )
    assert one == two


def test_two_processes_write_the_same_file_with_the_language_model(torchrun, cli, lm_model, photos, tmp_path):
    command = ("caption", photos, "--model", lm_model, "--count", 3, "--output")
    assert cli(*command, tmp_path / "one.jsonl", "--device=cpu").status == 0
    finish(torchrun(*command, tmp_path / "two.jsonl"))
    assert (tmp_path / "one.jsonl").read_bytes() == (tmp_path / "two.jsonl").read_bytes()


@pytest.mark.parametrize("part", ["captioner", "relations"])
def test_two_processes_train_and_resume(torchrun, store, tmp_path, part):
    def command(name):
        changes = ("model.width=16", "train.steps=60", "train.epochs=6", "train.batch=8")
        sets = (f"--set={change}" for change in changes)
        return "train", part, store.folder, f"--config={part}", "--output", tmp_path / name, *sets

    finish(torchrun(*command("whole")))
    kill_when(torchrun(*command("killed")), (tmp_path / "killed" / f"{part}.resume.safetensors").exists)
    assert "resuming" in finish(torchrun(*command("killed")))[1]
    whole, resumed = (load_file(tmp_path / name / f"{part}.safetensors") for name in ("whole", "killed"))
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)


def test_no_thread_of_the_group_outlives_a_process(torchrun, store, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, pathlib\n"
        "names = lambda: [path.read_text() for path in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "atexit.register(lambda: print('threads left:', names()))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)
    out, _ = finish(torchrun("train", "relations", store.folder, "--output", tmp_path / "model", "--set=train.steps=2"))
    assert out.count("threads left:") >= 2
    assert "gloo" not in out


@pytest.mark.parser
def test_two_processes_prepare_what_one_does(torchrun, cli, coco, backbones, tmp_path):
    second = tiny.write_coco(tmp_path / "second", [("train", 3)])
    command = ("prepare", f"coco:{coco}", f"coco:{second}", "--encoder", backbones[0], "--detector", backbones[1])
    assert cli(*command, "--device=cpu", "--output", tmp_path / "one").status == 0
    finish(torchrun(*command, "--output", tmp_path / "two"))
    one, two = Store(tmp_path / "one"), Store(tmp_path / "two")
    assert list(one.records("train")) == list(two.records("train"))
    assert torch.allclose(*(torch.tensor(store.regions["feature"].copy()) for store in (one, two)), atol=0.01)
