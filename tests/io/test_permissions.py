import errno
import os
import stat
import sys

import pytest
import torch

from diverse_asg.io.files import replacing, write_text
from diverse_asg.runtime.tensor_files import kept, save_checked

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")

TENSORS = {"a": torch.ones(2)}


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


def test_new_files_get_the_umask(tmp_path, usual):
    write_text(tmp_path / "text", "new")
    save_checked(TENSORS, tmp_path / "tensors")
    save_checked(TENSORS, existing(tmp_path / "stale", 0o600))
    assert [mode(path) for path in tmp_path.iterdir()] == [usual] * 3


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions(tmp_path, usual, permissions):
    write_text(path := existing(tmp_path / "file", permissions), "new")
    assert (path.read_text(), mode(path)) == ("new", permissions)


@pytest.mark.parametrize(("original", "most"), [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o777, 0o666)])
def test_a_copy_is_as_private_as_its_original_from_the_start(tmp_path, usual, original, most):
    with replacing(tmp_path / "copy", copy_of=existing(tmp_path / "original", original)) as scratch:
        assert mode(scratch) == most & usual
    assert mode(tmp_path / "copy") == most & usual


def test_a_private_file_copied_over_a_public_one_stays_private(tmp_path):
    write_text(copy := existing(tmp_path / "copy", 0o644), "new", copy_of=existing(tmp_path / "original", 0o600))
    assert mode(copy) == 0o600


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


def test_a_drive_without_permissions_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "chmod", refuse)
    write_text(tmp_path / "file", "new")
    assert (tmp_path / "file").read_text() == "new"


def test_another_users_cache_file_is_not_called_damaged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("DIVERSE_ASG_CACHE", str(tmp_path))
    existing(tmp_path / "tower.safetensors", 0)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may read anything
    assert torch.equal(kept("tower", lambda: TENSORS)["a"], TENSORS["a"])
    assert "may not be read by this user" in caplog.text
    assert "damaged" not in caplog.text
