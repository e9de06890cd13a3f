import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.output.exports import as_typed, inert_cell

NOTES = ("=doubtful", "<b>\x1b")


@pytest.fixture
def shown(run, machine):
    machine.confidences, machine.notes = (0.8764, 0.0), NOTES
    return lambda form: run("photos/b.png", form, None).out


def test_csv(shown):
    assert list(csv.reader(shown("csv").splitlines())) == [
        ["image", "rank", "caption", "score", "confidence", "notes"],
        ["photos/b.png", "1", "red 40", "0.5", "0.876", "'=doubtful; <b>\\x1b"],
        ["photos/b.png", "2", "shade 40", "0.5", "0.0", "'=doubtful; <b>\\x1b"],
    ]


def test_coco_keeps_notes_across_runs(run, shown):
    for photos in ("photos/sub", "photos"):
        run(photos, "coco", "out")
    with open("out") as file:
        content = json.load(file)
    assert [image["notes"] for image in content["images"]] == [list(NOTES)] * 4
    assert [annotation["confidence"] for annotation in content["annotations"]] == [0.876, 0.0] * 4


def test_table(shown):
    lines = shown("table").splitlines()
    assert lines[1:4] == [
        "  #  score  confidence  caption   graph (+ is an attribute)",
        "  1   0.50         88%  red 40    r1",
        "  2   0.50          0%  shade 40  r1",
    ]
    assert lines[-2:] == ["note: =doubtful", "note: <b>\\x1b"]


def test_html(shown):
    page = shown("html")
    assert all(part in page for part in ("(confidence 88%)", "(confidence 0%)", "<p>=doubtful</p>", "&lt;b&gt;"))


@pytest.mark.parametrize("form", ["table", "html", "coco", "json"])
def test_no_confidence_is_shown_where_there_is_none(run, form):
    assert "confidence" not in run("photos", form, None).out


@pytest.mark.parametrize("form", ["table", "csv", "html", "json", "coco", "imagefolder"])
def test_a_caption_stays_text(run, cli, form):
    result = json.loads(run("photos/b.png", "json", None).out)
    result["captions"][0]["text"] = '=1+1 "<img src=x>\x1b[2J\x9b'
    Path("result.json").write_text(json.dumps(result))
    shown = cli("convert", "result.json", "--format", form).out
    assert ("=1+1" in shown, "\x1b" in shown, "\x9b" in shown) == (True, False, False)
    assert {"csv": "\"'=1+1" in shown, "html": "<img src=x>" not in shown}.get(form, True)


@given(st.text("'=+-@ a\uff1d"))
def test_a_cell_is_no_formula_and_reads_back_as_typed(text):
    assert not inert_cell(text).lstrip().startswith(tuple("=+-@\uff1d"))
    assert as_typed(inert_cell(text)) == text
