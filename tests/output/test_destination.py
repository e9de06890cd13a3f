import os
from pathlib import Path

import pytest

from diverse_asg.output.destination import open_output
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import Target

FORMATS = ["jsonl", "json", "coco", "csv", "html", "table", "txt"]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", FORMATS)
def test_overwriting_waits_for_something_to_write(run, machine, form):
    Path("bad.png").write_text("no picture")
    run("photos", form, "out")
    before = contents()
    assert run("bad.png", form, "out", "--overwrite", "--seed", 1).status == 1
    machine.error = MemoryError()
    assert run("photos", form, "out", "--overwrite", "--seed", 1).status == 1
    assert contents() == before


@pytest.mark.parametrize("form", FORMATS[:-1])
def test_overwriting_leaves_only_the_new(run, form):
    run("photos", form, "out")
    run("photos/sub", form, "out", "--overwrite")
    run("photos/sub", form, "fresh")
    assert Path("out").read_bytes() == Path("fresh").read_bytes()


@pytest.mark.parametrize(
    ("form", "link"), [("jsonl", os.symlink), ("csv", os.symlink), ("txt", os.symlink), ("csv", os.link)]
)
def test_a_second_run_through_a_link_is_refused(run, form, link):
    run("photos/sub", form, "out")
    with open_output(Target(form, Path("out")), ["photos"], Tally()):
        link("out", "link")
        assert run("photos", form, "link").err == "error: link: another run is writing to it\n"


def test_a_run_resumes_through_a_link(run):
    run("photos", "csv", "out")
    os.symlink("out", "link")
    assert "4 already done" in run("photos", "csv", "link").err
