"""Follows docs/research.md, with the tiny model in place of the shipped one."""

import csv
import json
import re
import shlex
from pathlib import Path

import tiny
from PIL import Image

from diverse_asg.data import prepare

PAGE = Path(__file__).parents[2] / "docs/research.md"
SHORT_TRAINING = ["--set=model.width=16", "--set=train.steps=6", "--set=train.epochs=2", "--set=train.batch=8"]


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    return "".join(blocks).replace("\\\n", "").splitlines()


def table(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_the_whole_loop(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("diverse_asg.decoders.checkpoint.SHIPPED_MODEL", model)
    monkeypatch.setattr(prepare, "CaptionParser", tiny.ToyParser)
    tiny.write_coco(tmp_path / "coco", (("train", 4), ("val", 2), ("test", 2)))
    tiny.draw(900)[0].save("photo.jpg")
    Path("synonyms.txt").write_text("square, box\ncircle, ring\n")
    Path("theirs.json").write_text(json.dumps([{"image_id": key, "caption": "a box"} for key in (7, 8)]))

    for line in commands():
        command, _, target = line.partition(" > ")
        program, *words = shlex.split(command)
        arguments = [found for word in words for found in (sorted(Path().glob(word)) if "*" in word else [word])]
        outcome = cli(*arguments, *(SHORT_TRAINING if words[0] == "train" else []))
        assert (program, outcome.status) == ("diverse-asg", 0), f"{line}\n{outcome.err}"
        if target:
            Path(target).write_text(outcome.out)

    assert not list(Path("mine").glob("captioner.*"))
    assert 0 < float(table("mine/relations-log.csv")[-1]["val_ap"]) <= 1
    assert all(f"{name} (AP" in Path("precision.svg").read_text() for name in ("shipped", "mine", "geometry"))
    *rows, _ = table("report.csv")
    assert [row["model"] for row in rows] == ["shipped", "mine", "geometry"]
    latex = Path("table.tex").read_text()
    for row in rows:
        assert re.search(rf"-{row['model']}-coverage\S* & {float(row['cider_mean5']):.1f} ", latex)
    assert ("random\\_links" in latex, "theirs &" in latex, latex.count("difference")) == (True, True, 4)
    assert Path("diversity.pdf").read_bytes().startswith(b"%PDF")
    assert (Image.open("full.png").format, "<svg" in Path("figure.svg").read_text()) == ("PNG", True)
