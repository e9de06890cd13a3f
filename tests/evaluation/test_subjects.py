import json

import pytest
import tiny

from diverse_asg.errors import InputError
from diverse_asg.evaluation.subjects import misses_doubted, names_subject, read_subjects


@pytest.fixture
def table(tmp_path):
    for name in "ab":
        tiny.draw(ord(name))[0].save(tmp_path / f"{name}.png")
    return tmp_path / "subjects.csv"


@pytest.mark.parametrize(
    "content",
    [
        b"file,split,words\na.png,test,canoe kayaks\nb.png,val,dam\n",
        b'\xef\xbb\xbf\r\nWords; File;Split\r\n"Canoe, kayak";a.png ;Test\r\n;;\r\n',
    ],
)
def test_a_table_as_people_save_it(table, content):
    table.write_bytes(content)
    assert read_subjects(table, "test") == [(table.parent / "a.png", {"canoe", "kayak"})]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must name the columns"),
        ("file,split,words\na.png,test\n", "line 2 must hold"),
        ("file,split,words\na.png,test,canoe,kayak\n", "line 2 must hold"),
        ("file,split,words\nc.png,test,dam\n", "no such file"),
        ("file,split,words\na.png,val,dam\n", "no picture is in the test split"),
    ],
)
def test_a_bad_table_names_the_cause(table, text, cause):
    table.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_subjects(table, "test")


@pytest.mark.parametrize(("caption", "named"), [("two dams", True), ("a jack-o-dam", True), ("a damp rock", False)])
def test_a_subject_is_named_by_a_whole_word(caption, named):
    assert names_subject(caption.split(), frozenset(["dam"])) == named


def test_misses_among_the_least_confident_third():
    assert misses_doubted([(0.9, False), (0.1, False), (0.2, True), (0.5, True), (0.6, True), (0.7, True)]) == 50


def test_evaluate_subjects(cli, lm_model, table):
    table.write_text("file,split,words\na.png,test,square circle\nb.png,test,dam\n")
    outcome = cli(
        "evaluate", "subjects", table, "--model", lm_model, "--without-graphs", "--top-p=0.5", "--format=json"
    )
    rows = json.loads(outcome.out)["subjects"]
    assert [(row["named_first"], row["named_five"]) for row in rows] == [(50, 50), (50, 50)]
