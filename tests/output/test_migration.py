"""The files in releases/ were written by those releases' own code, with a stand-in for the model."""

import json
import os
from itertools import product
from pathlib import Path

import pytest

from diverse_asg.output.convert import convert
from diverse_asg.output.entries import texts_of
from diverse_asg.output.imports import read_source
from diverse_asg.web.edits import reverted
from diverse_asg.web.history import Tab
from diverse_asg.web.review import Review

OLD = ["old one", "old two"]
FILES = [(name, form) for name in ("0.1", "0.2") for form in ("jsonl", "json", "coco", "csv")]
FILES += [("0.2", "imagefolder"), *(("0.3", form) for form in ("jsonl", "json", "coco", "csv", "imagefolder"))]
READABLE, FILES = FILES, [*FILES, ("0.2", "coco-results"), ("0.3", "coco-results")]
KILLED = [pair for pair in FILES if pair != ("0.2", "jsonl")]


@pytest.fixture
def go_on(run):
    def go_on(photos, form, output, *options):
        return run(photos, form, output, *options, *(("--ids", "ids.json") if form == "coco-results" else ()))

    return go_on


def said(path):
    return [texts_of(entry) for entry in read_source(Path(path)).entries]


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "file"),
    [("0.1", "finished"), *product(("0.2", "0.3"), ("finished", "reviewed")), ("0.3", "checked")],
)
def test_jsonl_opens_whole(release, name, file):
    release(name)
    convert(f"{file}.jsonl", "back.jsonl")
    for old, new in zip(lines(f"{file}.jsonl"), lines("back.jsonl"), strict=True):
        assert {key: new[key] for key in old if key != "diversity"} | {"diversity": old["diversity"]} == old


@pytest.mark.parametrize(("name", "form"), READABLE)
def test_every_format_opens_whole_from_any_folder(release, tmp_path, name, form):
    release(name)
    os.chdir("." if name == "0.1" else tmp_path)
    convert(tmp_path / "work" / f"finished.{form}", "back.jsonl")
    last = lines("back.jsonl")[-1]
    assert (said("back.jsonl"), last["width"], last["path"].endswith("photos/sub/a.png")) == ([OLD] * 4, 16, True)
    if name == "0.3" or (name == "0.2" and form != "imagefolder"):
        assert ([c["confidence"] for c in last["captions"]], last["notes"]) == ([0.9, 0.4], ["a note"])


@pytest.mark.parametrize(("name", "form"), READABLE)
def test_a_finished_file_stays_as_it_is_wherever_it_moves_and_follows_its_photos(release, run, tmp_path, name, form):
    release(name)
    before = Path(f"finished.{form}").read_bytes()
    os.chdir(tmp_path)
    os.rename("work", "moved")
    assert "0 captioned, 4 already done" in run("moved/photos", form, f"moved/finished.{form}").err
    assert Path(f"moved/finished.{form}").read_bytes() == before
    os.rename("moved/photos", "photos")
    os.chdir("photos")
    assert "4 photos have moved" in run(".", form, f"../moved/finished.{form}").err
    found = [(entry["path"], texts_of(entry)) for entry in read_source(Path(f"../moved/finished.{form}")).entries]
    assert found == [(f"../photos/{photo}.png", OLD) for photo in ("a", "b", "c", "sub/a")]


def test_full_paths_are_known_after_a_move(release, run):
    release("0.1")
    Path("out").write_text(Path("killed.jsonl").read_text().replace('"photos/', '"/gone/work/photos/'))
    assert "2 captioned, 2 already done" in run("photos", "jsonl", "out").err


@pytest.mark.parametrize(("name", "form"), [*KILLED, ("0.1", "txt"), ("0.3", "txt")])
def test_a_killed_run_goes_on_with_the_model_that_took_the_place_of_its_own(release, go_on, machine, name, form):
    release(name)
    outcome = go_on("photos", form, f"killed.{form}")
    assert (outcome.status, machine.seen) == (0, ["photos/c.png", "photos/sub/a.png"])
    assert ("begun with the fast model" if name == "0.1" else "earlier release's model") in outcome.err
    assert "0 captioned, 4 already done" in go_on("photos", form, f"killed.{form}").err
    if form != "txt":
        assert said(f"killed.{form}") == [OLD, OLD, ["red 80", "shade 80"], ["red 120", "shade 120"]]
        assert not any(Path(f".killed.{form}.{kind}").exists() for kind in ("journal", "pending"))


@pytest.mark.parametrize(("name", "form"), [*FILES, ("0.1", "txt"), ("0.2", "txt"), ("0.3", "txt")])
def test_a_photo_is_redone_and_other_options_are_refused(release, go_on, name, form):
    release(name)
    assert go_on("photos/sub/a.png", form, path := f"finished.{form}", "--redo", "--prefix", "new").status == 0
    assert "0 captioned, 4 already done" in go_on("photos", form, path).err
    assert "prefix was empty, now new" in go_on("photos", form, path, "--prefix", "new").err
    if form == "txt":
        assert [Path(path, file).read_text()[:7] for file in ("a.txt", "sub/a.txt")] == ["old one", "new red"]
        assert Path(path, "sub/a.txt.replaced").exists() == (name == "0.1")  # which recorded no checksums
    else:
        assert said(path) == [OLD, OLD, OLD, ["new red 120", "new shade 120"]]


@pytest.mark.parametrize("form", ["html", "table"])
def test_a_store_lets_what_cannot_be_read_back_go_on(release, run, paint, form):
    release("0.3")
    paint("photos/d.png", 7)
    assert "1 captioned, 4 already done" in run("photos", form, f"finished.{form}").err
    assert Path(f"finished.{form}").read_text().count("a note") == 4


def test_the_stores_of_txt_files_open_whole(release):
    release("0.3")
    convert("photos", "back.jsonl")
    assert [entry["captions"] for entry in lines("back.jsonl")] == [e["captions"] for e in lines("finished.jsonl")]


def test_a_review_is_undone(release):
    release("0.3")
    Review(Path("reviewed.jsonl")).reverse("undo", Tab("", frozenset()), reverted)
    assert Path("reviewed.jsonl").read_bytes() == Path("finished.jsonl").read_bytes()


@pytest.mark.parametrize("edited", ["metadata.jsonl", "train/metadata.jsonl"])
def test_an_edit_counts_in_either_of_the_two_files_that_held_a_splits_caption(release, edited):
    release("0.3")
    file = Path("set", edited)
    file.write_text(file.read_text().replace('a.png", "text": "old one"', 'a.png", "text": "mine"'))
    found = {entry["path"]: texts_of(entry) for entry in read_source(Path("set")).entries}
    assert found == {"train/a.png": ["mine", "old two"], "train/b.png": OLD, "test/c.png": OLD}


def test_the_next_run_leaves_each_caption_of_a_split_in_one_file(release, run):
    release("0.3")
    assert "0 captioned, 3 already done" in run("set", "imagefolder", "set").err
    assert (Path("set/metadata.jsonl").exists(), said("set"), list(Path().rglob("*.replaced"))) == (
        False,
        [OLD] * 3,
        [],
    )


def test_txt_beside_the_photos(release, run, paint):
    release("0.2")
    assert run("photos", "txt", None).status == 0
    assert "prefix was another, now sks" in run("photos", "txt", None, "--prefix", "sks").err
    paint("photos/a.png", 1)
    assert "photos/a.png: has changed" in run("photos", "txt", None).err
    Path("photos/b.txt").write_text("mine\n")
    run("photos", "txt", None, "--overwrite")
    assert {path.name: path.read_text() for path in Path().rglob("*.replaced")} == {"b.txt.replaced": "mine\n"}


@pytest.mark.parametrize("name", ["0.1", "0.2"])
@pytest.mark.parametrize("file", ["finished.html", "killed.table"])
def test_what_cannot_be_read_back_is_kept_as_a_copy(release, run, name, file):
    release(name)
    before, form = Path(file).read_bytes(), file.partition(".")[2]
    assert (run("photos/a.png", form, file, "--redo").status, Path(file).read_bytes()) == (1, before)
    assert "4 captioned, 0 failed" in run("photos", form, file).err
    assert Path(f"{file}.replaced").read_bytes() == before


@pytest.mark.parametrize("name", ["0.1", "0.2"])
def test_an_edited_file_is_left(release, run, name):
    release(name)
    file = Path("finished.csv")
    file.write_bytes(edited := file.read_bytes().replace(b"old one", b"my words", 1))
    assert ("was edited" in run("photos", "csv", file).err, file.read_bytes()) == (True, edited)
    changed, untouched, *_ = (entry["captions"][0] for entry in read_source(file).entries)
    assert (changed.get("confidence"), untouched.get("confidence")) == (None, 0.9 if name == "0.2" else None)


def test_text_after_the_last_whole_photo_is_kept(release, run):
    release("0.1")
    before = Path("killed.csv").read_bytes()
    run("photos", "csv", "killed.csv")
    assert Path("killed.csv.replaced").read_bytes() == before


def test_a_photo_of_another_size_is_named(release, run, paint):
    release("0.1")
    paint("photos/b.png", 40, (20, 12))
    assert "photos/b.png: has changed" in run("photos", "csv", "finished.csv").err
