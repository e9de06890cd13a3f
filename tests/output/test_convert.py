import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from diverse_asg import InputError, Result
from diverse_asg.output import exports
from diverse_asg.output.convert import convert, open_output
from diverse_asg.output.store import ResultStore
from diverse_asg.output.target import Tally, Target

RESULTS = Path("results.jsonl")
NAMES = ["photos/a.png", "photos/b.png", "photos/c.png", "photos/sub/a.png"]
SAID = [[f"red {red}", f"shade {red}"] for red in (0, 40, 80, 120)]
FORMATS = ["jsonl", "json", "coco", "csv", "html", "table", "txt"]


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def said(path):
    return [[caption["text"] for caption in result["captions"]] for result in lines(path)]


@pytest.fixture
def results(run, machine):
    machine.confidences, machine.notes = (0.9, 0.25), ("=doubtful",)
    run("photos", "jsonl", RESULTS)


@pytest.fixture
def reviewed(results):
    first, second, third, last = lines(RESULTS)
    first["captions"] = []
    second["captions"][0] |= {"text": "=my\n<b>words", "alignment": [], "edited": True, "by": "me"}
    third["captions"][0]["text"] = "typed in an editor"
    last |= {"tags": ["kept"], "captions": [{"text": "bare"}]}
    RESULTS.write_text("".join(json.dumps(result) + "\n" for result in (first, second, third, last)), "utf-8-sig")


@pytest.mark.parametrize("form", ["jsonl", "json", "coco", "csv", "html", "table", "imagefolder"])
def test_converting_gives_what_captioning_would(run, cli, results, form):
    run("photos", form, "direct.x")
    assert cli("convert", RESULTS, "--format", form, "-o", "converted.x").err == "4 converted, 0 failed\n"
    assert Path("converted.x").read_bytes() == Path("direct.x").read_bytes()


@pytest.mark.parametrize("form", ["jsonl", "json", "coco", "csv", "imagefolder", "txt"])
def test_each_format_is_read_from_any_folder(run, tmp_path, form):
    source = "photos" if form == "txt" else "source.x"
    run("photos", form, None if form == "txt" else source)
    os.chdir(tmp_path)
    assert convert(Path("work", source), "back.jsonl").written == 4
    assert said("back.jsonl") == SAID
    assert [result["path"] for result in lines("back.jsonl")] == [f"work/{name}" for name in NAMES]
    assert {(result.width, result.height) for result in map(Result.from_dict, lines("back.jsonl"))} == {(16, 12)}


def test_a_stopped_run(cli, results):
    RESULTS.write_text(RESULTS.read_text()[:-30])
    assert "half-written result, which is left out\n3 converted" in cli("convert", RESULTS).err


@pytest.mark.parametrize("form", ["coco", "csv", "html", "table", "imagefolder"])
def test_a_review_shows_in_every_format(cli, reviewed, form):
    outcome = cli("convert", RESULTS, "--format", form)
    assert (outcome.status, "3 converted, 1 left out for having no captions" in outcome.err) == (0, True)
    assert all(words in outcome.out for words in ("=my", "typed in an editor", "bare"))
    assert not any(words in outcome.out for words in ("red 40", "red 80", "photos/a.png"))
    if form == "coco":
        assert len(json.loads(outcome.out)["annotations"]) == 5


def test_json_keeps_all_of_a_review(run, reviewed):
    convert(RESULTS, "all.json")
    convert("all.json", "back.jsonl")
    first, second, third, last = lines("back.jsonl")
    assert (first["captions"], second["captions"][0]["by"], last["tags"]) == ([], "me", ["kept"])
    assert [(c["edited"], c["alignment"]) for c in (second["captions"][0], third["captions"][0])] == [(True, [])] * 2
    assert "0 captioned, 4 already done" in run("photos", "jsonl", "back.jsonl").err


def test_txt_is_replaced_only_on_request(run, cli, reviewed):
    run("photos", "txt", None)
    outcome = cli("convert", RESULTS, "--format", "txt")
    assert (outcome.status, outcome.err.count("--overwrite"), Path("photos/b.txt").read_text()[:3]) == (1, 4, "red")
    assert cli("convert", RESULTS, "--format", "txt", "--overwrite").status == 0
    assert (Path("photos/a.txt").exists(), Path("photos/b.txt").read_text()) == (False, "=my <b>words\nshade 40\n")
    assert cli("convert", RESULTS, "--format", "txt").status == 0
    assert "b.txt.replaced" in run("photos/b.png", "txt", None, "--redo").err


def test_txt_names_a_shared_file_and_missing_or_changed_photos(run, cli, paint):
    paint("photos/c.bmp", 7)
    run("photos", "jsonl", RESULTS)
    os.remove("photos/a.png")
    paint("photos/b.png", 41)
    err = cli("convert", RESULTS, "--format", "txt").err
    assert all(part in err for part in ("a.png: is not at", "b.png: has changed", "c.png: refused", "2 converted"))
    assert sorted(path.name for path in Path("photos").glob("*.txt")) == ["c.txt"]
    convert(RESULTS, "out", format="txt", n=1)
    assert [Path("out", name).read_text() for name in ("a.txt", "sub/a.txt")] == ["red 0\n", "red 120\n"]


@pytest.mark.parametrize("old", ["", "mine\n"])
def test_a_photo_without_captions_has_no_txt_file(reviewed, old):
    Path("photos/a.txt").write_text(old)
    convert(RESULTS, format="txt", overwrite=True)
    assert {path.name: path.read_text() for path in Path("photos").glob("a.txt*")} == (
        {"a.txt.replaced": old} if old else {}
    )


@pytest.mark.parametrize(("source", "output"), [(RESULTS, "img"), (RESULTS, "copy"), ("img", "out")])
def test_txt_keeps_the_one_subfolder_that_holds_the_photos(run, paint, source, output):
    for folder in ("img", "copy"):
        paint(f"{folder}/10_dog/a.png", 7)
    run("img", *(("jsonl", RESULTS) if source == RESULTS else ("txt", None)))
    convert(source, output, format="txt")
    assert {path: path.read_text() for path in Path(output).rglob("*.txt")} == {
        Path(output, "10_dog/a.txt"): "red 7\nshade 7\n"
    }


@pytest.mark.parametrize("form", ["jsonl", "json", "csv", "coco", "imagefolder", "txt"])
@pytest.mark.parametrize("n", [None, 1])
def test_a_captions_other_keys_survive(results, form, n):
    entries = lines(RESULTS)
    for number, entry in enumerate(entries):
        entry["captions"][0] |= {"steered": bool(number), "by": ["me"]}
    RESULTS.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    convert(RESULTS, None if form == "txt" else "export.x", format=form, n=n)
    convert("photos" if form == "txt" else "export.x", "back.jsonl")
    assert [entry["captions"] for entry in lines("back.jsonl")] == [entry["captions"][:n] for entry in entries]


@pytest.mark.parametrize("source", ["results.jsonl", "all.json", "all.csv"])
def test_entries_are_read_only_as_they_are_written(results, monkeypatch, source):
    steps, read, write = [], ResultStore.read, exports.csv_rows
    if source != RESULTS.name:
        convert(RESULTS, source)
    monkeypatch.setattr(ResultStore, "read", lambda *given: steps.append("read") or read(*given))
    monkeypatch.setattr(exports, "csv_rows", lambda *given: steps.append("write") or write(*given))
    convert(source, "out.csv")
    assert steps == ["read", "write"] * 4


def test_a_fault_late_in_the_results_leaves_the_output_as_it_was(cli, results):
    convert(RESULTS, "out.csv")
    before = {path: path.read_bytes() for path in Path().glob("*out.csv*")}
    RESULTS.write_text(RESULTS.read_text().replace("red 0", "new").replace('"text": "shade 120"', '"text": 7'))
    assert "line 4 is not one of our results" in cli("convert", RESULTS, "-o", "out.csv", "--overwrite").err
    assert {path: path.read_bytes() for path in Path().glob("*out.csv*")} == before


def test_a_csv_as_a_spreadsheet_saves_it(run):
    rows = [
        "image;rank;caption;score",
        "photos/b.png;2;'=b;0,25",
        "photos/a.png;1;'tis é;",
        'photos/b.png;1;"a;";1',
        ";;;",
    ]
    Path("sheet.csv").write_text("\r\n".join(rows), "utf-8-sig", newline="")
    convert("sheet.csv", "back.jsonl")
    assert said("back.jsonl") == [["a;", "=b"], ["'tis é"]]
    assert lines("back.jsonl")[0]["captions"][1]["score"] == 0.25


def test_no_file_is_lost(cli, results):
    before = RESULTS.read_bytes()
    os.symlink(RESULTS, "link.csv")
    assert "is being read" in cli("convert", RESULTS, "-o", "link.csv", "--overwrite").err
    Path("mine.json").write_text("mine")
    assert "exists; pass --overwrite" in cli("convert", RESULTS, "-o", "mine.json").err
    assert cli("convert", RESULTS, "-o", "mine.json", "--format", "coco-results", "--overwrite").status == 1
    assert (RESULTS.read_bytes(), Path("mine.json").read_text()) == (before, "mine")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no results"),
        ("[]", "holds no results"),
        ("<!doctype html>", "we read jsonl"),
        ("[\n{}", "if its run was stopped"),
        ("[3]", "entry 1 is not one of our results"),
        ('{"image": "a", "captions": []}\nmine', "line 2 is not one of our results"),
        ('{"image": "a", "captions": [], "written_back": 1}', "line 1 is not one of our results .written_back"),
        ('{"version": 2, "image": "a", "captions": []}', "format version 2"),
        ('[{"image_id": 1, "caption": "a"}]', "do not name their photos"),
        ('{"annotations": []}', "needs `images` with"),
        ('image,rank,caption\n"a.png",1,"cut', "is not a whole row"),
    ],
)
def test_what_cannot_be_read(tmp_path, content, cause):
    (tmp_path / "results").write_text(content)
    with pytest.raises(InputError, match=cause):
        convert(tmp_path / "results", tmp_path / "out.csv")


def test_it_loads_no_torch(reviewed):
    code = "import sys; from diverse_asg.output.convert import convert; convert(*sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, RESULTS.resolve(), Path("out.html").resolve()]
    modules = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    assert "torch" not in modules.split()


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", FORMATS)
def test_overwriting_waits_for_something_to_write(run, machine, form):
    Path("bad.png").write_text("no picture")
    run("photos", form, "out")
    before = contents()
    assert run("bad.png", form, "out", "--overwrite", "--seed", 1).status == 1
    machine.error = MemoryError()
    assert run("photos", form, "out", "--overwrite", "--seed", 1).status == 1
    assert contents() == before


@pytest.mark.parametrize("form", FORMATS[:-1])
def test_overwriting_leaves_only_the_new(run, form):
    run("photos", form, "out")
    run("photos/sub", form, "out", "--overwrite")
    run("photos/sub", form, "fresh")
    assert Path("out").read_bytes() == Path("fresh").read_bytes()


@pytest.mark.parametrize(
    ("form", "link"), [("jsonl", os.symlink), ("csv", os.symlink), ("txt", os.symlink), ("csv", os.link)]
)
def test_a_second_run_through_a_link_is_refused(run, form, link):
    run("photos/sub", form, "out")
    with open_output(Target(form, Path("out")), ["photos"], Tally()):
        link("out", "link")
        assert run("photos", form, "link").err == "error: link: another run is writing to it\n"


def test_a_run_resumes_through_a_link(run):
    run("photos", "csv", "out")
    os.symlink("out", "link")
    assert "4 already done" in run("photos", "csv", "link").err
