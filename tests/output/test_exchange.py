"""`imagefolder` and `coco-results`, as the libraries that they are for read them."""

import json
import os
import re
import shutil
from pathlib import Path

import pillow_heif
import pytest
from PIL import Image
from pycocotools.coco import COCO

from diverse_asg.output.convert import convert
from diverse_asg.output.entries import texts_of

IDS = {"a.png": 11, "b.png": "twelve", "c.png": 13, "sub/a.png": 14}


@pytest.fixture
def load(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)  # or it reports each load to its makers

    def load(folder=None, split="train", **files):
        rows = datasets.load_dataset("imagefolder", data_dir=folder, cache_dir=str(tmp_path / "cache"), **files)[split]
        return sorted((row["image"].getpixel((0, 0))[0], row["text"], row["captions"]) for row in rows)

    return load


def expected(*reds):
    return [(red, f"red {red}", [f"red {red}", f"shade {red}"]) for red in reds]


def test_datasets_loads_what_caption_wrote(run, load, paint):
    paint("elsewhere/é [1].png", 7)
    os.symlink("../elsewhere", "photos/linked")
    assert "note" not in run("photos", "imagefolder", "photos").err
    assert load("photos") == expected(0, 7, 40, 80, 120)


def test_datasets_loads_a_copy_of_the_photos_without_the_dropped_one(run, load):
    run("photos", "jsonl", "out/results.jsonl")
    first, *others = Path("out/results.jsonl").read_text().splitlines()
    Path("out/results.jsonl").write_text("\n".join([json.dumps(json.loads(first) | {"captions": []}), *others]))
    shutil.copytree("photos", "set")
    convert("out/results.jsonl", "set/metadata.jsonl")
    assert load("set") == expected(40, 80, 120)


@pytest.mark.parametrize("name", ["steam train.png", "test/d.png", "my-val-2/d.png", "train/test/d.png"])
def test_where_datasets_would_see_splits_the_printed_call_gets_every_caption(run, load, paint, name):
    paint(f"photos/{name}", 7)
    os.rename("photos", "set [1]")
    [call] = re.findall(
        r'load_dataset\("imagefolder", data_files=\'(.*)\'\)', run("set [1]", "imagefolder", "set [1]").err
    )
    assert load(data_files=call) == expected(0, 7, 40, 80, 120)


def test_each_splits_folder_gets_its_own_metadata(run, load, paint):
    for red, name in enumerate(("train/a.png", "train/sub/a test.png", "test/c.png")):
        paint(f"set/{name}", red)
    assert "note" not in run("set", "imagefolder", "set").err
    assert (load("set"), load("set", "test")) == (expected(0, 1), expected(2))
    Path("set/test/metadata.jsonl").write_text("mine")
    paint("set/test/d.png", 3)
    assert "test/metadata.jsonl: was edited after we wrote it" in run("set", "imagefolder", "set").err
    run("set", "imagefolder", "set", "--overwrite")
    assert (load("set", "test"), Path("set/test/metadata.jsonl.replaced").read_text()) == (expected(2, 3), "mine")


@pytest.fixture
def splits(run, paint):
    for red, name in enumerate(("train/a.png", "train/b.png", "test/c.png")):
        paint(f"set/{name}", red)


def metadata(folder="set"):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("metadata.*"))


@pytest.mark.parametrize("source", ["set", "set/metadata.jsonl", "set/train/metadata.jsonl"])
def test_a_caption_of_a_split_stands_in_one_file_where_an_edit_counts(run, load, splits, source):
    run("set", "imagefolder", "set")
    assert metadata() == ["test/metadata.jsonl", "train/metadata.jsonl"]
    assert "0 captioned, 3 already done" in run("set", "imagefolder", "set").err
    file = Path("set/train/metadata.jsonl")
    file.write_text(file.read_text().replace('"text": "red 1"', '"text": "mine"'))
    assert [text for _, text, _ in load("set")] == ["red 0", "mine"]
    convert(source, "back.jsonl")
    back = {entry["path"]: texts_of(entry) for entry in map(json.loads, Path("back.jsonl").read_text().splitlines())}
    assert (back["set/train/b.png"], len(back)) == (["mine", "shade 1"], 2 if "train" in source else 3)


def test_a_photo_outside_the_splits_brings_all_captions_into_the_top_file(run, paint, splits):
    run("set", "imagefolder", "set")
    paint("set/d.png", 3)
    assert "data_files='set/metadata.jsonl'" in run("set", "imagefolder", "set").err
    assert (metadata(), Path("set/metadata.jsonl").read_text().count("shade")) == (["metadata.jsonl"], 4)


@pytest.mark.parametrize("command", ["caption", "convert"])
@pytest.mark.parametrize("converted", [False, True])
def test_a_persons_captions_in_the_splits_are_left_or_copied(run, cli, splits, command, converted):
    run("set", "jsonl", "new.jsonl")
    Path("set/train/metadata.jsonl").write_text('{"file_name": "a.png", "text": "mine"}\n')
    if converted:
        convert("set", "mine.jsonl")
        Path("set/train/metadata.jsonl").unlink()
        convert("mine.jsonl", "set", format="imagefolder")
    before = Path("set/train/metadata.jsonl").read_text()
    arguments = (command, "set" if command == "caption" else "new.jsonl", "--format", "imagefolder", "-o", "set")
    assert cli(*arguments).status == (0 if converted and command == "caption" else 1)
    assert Path("set/train/metadata.jsonl").read_text().startswith(before)
    assert cli(*arguments, "--overwrite").status == 0
    assert [copy.read_text()[: len(before)] for copy in Path("set/train").glob("*.replaced")] == [before]


@pytest.mark.parametrize("other", ["metadata.csv", "sub/metadata.jsonl"])
def test_another_metadata_file_is_named_with_a_call_that_loads_only_ours(run, load, other):
    if other.endswith(".csv"):
        Path("photos", other).write_text("file_name,text\na.png,mine\n")
    else:
        run("photos/sub", "imagefolder", "photos/sub")
    told = run("photos", "imagefolder", "photos").err
    assert f"`datasets` also reads photos/{other}" in told
    assert load(data_files=re.findall("data_files='(.*)'", told)[0]) == expected(0, 40, 80, 120)


def test_a_photo_that_datasets_cannot_open_is_named(run):
    pillow_heif.from_pillow(Image.new("RGB", (16, 16))).save("photos/d.heic")
    assert "d.heic: `datasets` cannot open HEIC" in run("photos", "imagefolder", "photos").err


def test_photos_outside_the_folder_get_one_note(run):
    assert run("photos", "imagefolder", "set").err.count("loads no photo outside") == 1
    assert json.loads(Path("set/metadata.jsonl").read_text().splitlines()[0])["file_name"] == "../photos/a.png"


def annotate(ids):
    images = [{"id": key, "file_name": name} for name, key in ids.items()]
    Path("ids.json").write_text(json.dumps({"images": images, "annotations": []}))


def loaded(path):
    return {key: [e["caption"] for e in found] for key, found in COCO("ids.json").loadRes(path).imgToAnns.items()}


def test_ids_come_from_the_annotations(run, cli):
    annotate(IDS)
    run("photos", "jsonl", "results.jsonl")
    assert cli("convert", "results.jsonl", "--format", "coco-results", "--ids", "ids.json", "-o", "r.json").status == 0
    assert loaded("r.json") == {11: ["red 0"], "twelve": ["red 40"], 13: ["red 80"], 14: ["red 120"]}
    convert("results.jsonl", "r.json", format="coco-results", ids="ids.json", n=2, overwrite=True)
    assert loaded("r.json")[14] == ["red 120", "shade 120"]


def test_caption_resumes_and_redoes_them(run, cli, machine):
    annotate(IDS)
    for more in (["photos/sub"], ["photos"], ["photos/c.png", "--redo", "--prefix", "new"], ["photos"]):
        assert cli("caption", *more, "--format", "coco-results", "--ids", "ids.json", "-o", "r.json").status == 0
    assert (machine.options["n"], len(machine.seen)) == (1, 5)
    assert [loaded("r.json")[key][0] for key in IDS.values()] == ["red 0", "red 40", "new red 80", "red 120"]


def test_ids_come_from_numbers_and_a_photo_without_its_own_is_refused_before_it_is_captioned(run, machine, paint):
    for red, name in enumerate(("000007.png", "7.bmp", "COCO_val2014_000000000042.png", "IMG_5.png")):
        paint(f"set/{name}", red)
    annotate({"seven": 7, "forty-two": 42})
    for options in ((), ("--ids", "ids.json")):
        outcome = run("set", "coco-results", "r.json", "--overwrite", *options)
        assert (outcome.status, len(machine.seen), "share the id 7" in outcome.err) == (1, 2, True)
        assert {key: texts[0] for key, texts in loaded("r.json").items()} == {7: "red 0", 42: "red 2"}
        assert "share the id 7" in run("set", "coco-results", "r.json", *options).err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([], "not a COCO annotation file"),
        ({"images": []}, "is not among the images"),
        (
            {"images": [{"id": key, "file_name": f"{key}/b.png"} for key in (1, 2)]},
            "2 images of ids.json have this name",
        ),
    ],
)
def test_annotations_that_do_not_tell(run, content, cause):
    Path("ids.json").write_text(json.dumps(content))
    assert cause in run("photos/b.png", "coco-results", None, "--ids", "ids.json").err
