"""An export and its hidden store, through kills, full disks and edits."""

import errno
import itertools
import os
from pathlib import Path

import pytest

from diverse_asg.output import stored_file

FORMATS = ["json", "coco", "csv", "html", "table", "imagefolder"]


class Failing:
    """A file whose writes fail once `room` bytes have gone to all such files."""

    def __init__(self, file, room):
        self.file, self.room = file, room

    def __getattr__(self, name):
        return getattr(self.file, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()

    def write(self, content):
        self.file.write(content[: max(self.room[0], 0)])
        self.room[0] -= len(content)
        if self.room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    def writelines(self, pieces):
        for piece in pieces:
            self.write(piece)


@pytest.fixture
def run_until_full(run, monkeypatch):
    monkeypatch.setattr(stored_file, "WORK_PER_SAVE", 0)

    def run_until_full(form, size):
        room, open_file = [size], Path.open

        def limited(path, mode="r", *others, **options):
            file = open_file(path, mode, *others, **options)
            return file if mode.startswith("r") else Failing(file, room)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", limited)
            return run("photos", form, "out.x"), size - room[0]

    return run_until_full


def clear():
    for path in Path().glob("*out.x*"):
        path.unlink()


@pytest.mark.parametrize("form", ["jsonl", *FORMATS])
def test_a_disk_that_fills_at_any_byte_resumes_to_the_same_file(run, run_until_full, machine, form):
    _, size = run_until_full(form, 10**9)
    whole = Path("out.x").read_bytes()
    for room in range(0, size, size // 13):
        clear()
        outcome, _ = run_until_full(form, room)
        assert (outcome.status, outcome.err) == (1, "error: cannot write: No space left on device\n")
        done = len(machine.seen)
        assert (run("photos", form, "out.x").status, Path("out.x").read_bytes()) == (0, whole)
        assert done + len(machine.seen) <= 5  # only the photo that was being written is done twice
        assert form == "jsonl" or sorted(path.name for path in Path().glob("*out.x*")) == [".out.x.store", "out.x"]


@pytest.mark.parametrize("options", [(), ("--overwrite",)])
def test_a_kill_at_any_step_is_never_taken_for_an_edit(run, monkeypatch, options):
    class Killed(BaseException):
        pass

    def dying(call, steps):
        def step(*arguments):
            if next(steps) <= 0:  # and so does whatever would tidy up
                raise Killed
            return call(*arguments)

        return step

    monkeypatch.setattr(stored_file, "WORK_PER_SAVE", 0)
    for fatal in itertools.count():
        clear()
        run("photos/sub", "csv", "out.x")
        steps = itertools.count(fatal, -1)
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying(os.replace, steps))
            patch.setattr(os, "fsync", dying(os.fsync, steps))
            try:
                run("photos", "csv", "out.x", *options)
                break
            except Killed:
                pass
        assert (run("photos", "csv", "out.x").status, Path("out.x").read_text().count("shade")) == (0, 4)
        assert not list(Path().glob("*.replaced"))
    assert fatal >= 9


EDITS = {
    "last line deleted": lambda text: b"".join(text.splitlines(keepends=True)[:-1]),
    "shortened": lambda text: text[:-9],
    "replaced": lambda text: b"mine",
    "added to": lambda text: text + b"mine",
}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_left_and_on_request_copied_aside(run, monkeypatch, form, edit):
    monkeypatch.setattr(stored_file, "WORK_PER_SAVE", 0)  # so that a shortened file may equal an earlier export
    run("photos", form, "out.x")
    Path("out.x").write_bytes(edited := EDITS[edit](Path("out.x").read_bytes()))
    outcome = run("photos", form, "out.x")
    assert (outcome.status, outcome.err.count("\n"), Path("out.x").read_bytes()) == (1, 1, edited)
    assert "is kept in out.x.replaced" in run("photos", form, "out.x", "--overwrite").err
    assert Path("out.x.replaced").read_bytes() == edited


@pytest.mark.parametrize("line", [b"{}", b"[]", b"7", b"\xff"])
def test_a_damaged_store_is_named(run, line):
    run("photos", "csv", "out")
    before, store = Path("out").read_bytes(), Path(".out.store")
    store.write_bytes(store.read_bytes().replace(b"\n", b"\n" + line + b"\n", 1))
    outcome = run("photos", "csv", "out")
    assert (outcome.status, ".out.store: line 2 is not" in outcome.err, Path("out").read_bytes()) == (1, True, before)


def test_a_file_resumes_when_it_is_moved_with_its_store(run):
    run("photos", "csv", "out")
    os.rename("out", "moved")
    assert "without its hidden .moved.store" in run("photos", "csv", "moved").err
    os.rename(".out.store", ".moved.store")
    assert "0 captioned, 4 already done" in run("photos", "csv", "moved").err
    assert "format was csv, now coco" in run("photos", "coco", "moved").err


def test_a_deleted_file_is_made_anew_from_what_still_holds(run, machine, paint):
    def again(photos, *options):
        Path("out").unlink()
        assert run(photos, "csv", "out", *options).status == 0
        return machine.seen, Path("out").read_text().count("shade")

    run("photos", "csv", "out")
    assert again("photos") == ([], 4)
    paint("photos/b.png", 41)
    assert again("photos") == (["photos/b.png"], 4)
    assert again("photos/sub") == ([], 1)
    assert again("photos/sub", "--prefix", "new") == (["photos/sub/a.png"], 1)
