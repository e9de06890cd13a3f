import csv
import json
import shutil

import pytest
from filelock import FileLock
from pycocotools.coco import COCO

FORMATS = ["jsonl", "json", "coco", "csv", "html", "table"]


def results(text):
    return [json.loads(line) for line in text.splitlines()]


def test_bad_files_are_named_and_counted_and_clutter_is_passed_over(caption, photos):
    for name in ("empty.jpg", ".DS_Store", "._a.png", "photos.zip"):
        (photos / name).write_bytes(b"")
    outcome = caption(photos, "--format", "jsonl")
    assert [r["image"] for r in results(outcome.out)] == [
        str(photos / n) for n in ("a.png", "b.png", "c.png", "sub/a.png")
    ]
    assert outcome.status == 1
    told = [line for line in outcome.err.splitlines()[:-1] if not line.startswith("captioning: ")]  # on a slow machine
    assert [line.split(": ")[1] for line in told] == [str(photos / "empty.jpg")]
    assert "4 captioned, 1 failed" in outcome.err


@pytest.mark.parametrize("form", ["jsonl", "csv", "txt"])
def test_other_settings_are_refused_unless_overwriting(caption, photos, tmp_path, form):
    command = (photos, "--format", form, "-o", tmp_path / "out")
    caption(*command)
    outcome = caption(*command, "--seed", 5)
    assert (outcome.status, "seed was 0, now 5" in outcome.err) == (1, True)
    assert "4 captioned" in caption(*command, "--seed", 5, "--overwrite").err


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("text", ["my notes", "my\nnotes\n", '{"mine": 1}'])
def test_someone_elses_file_is_left_alone(caption, photo, tmp_path, form, text):
    (tmp_path / "out").write_text(text)
    assert caption(photo, "--format", form, "-o", tmp_path / "out").status == 1
    assert (tmp_path / "out").read_text() == text


def test_an_edited_file_is_left_alone(caption, photos, tmp_path):
    path = tmp_path / "out.csv"
    caption(photos, "-o", path)
    path.write_bytes(edited := path.read_bytes().replace(b'"a ', b'"one ', 1))
    assert "was edited" in caption(photos, "-o", path).err
    assert path.read_bytes() == edited


def test_two_runs_never_share_a_file(caption, photo, tmp_path):
    with FileLock(tmp_path / ".out.jsonl.lock"):
        assert "another run" in caption(photo, "-o", tmp_path / "out.jsonl").err


def test_coco_loads_in_pycocotools_and_grows(caption, photos, tmp_path):
    for arguments in (photos / "sub", photos):
        caption(arguments, "--format", "coco", "-o", tmp_path / "out.json")
    coco = COCO(tmp_path / "out.json")
    assert (len(coco.imgs), len(coco.anns), {len(found) for found in coco.imgToAnns.values()}) == (4, 12, {3})


def test_names_stay_text(caption, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '=1+[red]é,"<img src=x>\x1b[2J.png'
    shutil.copy(photo, name)
    [row, *_] = csv.DictReader(caption(name, "--format", "csv").out.splitlines())
    assert row["image"] == "'" + name.replace("\x1b", "\\x1b")
    assert caption(name).out.startswith(name.replace("\x1b", "\\x1b"))
    page = caption(name, "--format", "html").out
    assert (
        "<img src=x>" in page,
        "&lt;img src=x&gt;" in page,
        page.count("<svg"),
        "http" in page.split("base64")[0],
    ) == (False, True, 3, False)
    assert json.loads(caption(name, "--format", "json").out)["image"] == name


def test_txt_beside_the_photo_keeps_what_exists_and_refuses_a_shared_name(caption, photos):
    shutil.copy(photos / "c.png", photos / "a.webp")
    (photos / "b.txt").write_text("mine")
    for _ in range(2):
        outcome = caption(photos, "--format", "txt")
        assert (outcome.status, "a.webp: refused" in outcome.err) == (1, True)
    expected = json.loads(caption(photos / "a.png", "--format", "json").out)["captions"]
    assert (photos / "a.txt").read_text().splitlines() == [entry["text"] for entry in expected]
    assert (photos / "b.txt").read_text() == "mine"


def test_txt_mirrors_the_folder(caption, photos, tmp_path):
    caption(photos, "--format", "txt", "-o", tmp_path / "out")
    written = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.txt")}
    assert written == {"a.txt", "b.txt", "c.txt", "sub/a.txt"}


def test_a_model_that_no_classifier_fits_fails_once_but_says_a_drawn_graph(cli, model, photos, tmp_path):
    shutil.copytree(model, tmp_path / "model", ignore=shutil.ignore_patterns("relations.json"))
    command = ("caption", photos, "--model", tmp_path / "model", "--device", "cpu")
    outcome = cli(*command)
    note, error = outcome.err.splitlines()
    assert (outcome.status, "holds no classifier" in note, "train relations" in error) == (1, True, True)
    (tmp_path / "graph.json").write_text('{"objects": [{"id": "a", "box": [0, 0, 9, 9]}]}')
    assert "4 captioned, 0 failed" in cli(*command, "--graph", tmp_path / "graph.json").err


def test_a_photo_is_redone_with_a_sampler_of_the_users(caption, photos, tmp_path, monkeypatch):
    (tmp_path / "lone.py").write_text("def draw(full, random, wish):\n    return full.subgraph([next(iter(full))])")
    monkeypatch.syspath_prepend(tmp_path)
    caption(photos, "-o", path := tmp_path / "out.jsonl")
    before = results(path.read_text())
    assert "person" not in caption(photos / "b.png", "-o", path, "--redo", "--sampler", "lone:draw").err
    first, redone, *others = results(path.read_text())
    assert [first, *others] == [before[0], *before[2:]]
    assert (redone["settings"]["sampler"], redone["captions"][0]["graph"]["relations"]) == ("lone:draw", [])


def test_check_gives_the_judges_own_ratings(cli, captioner, model, photos):
    (photos / "b.txt").write_text("\n".join(texts := ["a red square", 'A sign that says "Wet Paint".']))
    [result] = results(cli("check", photos, "--model", model, "--device", "cpu", "--format", "jsonl").out)
    assert [caption["text"] for caption in result["captions"]] == texts
    expected = captioner.check(photos / "b.png", texts)
    assert [caption["confidence"] for caption in result["captions"]] == pytest.approx(expected, abs=1e-3)
