import errno
import json
import os
import stat
import sys
from pathlib import Path

import pytest
import torch

from diverse_asg.cli.report import Report
from diverse_asg.graph import Graph
from diverse_asg.io.files import replacing, write_text
from diverse_asg.runtime.tensor_files import cached, save_checked

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")

TENSORS = {"a": torch.ones(2)}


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

    monkeypatch.setattr("diverse_asg.cli.models.load_captioner", lambda *_, **__: Captioner())
    Path("graph.json").write_text("my graph")
    assert "is kept in graph.json.replaced" in cli("graph", photo, "-o", "graph.json", "--overwrite").err
    assert cli("graph", photo, "-o", "graph.json", "--overwrite").err == ""
    assert [copy.read_text() for copy in Path().glob("*.replaced")] == ["my graph"]


def test_so_is_a_report():
    Path("scores.json").write_text("my table")
    Report({}, "json", None, Path("scores.json")).deliver({"photos": 3}, [])
    assert Path("scores.json.replaced").read_text() == "my table"
    assert json.loads(Path("scores.json").read_text()) == {"version": 1, "photos": 3}


@pytest.fixture(params=[0o022, 0o002, 0o077])
def usual(request):
    """The mode of a new file under each umask."""
    before = os.umask(request.param)
    yield 0o666 & ~request.param
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def existing(path, permissions):
    path.write_text("old")
    path.chmod(permissions)
    return path


def refuse(*_, **__):
    raise OSError(errno.EPERM, "Operation not permitted")


@posix
def test_new_files_get_the_umask(tmp_path, usual):
    write_text(tmp_path / "text", "new")
    save_checked(TENSORS, tmp_path / "tensors")
    save_checked(TENSORS, existing(tmp_path / "stale", 0o600))
    assert [mode(path) for path in tmp_path.iterdir()] == [usual] * 3


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o664, 0o444])
@posix
def test_a_replaced_file_keeps_its_permissions(tmp_path, usual, permissions):
    write_text(path := existing(tmp_path / "file", permissions), "new")
    assert (path.read_text(), mode(path)) == ("new", permissions)


@pytest.mark.parametrize(("original", "most"), [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o777, 0o666)])
@posix
def test_a_copy_is_as_private_as_its_original_from_the_start(tmp_path, usual, original, most):
    with replacing(tmp_path / "copy", copy_of=existing(tmp_path / "original", original)) as scratch:
        assert mode(scratch) == most & usual
    assert mode(tmp_path / "copy") == most & usual


@posix
def test_a_private_file_copied_over_a_public_one_stays_private(tmp_path):
    write_text(copy := existing(tmp_path / "copy", 0o644), "new", copy_of=existing(tmp_path / "original", 0o600))
    assert mode(copy) == 0o600


@posix
def test_a_group_is_kept_or_else_loses_its_rights(tmp_path, monkeypatch):
    path = existing(tmp_path / "file", 0o660)
    groups = {4242} if os.geteuid() == 0 else set(os.getgroups()) - {path.stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    os.chown(path, -1, group := groups.pop())
    write_text(path, "new")
    assert (path.stat().st_gid, mode(path)) == (group, 0o660)
    monkeypatch.setattr(os, "chown", refuse)
    write_text(path, "newer")
    assert mode(path) == 0o600


@posix
def test_a_drive_without_permissions_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "chmod", refuse)
    write_text(tmp_path / "file", "new")
    assert (tmp_path / "file").read_text() == "new"


@posix
def test_another_users_cache_file_is_not_called_damaged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("DIVERSE_ASG_CACHE", str(tmp_path))
    existing(tmp_path / "tower.safetensors", 0)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may read anything
    assert torch.equal(cached("tower", lambda: TENSORS)["a"], TENSORS["a"])
    assert "may not be read by this user" in caplog.text
    assert "damaged" not in caplog.text
