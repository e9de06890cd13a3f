import errno
import ntpath
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from diverse_asg.output import text_files


@pytest.mark.parametrize("empty", [b"", b"\r\n", b"\xef\xbb\xbf "])
def test_an_empty_file_is_filled(run, empty):
    Path("photos/b.txt").write_bytes(empty)
    Path("photos/c.txt").write_bytes(b"caf\xe9")
    assert "3 captioned, 1 already done" in run("photos", "txt", None).err
    assert (Path("photos/b.txt").read_text(), Path("photos/c.txt").read_bytes()) == ("red 40\nshade 40\n", b"caf\xe9")


def test_a_read_only_folder_is_skipped_before_it_is_captioned(run, machine, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "photos")  # root may write anywhere
    outcome = run("photos", "txt", None)
    assert (outcome.status, machine.seen, outcome.err.count("read-only")) == (1, ["photos/sub/a.png"], 3)


@pytest.mark.parametrize(("code", "goes_on"), [(errno.EACCES, True), (errno.EROFS, True), (errno.ENOSPC, False)])
def test_only_a_full_disk_stops_the_run(run, monkeypatch, code, goes_on):
    write = text_files.write_bytes

    def refuse(path, *content):
        if path.name == "b.txt":
            raise OSError(code, os.strerror(code))
        write(path, *content)

    monkeypatch.setattr(text_files, "write_bytes", refuse)
    outcome = run("photos", "txt", None)
    assert (outcome.status, os.strerror(code) in outcome.err) == (1, True)
    assert (Path("photos/c.txt").exists(), "photos/b.png: skipped" in outcome.err) == (goes_on, goes_on)


def test_another_photo_for_the_same_file_is_named_until_that_is_deleted(run, paint):
    run("photos", "txt", "out")
    paint("other/a.png", 7)
    assert "other/a.png: has changed, or is another picture" in run("other", "txt", "out").err
    Path("out/a.txt").unlink()
    assert (run("other", "txt", "out").status, run("other", "txt", "out").status) == (0, 0)
    assert Path("out/a.txt").read_text() == "red 7\nshade 7\n"


def test_photos_on_several_drives_are_mirrored_under_their_drives(monkeypatch):
    monkeypatch.setattr(text_files, "os", SimpleNamespace(path=ntpath, sep="\\"))
    photos = [r"C:\photos\a.jpg", r"D:\photos\a.jpg", r"\\nas\share\a.jpg"]
    root = text_files.common_folder(photos)
    mirrored = [text_files.mirrored(photo, root) for photo in photos]
    assert mirrored == [r"C\photos\a.jpg", r"D\photos\a.jpg", r"nas\share\a.jpg"]
