"""Release 0.1 wrote the files in release_0_1 with `caption photos -n 2`; a full disk stopped the `killed` in c.png."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from diverse_asg.evaluation.results_file import read_results
from diverse_asg.result import Result

FILES = ["jsonl", "json", "coco", "csv", "html", "table"]
LEFT = ["photos/c.png", "photos/sub/a.png"]


@pytest.fixture(autouse=True)
def released(run):
    shutil.copytree(Path(__file__).parent / "release_0_1", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("form", FILES)
def test_a_finished_file_is_known_wherever_it_moves_and_stays_as_it_is(run, tmp_path, form):
    before = Path(f"finished.{form}").read_bytes()
    assert "0 captioned, 4 already done" in run("photos", form, f"finished.{form}").err
    os.chdir(tmp_path)
    os.rename("work", "moved")
    assert "0 captioned, 4 already done" in run("moved/photos", form, f"moved/finished.{form}").err
    os.rename("moved/photos", "photos")
    os.chdir("photos")
    assert "holds 4 of these under other paths" in run(".", form, f"../moved/finished.{form}").err
    assert Path(f"../moved/finished.{form}").read_bytes() == before


def test_full_paths_are_known_after_a_move(run):
    Path("out").write_text(Path("killed.jsonl").read_text().replace('"photos/', '"/gone/work/photos/'))
    assert "2 captioned, 2 already done" in run("photos", "jsonl", "out").err
    assert list(read_results(Path("out")))[2:] == LEFT


@pytest.mark.parametrize("form", [*FILES, "txt"])
def test_a_killed_run_goes_on_with_the_fast_model(run, machine, form):
    outcome = run("photos", form, f"killed.{form}")
    assert (outcome.status, machine.seen, "begun with the fast model" in outcome.err) == (0, LEFT, True)
    assert "0 captioned, 4 already done" in run("photos", form, f"killed.{form}").err
    if form in ("jsonl", "json", "coco"):
        firsts = [" ".join(said[0]) for said in read_results(Path(f"killed.{form}")).values()]
        assert firsts == ["old one", "old one", "red 80", "red 120"]


def test_a_csv_keeps_its_four_columns(run):
    run("photos", "csv", "killed.csv")
    rows = list(csv.reader(Path("killed.csv").read_text().splitlines()))
    assert ({len(row) for row in rows}, len(rows)) == ({4}, 9)
    assert Path("killed.csv.cut").read_bytes() == b'"photos/c.png",1,"old one",0.5\r\n"photos/c.p\n'


@pytest.mark.parametrize("form", FILES[1:])
def test_a_finished_file_grows(run, machine, paint, form):
    paint("photos/d.png", 7)
    assert (run("photos", form, f"finished.{form}").status, machine.seen) == (0, ["photos/d.png"])
    text = Path(f"finished.{form}").read_text()
    assert (text.count("photos/"), "red 7" in text) == (10 if form == "csv" else 6 if form == "json" else 5, True)


@pytest.mark.parametrize("name", ["finished.csv", "killed.csv"])
def test_deleted_rows_stay_deleted(run, name):
    Path(name).write_bytes(edited := b"".join(Path(name).read_bytes().splitlines(keepends=True)[:-1]))
    assert ("was edited" in run("photos", "csv", name).err, Path(name).read_bytes()) == (True, edited)


def test_a_photo_of_another_size_is_named(run, paint):
    paint("photos/b.png", 40, (20, 12))
    assert "photos/b.png: has changed" in run("photos", "csv", "finished.csv").err


def test_results_load():
    [first, *_] = json.loads(Path("finished.json").read_text())
    assert Result.from_dict(first).to_dict() | {"settings": first["settings"]} == first
