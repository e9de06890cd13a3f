"""Files as people save them."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest

from diverse_asg import InputError
from diverse_asg.evaluation.inputs import read_results
from diverse_asg.output.convert import convert
from diverse_asg.output.entries import texts_of
from diverse_asg.output.imports import read_source


def said(path):
    return [texts_of(entry) for entry in read_source(Path(path)).entries]


@pytest.mark.parametrize(
    "text",
    [
        ",image,rank,caption\n0,a.jpg,1,a cup\n1,a.jpg,2,a spoon\n",
        "Caption,Image,Rank,Checked by\na spoon,a.jpg,2.0,x\na cup,a.jpg,1.0,x\n",
        "image,caption,score\na.jpg,a cup,NA\na.jpg,a spoon,nan\n",
        "sep=;\nimage;rank;caption\na.jpg;1;a cup\na.jpg;2;a spoon\n",
        "Batch one,,\n,,\nimage,rank,caption\na.jpg,1,a cup\n,,\na.jpg,2,a spoon\n",
        'image, caption\na.jpg, "a cup"\nimage, caption\n a.jpg , a spoon',
        "file_name\ttext\t\r\na.jpg\ta cup\t\r\na.jpg\ta spoon\t\r\n",
    ],
)
def test_a_sheet_is_read_by_its_headers(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8-sig", newline="")
    assert said(tmp_path / "a.csv") == [["a cup", "a spoon"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,rank,caption\na.jpg,1,a cup, with a spoon\n", "row 2 has more cells"),
        ("image,caption,\na.jpg,a cup, with a spoon\n", "row 2 has more cells"),
        ("image,caption,score\na.jpg,a cup, with a spoon\n", "row 2 has 'with a spoon' as its score"),
        ('Title\nimage,rank,caption\na.jpg,1,"a\ncup"\n,2,a spoon\n', "row 4 names no picture"),
        ("image,rank,caption\na.jpg,1\n", "row 2 is not a whole row"),
        ("image,caption,Caption\na.jpg,a,b\n", "names the column caption twice"),
    ],
)
def test_an_ambiguous_row_is_named(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        said(tmp_path / "a.csv")


def test_every_kind_of_caption_file_is_read_and_one_in_another_encoding_is_skipped(run, cli):
    for name, encoding in {
        "a.TXT": "utf-8",
        "b.caption": "utf-8-sig",
        "c.txt": "cp1252",
        "sub/a.txt": "utf-16",
    }.items():
        Path("photos", name).write_text("a café\n", encoding)
    outcome = cli("convert", "photos", "--format", "csv")
    assert (outcome.status, outcome.out.count("a café"), "2 converted, 2 failed" in outcome.err) == (1, 2, True)
    assert "photos/c.txt: not UTF-8" in outcome.err
    assert list(read_results(Path("photos"))) == ["photos/a.png", "photos/b.png"]
    assert "0 captioned, 4 already done" in run("photos", "txt", None).err
    run("photos/a.png", "txt", None, "--overwrite")
    assert [Path("photos", name).read_text()[:5] for name in ("a.TXT", "a.TXT.replaced")] == ["red 0", "a caf"]


def test_results_that_went_through_pandas(run, cli):
    run("photos", "jsonl", "out.jsonl")
    before, frame = said("out.jsonl"), pd.read_json("out.jsonl", lines=True)
    frame.loc[1, "reviewed"] = 1.0
    frame.loc[2, ["sha256", "notes", "diversity"]] = None
    frame.astype({"version": float, "width": float}).to_json("out.jsonl", orient="records", lines=True)
    assert said("out.jsonl") == before
    assert "0 captioned, 4 already done" in run("photos", "jsonl", "out.jsonl").err
    outcome = cli("convert", "out.jsonl", "--format", "csv", "--reviewed-only")
    assert (outcome.err, outcome.out.count("photos/b.png")) == (
        "1 converted, 3 left out as not reviewed, 0 failed\n",
        2,
    )


@pytest.mark.parametrize(
    ("edit", "with_store", "without"),
    [
        ({"captions": ["mine", "shade 0"]}, ["mine", "shade 0"], ["red 0", "mine", "shade 0"]),
        ({"captions": ["red 0", "mine"]}, ["red 0", "mine"], ["red 0", "mine"]),
        ({"captions": []}, [], ["red 0"]),
        ({"text": "mine"}, ["mine", "shade 0"], ["mine", "red 0", "shade 0"]),
        ({"text": "mine", "captions": ["yours"]}, ["mine", "yours"], ["mine", "yours"]),
        ({"captions": None}, ["red 0"], ["red 0"]),
    ],
)
def test_an_edit_of_either_column_of_an_imagefolder_counts(run, edit, with_store, without):
    run("photos/a.png", "imagefolder", "photos")
    file = Path("photos/metadata.jsonl")
    file.write_text(json.dumps(json.loads(file.read_text()) | edit))
    assert said(file) == said("photos") == [with_store]
    Path("photos/.metadata.jsonl.store").unlink()
    assert said(file) == [without]


@pytest.mark.parametrize("key", ["image_id", "file_name", "annotations", "check", "exported", "thumbnail"])
def test_a_key_that_a_person_added_is_theirs(run, cli, key):
    run("photos/a.png", "jsonl", "out.jsonl")
    Path("out.jsonl").write_text(json.dumps({key: "mine"} | json.loads(Path("out.jsonl").read_text())))
    assert json.loads(cli("convert", "out.jsonl", "--format", "jsonl").out)[key] == "mine"
    assert "3 captioned, 1 already done" in run("photos", "jsonl", "out.jsonl").err


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("keys", [("file_name", "caption"), ("file_name", "prompt"), ("image", "text")])
def test_someone_elses_metadata_is_read_with_its_further_columns(run, keys):
    further = {"license": "CC-BY", "width": 640, "rank": [1]}
    Path("photos/metadata.jsonl").write_text(json.dumps(dict(zip(keys, ("b.png", "a kite"), strict=True)) | further))
    for form in ("imagefolder", "csv", "coco", "jsonl"):
        convert("photos/metadata.jsonl", f"out.{form}", format=form)
    row = {"file_name": "photos/b.png", "text": "a kite", "captions": ["a kite"]}
    assert json.loads(Path("out.imagefolder").read_text()) == row | further
    assert [(r["caption"], r["license"], r["rank"], r["rank.1"]) for r in rows("out.csv")] == [
        ("a kite", "CC-BY", "1", "[1]")
    ]
    assert [(i["license"], i["width"]) for i in json.loads(Path("out.coco").read_text())["images"]] == [("CC-BY", 16)]
    assert json.loads(Path("out.jsonl").read_text())["columns"] == further


@pytest.mark.parametrize(
    ("content", "keys"),
    [('{"file_name": "a.png", "alt": "a kite"}', "has the keys alt, file_name"), ("photo,alt\na,b", "'photo,alt'")],
)
def test_keys_that_we_do_not_know_are_listed_and_nothing_is_emptied(run, cli, content, keys):
    Path("photos/a.txt").write_text("mine")
    Path("photos/list").write_text(content)
    outcome = cli("convert", "photos/list", "--format", "txt", "--overwrite")
    assert (outcome.status, keys in outcome.err, Path("photos/a.txt").read_text()) == (1, True, "mine")


def test_joined_files_may_differ_in_their_key(tmp_path):
    (tmp_path / "all").write_text('{"file_name": "a", "text": "one"}\n{"file_name": "b", "caption": "two"}')
    assert said(tmp_path / "all") == [["one"], ["two"]]


def test_a_sheets_further_columns_stay_on_their_rows_and_outlast_a_redo(run):
    lines = [",image,prompt,License,by,x", "0,photos/a.png,one,CC0,=me,-1.5", "1,photos/a.png,two,CC0,you,-1.5"]
    Path("mine.csv").write_text("\n".join(lines))
    convert("mine.csv", "first.csv")
    convert("first.csv", "out.csv")
    assert [list(row.items())[6:] for row in rows("out.csv")] == [
        [("License", "CC0"), ("by", by), ("x", "-1.5")] for by in ("'=me", "you")
    ]
    run("photos/a.png", "csv", "out.csv", "--redo")
    assert [(row["caption"], row["License"]) for row in rows("out.csv")] == [("red 0", "CC0"), ("shade 0", "CC0")]


@pytest.mark.parametrize("has_store", [False, True])
@pytest.mark.parametrize("by_model", ["", "a guess"])
@pytest.mark.parametrize("text", ["red 40", "my words"])
def test_what_was_typed_into_the_notes_is_kept(run, machine, has_store, by_model, text):
    machine.confidences, machine.notes = (0.9, 0.5), (by_model,) * bool(by_model)
    run("photos/b.png", "csv", "out.csv")
    frame = pd.read_csv("out.csv", keep_default_na=False, dtype=str)
    frame.loc[0, ["caption", "notes"]] = text, "ask Sam"
    frame.to_csv("out.csv", index=False)
    if not has_store:
        Path(".out.csv.store").unlink()
    convert("out.csv", "out.jsonl")
    convert("out.jsonl", "back.csv")
    first, second = (row["notes"] for row in rows("back.csv"))
    assert ("ask Sam" in json.loads(Path("out.jsonl").read_text())["notes"], first.split("; ")[-1]) == (True, "ask Sam")
    assert second == ("" if has_store and text == "my words" else by_model)
