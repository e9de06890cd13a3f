"""How the benchmarks run and compare commands, with a small program in place of ours."""

import importlib
import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")

# It takes 0.05 s and 10 MB for each photo of a folder.
PROGRAM = """
import os, pathlib, sys, time
pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
kept = []
for photo in sorted(pathlib.Path(sys.argv[1]).glob("*.jpg")):
    if photo.read_text() == "bad":
        sys.exit("cannot read a photo")
    for _ in range(10):
        time.sleep(0.005)
    kept.append(b"x" * 10_000_000)
    print(photo.name, flush=True)
time.sleep(60)
"""


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    handler = signal.getsignal(signal.SIGTERM)
    yield importlib.import_module
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def checkout(tmp_path):
    (package := tmp_path / "checkout" / "diverse_asg").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text(PROGRAM)
    return package.parent


def photos(folder, contents):
    for at, content in enumerate(contents):
        (folder / f"{at}.jpg").write_text(str(content))
    return [folder / f"{at}.jpg" for at in range(len(contents))]


def test_sides_alternate_and_the_warm_up_is_not_counted(load):
    timing, order = load("timing"), []

    def side(name, times):
        for seconds in times:
            order.append(name)
            yield timing.Turn(seconds)

    turns = timing.alternate({"ours": side("a", [99, 1, 2, 3]), "theirs": side("b", [1, 4, 4, 4])}, repeats=3)
    assert "".join(order) == "ab" + "ab" + "ba" + "ab"
    ours, theirs = timing.compare(turns)
    assert "2.00 s (1.00 to 3.00)" in ours
    assert "0.50 of that (0.25 to 0.75), or is 2.00 times as fast" in theirs


def test_a_folder_runs_the_checkouts_code_and_only_during_its_turns(load, checkout, tmp_path, monkeypatch):
    commands = load("commands")
    monkeypatch.chdir(commands.OURS)  # which has a diverse_asg too
    with closing(commands.in_folder(commands.command_of(checkout), photos(tmp_path, range(9)), 1, 4)) as side:
        next(side)
        time.sleep(0.5)  # enough for all photos, if the run went on
        assert next(side).seconds > 0.025
    with pytest.raises(ProcessLookupError):
        os.kill(int((checkout / "diverse_asg" / "pid").read_text()), 0)


def test_a_folder_without_our_code_is_no_checkout(load, tmp_path):
    with pytest.raises(SystemExit, match="no diverse_asg"):
        load("commands").command_of(tmp_path)


def test_a_failed_run_gives_its_error_and_no_time(load, checkout, tmp_path):
    commands = load("commands")
    with pytest.raises(SystemExit, match="cannot read a photo"):
        list(commands.in_folder(commands.command_of(checkout), photos(tmp_path, ["good", "bad"]), 1, 1))


def test_a_server_that_cannot_start_gives_its_error(load):
    command = [sys.executable, "-c", "raise SystemExit('no model')"]
    with pytest.raises(SystemExit, match="no model"), load("commands").serving(command):
        pass


def test_memory_shows_a_leak_over_different_photos(load, checkout, tmp_path, capsys):
    memory = load("memory")
    photos(tmp_path, [*range(12), 0, 1])
    different = memory.different_photos(tmp_path)
    assert sorted(int(photo.read_text()) for photo in different) == list(range(12))
    memory.watch(load("commands").command_of(checkout), different, early=2)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [words[1] for words in lines] == ["2", "10", "12"]
    early, late = float(lines[0][4]), float(lines[-1][4])
    assert late - early == pytest.approx(0.1, abs=0.025)
    assert float(lines[-1][6].rstrip("%")) / 100 == pytest.approx(late / early - 1, rel=0.05)
