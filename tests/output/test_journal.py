import errno
import itertools
import os
from pathlib import Path

import pytest

from diverse_asg.output import journal

FORMATS = ["json", "coco", "csv", "html", "table"]


def run_until_full(run, monkeypatch, form, write_number, share):
    """The disk fills in that write, to the results or to the journal, after that share of its bytes."""
    store, count = journal._store, itertools.count()

    def fill_up(file, content):
        if next(count) == write_number:
            store(file, content[: int(share * len(content))])
            raise OSError(errno.ENOSPC, "No space left on device")
        store(file, content)

    with monkeypatch.context() as patch:
        patch.setattr(journal, "_store", fill_up)
        outcome = run("photos", form, "out")
    assert (outcome.status, outcome.err) == (1, "error: cannot write: No space left on device\n")


@pytest.mark.parametrize("form", FORMATS)
def test_a_run_stopped_in_any_write_resumes_to_the_same_bytes(run, machine, monkeypatch, form):
    run("photos", form, "whole")
    for write_number, share in itertools.product(range(12), (0, 0.5, 1)):  # a header, four photos and a footer
        Path("out").unlink(missing_ok=True)
        run_until_full(run, monkeypatch, form, write_number, share)
        assert run("photos", form, "out").status == 0
        assert Path("out").read_bytes() == Path("whole").read_bytes()
        pieces_listed = (write_number + (share == 1)) // 2
        assert len(machine.seen) == 4 - min(max(pieces_listed - 1, 0), 4)


EDITS = {
    "last line deleted": lambda text: b"".join(text.splitlines(keepends=True)[:-1]),
    "last lines deleted": lambda text: b"".join(text.splitlines(keepends=True)[:-2]),
    "shortened": lambda text: text[:-9],
    "replaced": lambda text: b"mine",
    "added to": lambda text: text + b"mine",
}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_never_taken_for_a_kill(run, monkeypatch, form, stopped, edit):
    run_until_full(run, monkeypatch, form, 8, 0) if stopped else run("photos", form, "out")
    Path("out").write_bytes(edited := EDITS[edit](Path("out").read_bytes()))
    outcome = run("photos", form, "out")
    assert (outcome.status, outcome.err.count("\n"), Path("out").read_bytes()) == (1, 1, edited)


@pytest.mark.parametrize("line", [b"{}", b"[]", b"7", b"\xff", b'{"length": 0, "checksum": 0}'])
@pytest.mark.parametrize("position", [0, 2, 6])
def test_a_damaged_journal_is_named(run, line, position):
    run("photos", "csv", "out")
    before, lines = Path("out").read_bytes(), Path(".out.journal").read_bytes().splitlines(keepends=True)
    Path(".out.journal").write_bytes(b"".join([*lines[:position], line + b"\n", *lines[position:]]))
    outcome = run("photos", "csv", "out")
    assert f".out.journal: line {position + 1} is damaged" in outcome.err
    assert (outcome.status, Path("out").read_bytes()) == (1, before)


def test_a_file_moved_without_its_journal_says_so(run):
    run("photos", "csv", "out")
    os.rename("out", "moved")
    assert "without its hidden .moved.journal" in run("photos", "csv", "moved").err
