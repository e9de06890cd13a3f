import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from diverse_asg.output.convert import convert
from diverse_asg.output.entries import is_from_model, texts_of
from diverse_asg.output.imports import read_source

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


@pytest.mark.parametrize(("form", "output"), [*((form, "out") for form in FILES), ("txt", "out")])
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


def firsts(path):
    return {entry["image"]: texts_of(entry)[0] for entry in read_source(Path(path)).entries if entry["captions"]}


def texts(folder="."):
    return {path.as_posix(): path.read_text().split("\n")[0] for path in Path(folder).rglob("*.txt")}


def renumber():
    os.replace("photos/b.png", "photos/a.png")
    os.replace("photos/c.png", "photos/b.png")


RENUMBERED = {"photos/a.png": "red 40", "photos/b.png": "red 80", "photos/sub/a.png": "red 120"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,text\n1.png,a dog\n2.png,a pup\n"),
        ("list.jsonl", '{"image": "1.png", "caption": "a dog"}\n{"image": "2.png", "caption": "a pup"}\n'),
    ],
)
def test_names_lead_from_the_folder_of_the_results(run, cli, paint, name, content):
    for red, photo in enumerate(("cats/1.png", "cats/2.png", "dogs/1.png")):
        paint(photo, red)
    Path("dogs", name).write_text(content)
    os.chdir("cats")
    outcome = cli("convert", f"../dogs/{name}", "--format", "txt")
    assert (texts(".."), "error: 2.png: is not at" in outcome.err) == ({"../dogs/1.txt": "a dog"}, True)


def test_names_lead_from_the_working_folder_if_none_does_from_there(run, tmp_path):
    (tmp_path / "sheet.csv").write_text("image,caption\nphotos/b.png,mine\n")
    convert(tmp_path / "sheet.csv", format="txt")
    assert texts() == {"photos/b.txt": "mine"}


@pytest.mark.parametrize("source", ["jsonl", "csv", "imagefolder"])
@pytest.mark.parametrize("form", ["jsonl", "json", "coco", "csv", "imagefolder", "txt"])
def test_converted_captions_follow_renumbered_photos(run, cli, source, form):
    run("photos", source, "source.x")
    renumber()
    outcome = cli("convert", "source.x", "--format", form, *(() if form == "txt" else ("-o", "out.x")))
    assert (outcome.status, outcome.err.startswith("error: photos/a.png: its photo is gone")) == (1, True)
    assert firsts("photos" if form == "txt" else "out.x") == RENUMBERED


def test_so_do_checked_ones(run, cli):
    run("photos", "jsonl", "out")
    renumber()
    cli("check", "out", "-o", "checked.jsonl")
    assert firsts("checked.jsonl") == RENUMBERED
    assert [entry["model_confidence"] for entry in read_source(Path("checked.jsonl")).entries] == [0.9] * 3


@pytest.mark.parametrize("form", ["jsonl", "json", "coco", "csv", "imagefolder"])
def test_so_do_those_of_a_run(run, machine, form):
    run("photos", form, "out.x")
    renumber()
    outcome = run("photos", form, "out.x")
    assert (outcome.status, machine.seen, firsts("out.x")) == (0, [], RENUMBERED)
    assert "their entries go: photos/a.png" in outcome.err
    assert form != "jsonl" or firsts("out.x.replaced") == {"photos/a.png": "red 0"}


@pytest.mark.parametrize("runs_again", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "photo"),
    [
        ("photos/b.png", "photos/z.png", "photos/z"),
        ("photos", "moved", "moved/b"),
        ("photos/b.png", "photos/sub/b.png", "photos/sub/b"),
    ],
)
def test_an_edit_follows_its_photo(run, machine, runs_again, old, new, photo):
    run("photos", "jsonl", "out")
    Path("out").write_text(Path("out").read_text().replace('"text": "red 40"', '"text": "mine"'))
    os.rename(old, new)
    if runs_again:
        assert (run(Path(new).parts[0], "jsonl", "out").status, machine.seen) == (0, [])
        entries = [json.loads(line) for line in Path("out").read_text().splitlines()]
        assert (entries[1]["image"], entries[1]["path"]) == (f"{photo}.png", f"{photo}.png")
        assert list(map(is_from_model, entries)) == [True, False, True, True]
    assert convert("out", format="txt").written == 4
    assert texts()[f"{photo}.txt"] == "mine"


@pytest.mark.parametrize("form", ["csv", "imagefolder"])
def test_rows_that_were_renamed_with_their_photos_stay_with_them(run, form):
    run("photos", form, "out.x")
    renumber()
    rows = [row for row in Path("out.x").read_text().splitlines() if "photos/a.png" not in row]
    Path("out.x").write_text("\n".join(rows).replace("photos/b.", "photos/a.").replace("photos/c.", "photos/b."))
    assert (convert("out.x", format="txt").refused, firsts("photos")) == ([], RENUMBERED)


def test_a_changed_photo_gets_its_captions_only_on_request(run, cli, machine, paint):
    machine.confidences = (0.9, 0.5)
    run("photos/b.png", "jsonl", "out")
    paint("photos/b.png", 40, (8, 6))
    assert "pass --allow-changed" in cli("convert", "out", "--format", "txt").err
    assert texts() == {}
    entry = json.loads(cli("convert", "out", "--format", "json", "--allow-changed").out)
    assert (entry["width"], entry["sha256"]) == (8, hashlib.sha256(Path("photos/b.png").read_bytes()).hexdigest())
    assert [(c["text"], c.get("confidence"), c["alignment"]) for c in entry["captions"]] == [
        ("red 40", None, []),
        ("shade 40", None, []),
    ]


def test_a_missing_photo_is_named(run, cli):
    run("photos", "jsonl", "out")
    os.remove("photos/b.png")
    outcome = cli("convert", "out", "--format", "csv")
    assert outcome.err == "note: these photos are not where the results say: photos/b.png\n4 converted, 0 failed\n"
