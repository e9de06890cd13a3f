import errno
import json
import os

import pytest

from diverse_asg import InputError
from diverse_asg.io.locks import locked

fcntl = pytest.importorskip("fcntl")


def fail_locks(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_a_second_writer_is_refused(tmp_path):
    output = tmp_path / "out.jsonl"
    with locked(output), pytest.raises(InputError, match="another run"), locked(output):
        pass
    assert not list(tmp_path.iterdir())


def test_the_lock_file_gets_the_umask(tmp_path):
    output, before = tmp_path / "out.jsonl", os.umask(0o002)
    try:
        with locked(output):
            assert (tmp_path / ".out.jsonl.lock").stat().st_mode & 0o777 == 0o664
    finally:
        os.umask(before)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
@pytest.mark.filterwarnings("ignore:flock")
def test_results_are_written_on_a_drive_without_locks(caption, photo, tmp_path, monkeypatch, number):
    fail_locks(monkeypatch, number)
    caption(photo, "--output", output := tmp_path / "out.jsonl")
    assert json.loads(output.read_text())["captions"]
    assert not (tmp_path / ".out.jsonl.lock").exists()


def test_another_fault_of_the_drive_is_not_hidden(tmp_path, monkeypatch):
    fail_locks(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"), locked(tmp_path / "out.jsonl"):
        pass
