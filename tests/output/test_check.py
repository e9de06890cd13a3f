import json
import os
from pathlib import Path

import pytest

from diverse_asg.web.review import Review

TEXTS = {"a": ["Red 0 here."], "b": ["red 40", 'a "Sign",  far  off'], "c": ["a cat"]}


@pytest.fixture
def check(run, cli, machine):
    for name, texts in TEXTS.items():
        Path(f"photos/{name}.txt").write_text("\n".join(texts))

    def check(*arguments):
        machine.seen.clear()
        return cli("check", *arguments)

    return check


def captions(path="checked.jsonl"):
    return [entry["captions"] for entry in map(json.loads, Path(path).read_text().splitlines())]


def test_the_table_shows_the_most_doubtful_first(check):
    outcome = check("photos")
    assert outcome.out.splitlines() == [
        "confidence  photo         caption",
        "        5%  photos/c.png  a cat",
        '       19%  photos/b.png  a "Sign",  far  off',
        "       90%  photos/a.png  Red 0 here.",
        "       90%  photos/b.png  red 40",
    ]
    assert (outcome.status, outcome.err) == (0, "3 photos checked, 1 left out for having no captions, 0 failed\n")


def test_photos_are_shared_among_the_cores(check, machine):
    check("photos")
    assert [Path(place).name for place in machine.shared_out] == ["a.png", "b.png", "c.png"]


def test_the_words_stay_and_a_review_starts_at_the_most_doubtful_caption(check):
    check("photos", "-o", "checked.jsonl")
    assert [[caption["text"] for caption in listed] for listed in captions()] == list(TEXTS.values())
    assert [line.confidence for line in Review(Path("checked.jsonl")).lines.values()] == [0.9, 0.19, 0.05]


@pytest.mark.parametrize("output", ["checked.jsonl", "checked.csv"])
def test_a_rerun_does_only_what_is_new_or_changed(check, machine, paint, output):
    check("photos", "-o", output)
    assert ("3 already done" in check("photos", "-o", output).err, machine.seen) == (True, [])
    Path("photos/sub/a.txt").write_text("red 120")
    Path("photos/c.txt").write_text("red 80")
    paint("photos/a.png", 1)
    assert check("photos", "-o", output).status == 0
    assert machine.seen == ["photos/a.png", "photos/c.png", "photos/sub/a.png"]
    assert (Path(output).read_text().count("red 80"), "a cat" in Path(output).read_text()) == (1, False)
    assert "model was adapter" in check("photos", "-o", output, "--model", "fast").err


def test_a_persons_edit_outlasts_a_rerun_and_loses_its_rating(check, cli):
    check("photos", "-o", "checked.jsonl")
    Path("checked.jsonl").write_text(edited := Path("checked.jsonl").read_text().replace("a cat", "a dog"))
    assert (check("photos", "-o", "checked.jsonl").status, Path("checked.jsonl").read_text()) == (0, edited)
    assert '"a dog",0.0,"",""' in cli("convert", "checked.jsonl", "--format", "csv").out
    assert "checked.jsonl.replaced" in check("photos", "-o", "checked.jsonl", "--overwrite").err


def test_missing_and_damaged_photos_are_named_and_counted(check, run):
    run("photos", "jsonl", "results.jsonl")
    os.remove("photos/a.png")
    Path("photos/b.png").write_text("no picture")
    outcome = check("results.jsonl", "-o", "checked.jsonl")
    assert all(part in outcome.err for part in ("a.png: no such photo", "b.png: not a picture", "checked, 2 failed"))
    assert (outcome.status, captions()[0][0]["graph"]["objects"][0]["id"]) == (1, "r1")


def test_neither_the_source_nor_a_run_of_caption_is_written_over(check, run):
    run("photos", "jsonl", "results.jsonl")
    before = Path("results.jsonl").read_bytes()
    assert "is being read" in check("results.jsonl", "-o", "results.jsonl", "--overwrite").err
    assert "command was caption, now check" in check("photos", "-o", "results.jsonl").err
    assert Path("results.jsonl").read_bytes() == before


def test_going_back_to_txt_touches_only_the_files_that_were_changed(check, cli):
    check("photos", "-o", "checked.jsonl")
    Path("checked.jsonl").write_text(Path("checked.jsonl").read_text().replace("a cat", "a dog"))
    assert cli("convert", "checked.jsonl", "--format", "txt", "--overwrite").status == 0
    files = {path.name: path.read_text() for path in Path("photos").glob("[ac].txt*")}
    assert files == {"a.txt": "Red 0 here.", "c.txt": "a dog\n", "c.txt.replaced": "a cat\n"}
