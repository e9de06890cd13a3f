"""Text that we did not write, or that was changed since, is never replaced without a copy, nor left rated."""

import csv
import json
import shutil
import stat
from pathlib import Path

import pytest

from diverse_asg.output.convert import convert

OUTPUTS = {"jsonl": "out.jsonl", "json": "out.json", "coco": "out.json", "csv": "out.csv", "txt": None}
OUTPUTS |= {"imagefolder": "photos/metadata.jsonl", "html": "out.html", "table": "out.txt"}
READABLE = list(OUTPUTS)[:-2]


def retype(form, old="red 40", new="my words"):
    file = Path(OUTPUTS[form] or "photos/b.txt")
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode(), 1))
    return file


def read_back(source):
    convert(source, "back.jsonl", overwrite=True)
    return [json.loads(line) for line in Path("back.jsonl").read_text().splitlines()]


def copies():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*.replaced")}


@pytest.fixture(autouse=True)
def rated(machine):
    machine.confidences, machine.notes = (0.9, 0.25), ("a guess",)


@pytest.mark.parametrize("form", OUTPUTS)
@pytest.mark.parametrize("command", ["caption", "convert"])
def test_overwriting_copies_a_persons_text_and_nothing_else(run, cli, form, command):
    def overwrite():
        output = ("-o", OUTPUTS[form]) if OUTPUTS[form] else ()
        source = "photos" if command == "caption" else "new.jsonl"
        return cli(command, source, "--format", form, *output, "--overwrite").err

    run("photos", "jsonl", "new.jsonl", "--prefix", "new")
    run("photos", form, OUTPUTS[form])
    assert ("replaced" in overwrite(), copies()) == (False, {})
    file = retype(form)
    edited = file.read_bytes()
    assert f"{file}.replaced\n" in overwrite()
    assert (copies(), b"my words" in file.read_bytes()) == ({f"{file}.replaced": edited}, False)
    retype(form, new="other words")
    overwrite()
    assert all(any(words in copy for copy in copies().values()) for words in (b"my words", b"other words"))


@pytest.mark.parametrize("change", [lambda e: e["captions"].reverse(), lambda e: e.update(reviewed=True, tag="x")])
def test_any_change_to_a_line_counts(run, change):
    run("photos/b.png", "jsonl", "out.jsonl")
    change(entry := json.loads(Path("out.jsonl").read_text()))
    Path("out.jsonl").write_text(json.dumps(entry))
    run("photos", "jsonl", "out.jsonl", "--overwrite")
    assert json.loads(Path("out.jsonl.replaced").read_text()) == entry


@pytest.mark.parametrize("form", ["csv", "txt"])
def test_a_persons_words_stay_theirs_through_a_conversion(run, form):
    run("photos", "jsonl", "out.jsonl")
    retype("jsonl")
    for _ in range(2):
        convert("out.jsonl", OUTPUTS[form], format=form, overwrite=True)
    assert copies() == {}
    run("photos", form, OUTPUTS[form], "--overwrite")
    assert [b"my words" in copy for copy in copies().values()] == [True]


@pytest.mark.parametrize("form", READABLE)
@pytest.mark.parametrize("converted", [False, True])
def test_changed_words_lose_their_confidence_and_notes(run, form, converted):
    if converted:
        run("photos", "jsonl", "first.jsonl")
        convert("first.jsonl", OUTPUTS[form], format=form)
    else:
        run("photos", form, OUTPUTS[form])
    retype(form)
    untouched, changed, *_ = read_back(OUTPUTS[form] or "photos")
    captions = [(c["text"], c.get("confidence"), c.get("edited")) for c in changed["captions"]]
    assert (captions, changed["notes"]) == ([("my words", None, True), ("shade 40", 0.25, None)], [])
    assert (untouched["captions"][0]["confidence"], untouched["notes"]) == (0.9, ["a guess"])


def test_so_they_do_in_a_sheet_that_was_saved_under_another_name(run, cli):
    run("photos", "csv", "out.csv")
    retype("csv", "shade 40").rename("mine.csv")
    rows = list(csv.reader(cli("convert", "mine.csv", "--format", "csv").out.splitlines()))
    assert [(row[2], *row[4:]) for row in rows[3:5]] == [("red 40", "0.9", "a guess"), ("my words", "", "")]


def test_so_they_do_where_there_is_no_alignment(run):
    Path("sheet.csv").write_text("image,caption,confidence\nphotos/b.png,red 40,0.9\nphotos/b.png,shade,0.5\n")
    convert("sheet.csv", "out.jsonl")
    assert [c.get("confidence") for c in read_back(retype("jsonl"))[0]["captions"]] == [None, 0.5]


@pytest.mark.parametrize("output", [None, "out"])
def test_a_new_option_is_never_ignored_for_txt(run, output):
    run("photos", "txt", output)
    outcome = run("photos", "txt", output, "--prefix", "sks")
    assert (outcome.status, "prefix was empty, now sks" in outcome.err) == (1, True)
    for file in Path().rglob("*.txt"):
        file.write_text("mine") if file.name == "b.txt" else file.unlink()
    next(Path().rglob("c.png")).unlink()
    for store in Path().rglob(".diverse-asg.store"):
        store.unlink()
    assert "1 photos have captions that this command did not" in run("photos", "txt", output, "--prefix", "sks").err


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_nor_in_silence_for_captions_from_elsewhere(run, form):
    Path("sheet.csv").write_text("image,caption\nphotos/b.png,mine\n")
    convert("sheet.csv", OUTPUTS[form])
    assert "1 photos have captions that this command did not" in run("photos", form, OUTPUTS[form], "--prefix", "x").err


@pytest.mark.parametrize("form", READABLE)
def test_quotes_survive(run, form):
    text = 'A sign, that says "Wet Paint"; it\'s “new”'
    run("photos/b.png", form, OUTPUTS[form], "--prefix", text)
    source = OUTPUTS[form] or "photos"
    [caption] = [entry["captions"][0] for entry in read_back(source) if entry["captions"]]
    assert (caption["text"], caption["confidence"]) == (f"{text} red 40", 0.9)
    for store in Path().rglob("*.store"):
        store.unlink()
    assert [e["captions"][0]["text"] for e in read_back(source) if e["captions"]] == [f"{text} red 40"]


@pytest.mark.parametrize("form", ["jsonl", "csv", "txt"])
def test_what_holds_a_private_files_text_is_private(run, form):
    run("photos/b.png", form, OUTPUTS[form])
    (file := retype(form)).chmod(0o600)
    run("photos/b.png", form, OUTPUTS[form], "--overwrite")
    if form == "jsonl":
        convert(file, "converted.csv")
    written = [path for path in Path().rglob("*") if path.is_file() and path.suffix != ".png"]
    assert (len(written) > 2, {stat.S_IMODE(path.stat().st_mode) for path in written}) == (True, {0o600})


def test_a_suffix_that_we_do_not_write_is_refused(run, cli):
    for name in ("a.svg", "a.xlsx"):
        assert (cli("caption", "photos", "-o", name).status, Path(name).exists()) == (1, False)
    shutil.copy("photos/a.png", "photos/a-masklabel.png")
    assert "1 mask of another photo was passed over" in cli("caption", "photos", "-o", "a.txt").err
