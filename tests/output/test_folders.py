import csv
import errno
import json
import shutil

import pytest
from filelock import FileLock
from pycocotools.coco import COCO

from diverse_asg import Captioner
from diverse_asg.output.journal import JournalledFile

FORMATS = ["jsonl", "json", "coco", "csv", "html", "table"]


def results(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def captioned(monkeypatch):
    """The names of the photos that reach the decoder."""
    names, caption = [], Captioner.caption
    monkeypatch.setattr(
        Captioner, "caption", lambda self, scene, **o: names.append(scene.name) or caption(self, scene, **o)
    )
    return names


def test_bad_files_are_named_and_counted_and_clutter_is_passed_over(caption, photos):
    for name in ("empty.jpg", ".DS_Store", "._a.png", "photos.zip"):
        (photos / name).write_bytes(b"")
    outcome = caption(photos, "--format", "jsonl")
    assert [r["image"] for r in results(outcome.out)] == [
        str(photos / n) for n in ("a.png", "b.png", "c.png", "sub/a.png")
    ]
    assert outcome.status == 1
    assert [line.split(": ")[1] for line in outcome.err.splitlines()[:-1]] == [str(photos / "empty.jpg")]
    assert "4 captioned, 1 failed" in outcome.err


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kept", [0, 0.003, 0.7, 1])
def test_a_file_cut_anywhere_resumes_to_the_same_bytes(caption, photos, tmp_path, captioned, form, kept):
    path = tmp_path / "out"
    assert caption(photos, "--format", form, "-o", path).status == 0
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    captioned.clear()
    assert caption(photos, "--format", form, "-o", path).status == 0
    assert path.read_bytes() == whole
    assert len(captioned) in {0: [4], 0.003: [4], 0.7: [1, 2], 1: [0]}[kept] or (form, kept) == ("coco", 0.7)


def test_a_full_disk_loses_nothing(caption, photos, tmp_path, monkeypatch):
    write = JournalledFile.write

    def fill_up(sink, result):
        if len(sink.written) == 2:
            sink.journal.write(b'{"length": 9')
            raise OSError(errno.ENOSPC, "No space left on device")
        write(sink, result)

    with monkeypatch.context() as patch:
        patch.setattr(JournalledFile, "write", fill_up)
        outcome = caption(photos, "-o", tmp_path / "out.json")
    assert (outcome.status, outcome.err.count("\n"), "No space" in outcome.err) == (1, 1, True)
    assert "2 captioned, 2 already done" in caption(photos, "-o", tmp_path / "out.json").err
    assert len(json.loads((tmp_path / "out.json").read_text())) == 4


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
