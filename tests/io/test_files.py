import errno
import json
import os
from pathlib import Path

import pytest

from diverse_asg.cli.report import Report
from diverse_asg.graph import Graph


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_file_that_another_program_has_open_is_named(cli, photo, monkeypatch):
    def refuse_as_windows_does(scratch, path, replace=os.replace):
        if path.name == "out.csv":
            raise PermissionError(errno.EACCES, "Access is denied", str(scratch), None, str(path))
        replace(scratch, path)

    Path("in.csv").write_text("image,caption\nphoto.png,a square\n")
    monkeypatch.setattr(os, "replace", refuse_as_windows_does)
    cause = "Access is denied; if another program has it open, close it there"
    assert cli("convert", "in.csv", "-o", "out.csv").err == f"error: {os.path.realpath('out.csv')}: {cause}\n"


def test_a_graph_that_is_written_over_is_copied(cli, photo, monkeypatch):
    class Captioner:
        def graph(self, photo):
            return Graph.from_dict({"objects": [{"id": "r1", "box": [0, 0, 8, 8]}]})

    monkeypatch.setattr("diverse_asg.cli.graph.load_captioner", lambda *_, **__: Captioner())
    Path("graph.json").write_text("my graph")
    assert "is kept in graph.json.replaced" in cli("graph", photo, "-o", "graph.json", "--overwrite").err
    assert cli("graph", photo, "-o", "graph.json", "--overwrite").err == ""
    assert [copy.read_text() for copy in Path().glob("*.replaced")] == ["my graph"]


def test_so_is_a_report():
    Path("scores.json").write_text("my table")
    Report({}, "json", None, Path("scores.json")).deliver({"photos": 3}, [])
    assert Path("scores.json.replaced").read_text() == "my table"
    assert json.loads(Path("scores.json").read_text()) == {"version": 1, "photos": 3}
