"""Files as people save them."""

import json
from pathlib import Path

import pandas as pd
import pytest

from diverse_asg import InputError
from diverse_asg.evaluation.results_file import read_results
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
