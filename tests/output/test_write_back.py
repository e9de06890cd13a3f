import json
import os
from pathlib import Path

import pytest

from diverse_asg.output.convert import convert

CHECKED = Path("checked.jsonl")


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def files():
    found = (path for pattern in ("*.txt", "*.caption") for path in Path("photos").glob(pattern))
    return {path.name: path.read_text().strip() for path in found}


@pytest.fixture
def write_back(run, cli):
    for name, text in {"a.txt": "first", "b.txt": "second", "c.caption": "a cat"}.items():
        Path("photos", name).write_text(text)
    cli("check", "photos", "-o", CHECKED)
    return lambda source=CHECKED: cli("convert", source, "--format", "txt", "--overwrite")


@pytest.mark.parametrize("deleted", [False, True])
def test_only_what_was_corrected_is_written_and_to_the_file_that_it_was_read_from(write_back, deleted):
    Path("photos/a.txt").write_text("better")
    os.remove("photos/b.txt") if deleted else Path("photos/b.txt").write_text("")
    edit(CHECKED, "a cat", "a dog")
    outcome = write_back()
    assert files() == {"a.txt": "better", "c.caption": "a dog"} | ({} if deleted else {"b.txt": ""})
    assert (outcome.status, "1 converted, 2 left as they were changed" in outcome.err) == (0, True)


def test_a_caption_that_was_changed_in_both_is_left_and_named(write_back):
    Path("photos/a.txt").write_text("better")
    edit(CHECKED, "first", "other")
    outcome = write_back()
    assert (outcome.status, files()["a.txt"]) == (1, "better")
    assert outcome.err.startswith("error: photos/a.png: its captions were changed both")


def test_each_further_correction_is_written_too(write_back):
    as_read = CHECKED.read_text()
    for text in ("second try", "", "third try", "first"):
        CHECKED.write_text(as_read.replace("first", text))
        assert (write_back().status, files().get("a.txt", "")) == (0, text)


def test_it_is_a_merge_by_way_of_a_sheet_too(write_back):
    convert("photos", "all.csv")
    Path("photos/a.txt").write_text("better")
    edit("all.csv", "a cat", "a dog")
    write_back("all.csv")
    assert files() == {"a.txt": "better", "b.txt": "second", "c.caption": "a dog"}


def test_other_folders_and_one_without_caption_files_get_all(write_back):
    Path("photos/a.txt").write_text("better")
    convert(CHECKED, "out", format="txt")
    assert Path("out/a.txt").read_text() == "first\n"
    for name in files():
        os.remove(f"photos/{name}")
    write_back()
    assert files() == {"a.txt": "first", "b.txt": "second", "c.txt": "a cat"}


def test_a_metadata_file_is_merged_row_by_row(run, cli):
    def write(**texts):
        rows = ({"file_name": f"{name}.png", "text": text, "license": name} for name, text in texts.items())
        file.write_text("\n".join(map(json.dumps, rows)))

    file = Path("photos/metadata.jsonl")
    write(a="first", b="second", c="a cat")
    cli("check", "photos", "-o", CHECKED)
    write(**{"a": "better", "c": "a cat", "sub/a": "new"})
    for old, new in (("a cat", "a dog"), ("a dog", "a fox")):
        edit(CHECKED, old, new)
        assert convert(CHECKED, file, overwrite=True).refused == []
        rows = {row["license"]: row["text"] for row in map(json.loads, file.read_text().splitlines())}
        assert rows == {"a": "better", "c": new, "sub/a": "new"}
