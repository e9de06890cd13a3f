import errno
import hashlib
import json
import ntpath
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from diverse_asg.output import text_files
from diverse_asg.output.convert import convert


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


def read_back():
    convert("photos", "back.jsonl", overwrite=True)
    return {entry["image"]: entry for entry in map(json.loads, Path("back.jsonl").read_text().splitlines())}


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_a_file_belongs_to_the_resized_photo_beside_it(run, machine, paint):
    run("photos", "txt", None)
    paint("photos/b.png", 40, (8, 6))
    entry = read_back()["photos/b.png"]
    assert (entry["width"], entry["height"], entry["sha256"]) == (8, 6, digest("photos/b.png"))
    assert {c["text"]: c["graph"]["objects"][0]["box"][2:] for c in entry["captions"]} == {
        "red 40": [8, 6],
        "shade 40": [8, 6],
    }
    outcome = run("photos", "txt", None)
    assert (outcome.status, machine.seen, "note: photos/b.png: has changed" in outcome.err) == (0, [], True)


@pytest.mark.parametrize("runs_again", [False, True])
def test_renamed_pairs_keep_all_that_is_known_of_them(run, machine, runs_again):
    machine.confidences = (0.9, 0.5)
    run("photos", "txt", None)
    for old, new in ("az", "ba", "cb"):
        for suffix in (".png", ".txt"):
            os.rename(f"photos/{old}{suffix}", f"photos/{new}{suffix}")
    if runs_again:
        assert run("photos", "txt", None).err.startswith("0 captioned, 4 already done")
    for name, red in {"a": 40, "b": 80, "z": 0}.items():
        entry = read_back()[f"photos/{name}.png"]
        found = entry["sha256"], entry["captions"][0]["text"], entry["captions"][0]["confidence"]
        assert found == (digest(f"photos/{name}.png"), f"red {red}", 0.9)


@pytest.mark.parametrize("output", [None, "out"])
def test_a_renamed_photo_takes_its_file_along(run, machine, output):
    run("photos", "txt", output)
    Path(output or "photos", "b.txt").write_text("mine")
    os.rename("photos/b.png", "photos/z.png")
    assert (run("photos", "txt", output).status, machine.seen) == (0, [])
    assert {path.name: path.read_text() for path in Path(output or "photos").glob("[bz].txt")} == {"z.txt": "mine"}


def holding(word):
    return [path.name for path in Path("photos").rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


@pytest.mark.parametrize(("form", "output"), [("txt", None), ("imagefolder", "photos"), ("coco", "photos/all.json")])
def test_a_name_that_was_taken_out_leaves_the_folder(run, form, output):
    run("photos/b.png", "jsonl", "out.jsonl", "--prefix", "Anna", "--subject", "Anna")
    entry = json.loads(Path("out.jsonl").read_text())
    entry["captions"][0]["graph"]["objects"][0]["label"] = "Anna"
    Path("out.jsonl").write_text(json.dumps(entry))
    convert("out.jsonl", output, format=form)
    assert len(holding("Anna")) == 2
    Path("out.jsonl").write_text(json.dumps(entry).replace('"text": "Anna', '"text": "a woman'))
    convert("out.jsonl", output, format=form, overwrite=True)
    assert [name for name in holding("Anna") if not name.endswith(".replaced")] == []
    assert "1 already done" in run("photos/b.png", form, output, "--prefix", "Anna", "--subject", "Anna").err


@pytest.mark.parametrize("change", [lambda file: file.write_text("a woman"), Path.unlink])
def test_so_it_does_if_it_was_taken_out_of_the_file(run, change):
    run("photos/b.png", "txt", None, "--prefix", "Anna")
    change(Path("photos/b.txt"))
    run("photos/a.png", "txt", None)
    assert holding("Anna") == []


def test_and_after_a_redo(run):
    run("photos/b.png", "txt", None, "--prefix", "Anna")
    run("photos/b.png", "txt", None, "--redo")
    assert holding("Anna") == []
    assert "1 already done" in run("photos/b.png", "txt", None, "--prefix", "Anna").err
