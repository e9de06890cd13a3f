import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

FILES = ["jsonl", "json", "coco", "csv", "html", "table"]


@pytest.mark.parametrize("form", [*FILES, "txt"])
@pytest.mark.parametrize("absolute", [False, True])
def test_photos_are_known_from_another_folder_and_after_a_move(run, machine, paint, tmp_path, form, absolute):
    run(os.path.abspath("photos") if absolute else "photos", form, "out")
    os.chdir("photos/sub")
    assert "0 captioned, 4 already done" in run("..", form, "../../out").err
    os.chdir(tmp_path)
    os.rename("work", "moved")
    paint("moved/photos/new.png", 0)  # a copy of a.png, which needs an entry of its own
    assert (run("moved/photos", form, "moved/out").status, machine.seen) == (0, ["moved/photos/new.png"])
    os.rename("moved/photos", "alone")
    assert "0 captioned, 5 already done" in run("alone", form, "moved/out").err


@pytest.mark.parametrize(("form", "output"), [*((form, "out") for form in FILES), ("txt", "out"), ("txt", None)])
def test_a_replaced_photo_is_named_and_not_done(run, paint, form, output):
    run("photos", form, output)
    paint("photos/b.png", 41)
    outcome = run("photos", form, output)
    assert (outcome.status, outcome.err.startswith("error: photos/b.png: has changed")) == (1, True)
    assert "0 captioned, 3 already done" in outcome.err


@pytest.mark.parametrize("form", FILES)
def test_another_photo_of_the_same_name_gets_its_own_entry(run, machine, paint, form):
    run("photos", form, "out")
    paint("other/photos/a.png", 7)
    os.chdir("other")
    assert (run("photos", form, "../out").status, machine.seen) == (0, [os.path.realpath("photos/a.png")])
    assert "red 7" in Path("../out").read_text()
    assert "0 captioned, 1 already done" in run("photos", form, "../out").err


def test_a_copy_of_a_folder_is_captioned_while_the_first_is_there(run):
    run("photos", "jsonl", "out")
    shutil.copytree("photos", "copy")
    assert "4 captioned, 0 failed" in run("copy", "jsonl", "out").err


def test_a_result_says_which_picture_it_is_of(run):
    Path("photos/0.png").write_bytes(b"")
    run("photos", "jsonl", "results/out")
    results = [json.loads(line) for line in Path("results/out").read_text().splitlines()]
    assert [result["path"] for result in results] == [f"../photos/{name}.png" for name in ("a", "b", "c", "sub/a")]
    assert all(r["sha256"] == hashlib.sha256(Path(r["image"]).read_bytes()).hexdigest() for r in results)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("form", ["jsonl", "csv", "txt"])
def test_a_name_that_is_not_utf8_is_known_again(run, paint, form):
    paint(os.fsdecode(b"photos/caf\xe9.png"), 9)
    run("photos", form, "out")
    assert "0 captioned, 5 already done" in run("photos", form, "out").err
