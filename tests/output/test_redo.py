import itertools
import json
import os
from pathlib import Path

import pytest

from diverse_asg.output import store, stored_file

FILES = ["jsonl", "json", "coco", "csv", "html", "table", "imagefolder"]
OUT = Path("out.x")
NEW = ("--redo", "--prefix", "new")


def texts(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in Path(folder).rglob("*.txt*")}


def firsts(path=OUT):
    return [json.loads(line)["captions"][0]["text"] for line in path.read_text("utf-8-sig").splitlines() if line]


@pytest.mark.parametrize("form", FILES)
def test_one_entry_changes_where_it_stands_and_the_first_command_goes_on(run, machine, paint, form):
    run("photos", form, OUT)
    before = OUT.read_text().splitlines()
    OUT.chmod(0o640)
    os.chdir("photos")
    assert (run("b.png", form, ".." / OUT, *NEW, "--model", "fast").status, machine.seen) == (0, ["b.png"])
    os.chdir("..")
    changed = [(old, new) for old, new in zip(before, OUT.read_text().splitlines(), strict=True) if old != new]
    assert "new red 40" in "".join(new for _, new in changed)
    assert not any(f"red {other}" in old for old, _ in changed for other in (0, 80, 120))
    assert OUT.stat().st_mode & 0o777 == 0o640
    assert form == "html" or OUT.read_text().count("photos/b.png") == "".join(before).count("photos/b.png")
    paint("photos/d.png", 7)
    assert "1 captioned, 4 already done" in run("photos", form, OUT).err
    assert "new red 40" in OUT.read_text()
    assert "prefix was empty, now new" in run("photos", form, OUT, *NEW[1:]).err


@pytest.mark.parametrize("form", FILES[2:])
@pytest.mark.parametrize("work", [0, 1e9])
def test_changed_and_new_photos_end_as_in_a_fresh_run(run, paint, monkeypatch, form, work):
    monkeypatch.setattr(stored_file, "WORK_PER_SAVE", work)
    run("photos", form, OUT)
    paint("photos/b.png", 41, (20, 10))
    paint("photos/sub/b.png", 7)
    assert "pass --redo" in run("photos/b.png", form, OUT).err
    assert run("photos", form, OUT, "--redo", "photos/b.png").status == 0
    run("photos", form, "fresh.x")
    assert sorted(OUT.read_bytes()) == sorted(Path("fresh.x").read_bytes())
    assert "0 captioned, 5 already done" in run("photos", form, OUT).err


@pytest.mark.parametrize("form", FILES)
def test_a_kill_at_any_step_leaves_every_photo_its_old_or_new_entry(run, monkeypatch, form):
    class Killed(BaseException):
        pass

    def dying(call, steps):
        def step(*arguments):
            if next(steps) == 0:
                raise Killed
            return call(*arguments)

        return step

    monkeypatch.setattr(stored_file, "WORK_PER_SAVE", 0)
    for fatal in itertools.count():
        run("photos", form, OUT, "--overwrite")
        steps = itertools.count(fatal, -1)
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying(os.replace, steps))
            patch.setattr(os, "fsync", dying(os.fsync, steps))
            try:
                run("photos/b.png", form, OUT, "photos/c.png", *NEW)
                break
            except Killed:
                pass
        assert all(f"shade {red}" in OUT.read_text() for red in (0, 40, 80, 120))
        assert "0 captioned, 4 already done" in run("photos", form, OUT).err
        assert all(f"shade {red}" in OUT.read_text() for red in (0, 40, 80, 120))
        stored = store.ResultStore(OUT if form == "jsonl" else store.hidden(OUT, "store")).entries()
        assert all(entry["captions"][0]["text"] in OUT.read_text() for entry in stored)
    assert fatal >= 6


@pytest.mark.parametrize(
    "edit",
    [
        lambda result: result["captions"][0].update(text="mine", alignment=[], edited=True),
        lambda result: result["captions"][1].update(text="typed in an editor"),
        lambda result: result.update(captions=[]),
        lambda result: result.update(tags=["mine"]),
    ],
)
def test_a_persons_line_is_kept_aside_with_a_note_and_others_keep_their_bytes(run, paint, edit):
    run("photos", "jsonl", OUT)
    first, second, *others = OUT.read_text().splitlines()
    edit(edited := json.loads(second))
    start, end = f"\ufeff{first.replace('red 0', 'rosé')}\r\n\r\n".encode(), "\r\n".join(others).encode()
    OUT.write_bytes(start + json.dumps(edited).encode() + b"\r\n" + end)
    paint("photos/d.png", 7)
    outcome = run("photos/d.png", "jsonl", OUT, "photos/b.png", *NEW)
    assert "photos/b.png: a person had edited its entry, which is now in out.x.replaced" in outcome.err
    assert json.loads(Path("out.x.replaced").read_text()) == edited
    assert (OUT.read_bytes().startswith(start), end in OUT.read_bytes()) == (True, True)
    assert firsts() == ["rosé", "new red 40", "red 80", "red 120", "new red 7"]
    assert "person" not in run("photos/c.png", "jsonl", OUT, *NEW).err


def test_an_edit_during_a_redo_stays(run, machine):
    run("photos", "jsonl", OUT)
    edited, caption_many = OUT.read_bytes().replace(b"red 80", b"my own words"), machine.caption_many
    machine.caption_many = lambda *images, **options: OUT.write_bytes(edited) and caption_many(*images, **options)
    outcome = run("photos/b.png", "jsonl", OUT, *NEW)
    assert (outcome.status, "has changed since it was read" in outcome.err, OUT.read_bytes()) == (1, True, edited)


def test_an_edit_of_an_export_during_a_run_is_copied_aside(run, machine):
    run("photos/sub", "csv", OUT)
    edited, caption_many = OUT.read_bytes().replace(b"red 120", b"my own words"), machine.caption_many
    machine.caption_many = lambda *images, **options: OUT.write_bytes(edited) and caption_many(*images, **options)
    assert "is kept in out.x.replaced" in run("photos", "csv", OUT).err
    assert (Path("out.x.replaced").read_bytes(), OUT.read_text().count("shade")) == (edited, 4)


def test_a_persons_captions_in_an_export_are_kept_in_one_copy_of_its_format(run, cli, monkeypatch):
    monkeypatch.setattr(stored_file, "WORK_PER_SAVE", 0)
    Path("mine.csv").write_text("image,caption\nphotos/a.png,my first\nphotos/b.png,my second\n")
    cli("convert", "mine.csv", "-o", "out.csv")
    before = Path("out.csv").read_bytes()
    assert "is kept in out.csv.replaced\n" in run("photos", "csv", "out.csv", *NEW).err
    assert [copy.read_bytes() for copy in Path().glob("*.replaced")] == [before]


def test_an_edited_csv_is_refused(run):
    run("photos", "csv", OUT)
    OUT.write_bytes(edited := OUT.read_bytes().replace(b"red 40", b"mine"))
    assert ("was edited" in run("photos/b.png", "csv", OUT, *NEW).err, OUT.read_bytes()) == (True, edited)


def test_a_full_disk_or_a_damaged_photo_leaves_the_old_entry(run, monkeypatch):
    def fill_up(*_):
        raise OSError(28, "No space left on device")

    run("photos", "jsonl", OUT)
    before = OUT.read_bytes()
    Path("photos/b.png").write_text("no picture")
    monkeypatch.setattr(store, "_write", fill_up)
    assert [run(f"photos/{name}.png", "jsonl", OUT, *NEW).status for name in "bc"] == [1, 1]
    assert OUT.read_bytes() == before


@pytest.mark.parametrize("output", [None, "out"])
def test_txt_finds_the_photos_own_file_and_keeps_a_persons_words(run, paint, output):
    run("photos", "txt", output)
    folder = Path(output or "photos")
    (folder / "b.txt").write_text("mine")
    before = texts(folder)
    paint("photos/sub/a.png", 121)
    assert run("photos/sub/a.png", "txt", output, *NEW).err == ""
    assert "b.txt.replaced" in run("photos/b.png", "txt", output, *NEW).err
    new = {"sub/a.txt": "new red 121\nnew shade 121\n", "b.txt": "new red 40\nnew shade 40\n"}
    assert texts(folder) == before | new | {"b.txt.replaced": "mine\n"}
    assert "0 captioned, 4 already done" in run("photos", "txt", output).err


@pytest.mark.parametrize(("photo", "output"), [("photos/a.bmp", None), ("other/a.png", "out")])
def test_txt_of_another_picture_stays(run, paint, photo, output):
    run("photos", "txt", output)
    before = texts(".")
    paint(photo, 7)
    assert ("is of another picture" in run(photo, "txt", output, *NEW).err, texts(".")) == (True, before)


@pytest.mark.parametrize(("form", "output"), [("jsonl", OUT), ("csv", OUT), ("txt", None)])
def test_redone_photos_suit_their_own_options_and_the_first_but_no_others(run, form, output):
    run("photos", form, output)
    for prefix in ("newer", "new"):
        run("photos", form, output, "--redo", "--prefix", prefix)
    assert [run("photos", form, output, "--prefix", prefix).status for prefix in ("", "new", "other")] == [0, 0, 1]


@pytest.mark.parametrize(("output", "more"), [(None, ()), ("-", ()), (OUT, ("--overwrite",))])
def test_wrong_usage(run, output, more):
    assert run("photos", "jsonl", output, "--redo", *more).status == 2
