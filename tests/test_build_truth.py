"""On small files in the layouts that the five data sets publish."""

import json
import runpy
import sys
from pathlib import Path

import pytest
import tiny

SCRIPT = Path(__file__).parents[1] / "scripts" / "build_truth.py"
FILES = {
    "data/flickr30k/test.txt": "1\n",
    "data/flickr30k/Sentences/1.txt": "A dog .\n",
    "data/flickr30k/Annotations/1.xml": "<annotation><size><width>9</width><height>9</height></size></annotation>",
    "sugarcrepe/data/add_att.json": {
        "0": {"filename": "000000000001.jpg", "caption": "A cat. ", "negative_caption": "A red cat."},
        "1": {"filename": "000000000099.jpg", "caption": "Not ours.", "negative_caption": "Nor this."},
    },
    "valse/data/foil-it.json": {
        f"foil_{votes}": {
            "image_file": "COCO_val2014_000000000002.jpg",
            "caption": f"{votes} votes",
            "foil": "a pizza",
            "mturk": {"foil": 0, "caption": votes, "other": 3 - votes},
        }
        for votes in (1, 2)
    },
    "vsr/data/splits/random/dev.jsonl": {"image": "000000000001.jpg", "caption": "The cat is on it.", "label": 0},
    "checklist/data/Relation/vg/spatial.json": [
        [f"VG_100K/{image}.jpg", {"POS": ["cat ON mat"], "NEG": ["cat under mat"]}] for image in (1, 50, 50)
    ],
    "image_data.json": [{"image_id": 1, "coco_id": None}, {"image_id": 50, "coco_id": 2}],
    "esnlive/data/esnlive_dev.csv": ",pairID,Flickr30kID,hypothesis,gold_label,explanation\n"
    '0,1.jpg#2r1e,1.jpg,"A dog, outdoors.",entailment,x\n1,1.jpg#2r1n,1.jpg,A pet.,neutral,x\n'
    "2,1.jpg#2r1c,1.jpg,A cat.,contradiction,x\n",
}


@pytest.fixture
def build(tmp_path, monkeypatch):
    tiny.write_coco(tmp_path / "data" / "coco", (("train", 1), ("val", 1)))
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    monkeypatch.chdir(tmp_path)

    def run(*options):
        monkeypatch.setattr(sys, "argv", ["build_truth.py", "data", *options])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return list(map(json.loads, Path("data/truth.jsonl").read_text().splitlines()))

    return run


def test_each_source_gives_its_valid_sentences_about_our_photos(build):
    options = (f"--{name}={name}" for name in ("sugarcrepe", "valse", "vsr", "checklist", "esnlive"))
    rows = build(*options, "--image-data=image_data.json")
    assert list(rows[0]) == ["photo", "split", "source", "true", "false"]
    assert [tuple(row.values()) for row in rows] == [
        ("coco/images/1.png", "train", "sugarcrepe/add_att", ["A cat."], ["A red cat."]),
        ("coco/images/2.png", "val", "valse/foil-it", ["2 votes"], ["a pizza"]),
        ("coco/images/1.png", "train", "vsr", [], ["The cat is on it."]),
        ("coco/images/2.png", "val", "checklist/spatial", ["cat ON mat"], ["cat under mat"]),
        ("flickr30k/flickr30k-images/1.jpg", "test", "e-snli-ve", ["A dog, outdoors."], []),
        ("flickr30k/flickr30k-images/1.jpg", "test", "e-snli-ve", [], ["A cat."]),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "no sentence"),
        (("--vsr=valse",), "valse: no data/splits"),
        (("--checklist=checklist",), "--image-data"),
        (("--checklist=checklist", "--image-data=sugarcrepe/data/add_att.json"), "not in the published format"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(build, capsys, options, message):
    with pytest.raises(SystemExit, match="1"):
        build(*options)
    assert message in capsys.readouterr().err
    assert not Path("data/truth.jsonl").exists()
