import json
import os
import random
import shutil
from pathlib import Path

import pytest
import tiny
from fake_web import BIG, CUP, SPOON, entries, texts
from fastapi.testclient import TestClient

from diverse_asg.errors import InputError
from diverse_asg.io.console import printable
from diverse_asg.io.locks import locked
from diverse_asg.io.paths import sha256_of
from diverse_asg.output.imports import read_source
from diverse_asg.result import Result
from diverse_asg.web.app import create_review_app


class Review(TestClient):
    """Its tests name a photo by its place in the file when the review began, from 1."""

    def __init__(self, results):
        super().__init__(create_review_app(results, pytest.fail), "http://localhost/api/review")
        ids = {photo["name"]: photo["id"] for photo in self.listing()}
        self.ids = dict(enumerate((ids[printable(entry["image"])] for entry in read_source(results).entries), 1))

    def listing(self):
        return self.get("http://localhost/api/review").json()["photos"]

    def photo(self, number, route=""):
        return self.get(f"/photos/{self.ids.get(number, number)}{route}")

    def change(self, number, *slots, tab=""):
        change = {"revision": self.photo(number).json()["revision"], "captions": slots}
        return self.post(f"/photos/{self.ids[number]}", json=change, headers={"X-Tab": tab})

    def travel(self, direction, tab, open_tabs=""):
        return self.post(f"/{direction}", headers={"X-Tab": tab, "X-Open-Tabs": open_tabs}).json()


def edit_by_hand(results, number, old, new):
    lines = results.read_text().splitlines(keepends=True)
    assert f'"text": "{old}"' in lines[number - 1]
    lines[number - 1] = lines[number - 1].replace(f'"text": "{old}"', f'"text": "{new}"', 1)
    results.write_text("".join(lines))


@pytest.fixture
def review(results):
    return Review(results)


def test_a_change_marks_its_captions_and_keeps_all_else(review, results):
    before, lines = entries(results)[1], results.read_bytes().splitlines()
    review.change(2, {"was": 2}, {"was": 1, "text": " a  ladle\né "}, {"text": "typed"})
    after = entries(results)[1]
    moved, edited, typed = after["captions"]
    graph = {key: value for key, value in before["captions"][1]["graph"].items() if key != "chosen"}
    assert moved == before["captions"][2]
    assert edited == {
        "text": "a ladle é",
        "score": 0.5,
        "graph": graph,
        "alignment": [],
        "source": "ours",
        "edited": True,
    }
    assert (typed["edited"], typed["graph"]["objects"][0]["box"]) == (True, [0, 0, 160, 120])
    diversity = {"div1": 0.8, "div2": 0.7, "self_cider": None, "mbleu4": None}
    assert after == before | {
        "captions": after["captions"],
        "diversity": diversity,
        "reviewed": True,
        "model_confidence": 0.2,
    }
    assert results.read_bytes().splitlines()[::2] == lines[::2]
    assert [caption.edited for caption in Result.from_dict(after).captions] == [False, True, True]
    listed = [(photo["id"], photo["reviewed"]) for photo in Review(results).listing()]
    assert listed == [(review.ids[2], True), (review.ids[3], False), (review.ids[1], False)]


@pytest.mark.parametrize("name", ["results.jsonl", "hard link"])
def test_nothing_is_written_while_a_run_is(review, results, name):
    os.link(results, results.with_name("hard link"))
    with locked(results.with_name(name)):
        refusal = review.change(3)
    assert (refusal.status_code, "another run is writing" in refusal.json()["detail"]) == (409, True)


def test_each_tab_undoes_its_own_steps_and_those_of_an_earlier_server(review, results):
    review.change(1, {"text": "first"}, tab="a")
    review.change(1, {"text": "second"}, tab="a")
    review.change(2, {"text": "other"}, tab="b")
    assert [review.travel("undo", tab)["ids"] for tab in "ac"] == [[review.ids[1]], []]
    os.rename(results.parent / "photos", results.parent / "moved")
    results.write_text("".join(results.read_text().splitlines(keepends=True)[1::-1]))
    later = Review(results)
    assert later.travel("redo", "c")["ids"] == [review.ids[1]]
    assert texts(results) == [["other"], ["second"]]
    assert [later.travel("undo", "c")["can_undo"] for _ in range(3)] == [True, True, False]
    assert texts(results) == [[CUP, SPOON, BIG]] * 2


def test_after_a_restart_no_tab_undoes_the_steps_of_another_that_is_in_use(review, results):
    for number, tab in enumerate("abc", 1):
        review.change(number, {"text": tab}, tab=tab)
    later = Review(results)
    assert [later.travel("undo", "a")["ids"] for _ in range(2)] == [[review.ids[1]], []]
    assert [later.travel("undo", "new", open_tabs="a c")["ids"] for _ in range(2)] == [[review.ids[2]], []]
    assert texts(results) == [[CUP, SPOON, BIG], [CUP, SPOON, BIG], ["c"]]


def test_only_other_words_are_a_conflict(review, results):
    change = {"revision": review.photo(1).json()["revision"], "captions": [{"was": 1}]}
    review.change(1, *({"was": was} for was in range(3)))
    edit_by_hand(results, 2, CUP, "theirs")
    assert [review.post(f"/photos/{review.ids[1]}", json=change).status_code for _ in range(2)] == [200, 409]
    assert texts(results)[:2] == [[SPOON], ["theirs", SPOON, BIG]]


def test_undo_takes_back_all_that_it_can_and_names_the_rest(review, results):
    before = entries(results)
    review.post("/replace", json={"find": "spoon", "replace": "fork"}, headers={"X-Tab": "a"})
    review.change(1, *({"was": was} for was in range(3)), tab="b")
    edit_by_hand(results, 2, CUP, "another caption")
    edit_by_hand(results, 3, "a fork beside a cup", "that caption")
    answer = review.travel("undo", "a")
    assert (answer["ids"], answer["conflicts"]) == (list(review.ids.values()), ["photos/3.png"])
    assert texts(results) == [[CUP, SPOON, BIG], ["another caption", SPOON, BIG], [CUP, "that caption", BIG]]
    assert entries(results)[0] == before[0] | {"reviewed": True, "model_confidence": 0.9}
    assert review.travel("redo", "a")["conflicts"] == []
    assert texts(results)[2] == [CUP, "that caption", "a big cup beside a fork"]


@pytest.mark.parametrize("slots", [[{"was": 2}], [{"was": 1}, {"was": 0}, {"was": 2}], [{"was": 2}, {"text": "new"}]])
def test_a_step_that_cannot_be_undone_is_passed_over_and_not_lost(review, results, slots):
    review.change(2, {"text": "earlier"}, tab="a")
    review.change(1, *slots, tab="a")
    edit_by_hand(results, 1, BIG, "theirs")
    assert "photos/1.png have since been changed" in review.travel("undo", "a")["detail"]
    assert review.travel("undo", "a")["ids"] == [review.ids[2]]
    edit_by_hand(results, 1, "theirs", BIG)
    results.write_text(results.read_text().replace('"path"', '"album": 7, "path"'))
    assert review.travel("undo", "a")["ids"] == [review.ids[1]]
    assert (texts(results), entries(results)[0]["album"]) == ([[CUP, SPOON, BIG]] * 3, 7)


def test_a_review_of_release_0_2_is_redone_and_undone(tmp_path):
    results = shutil.copytree(Path(__file__).parent / "releases" / "0.2", tmp_path / "old") / "results.jsonl"
    review = Review(results)
    assert texts(results) == [[BIG, "typed"], [CUP, SPOON, BIG]]
    edit_by_hand(results, 2, CUP, "theirs")
    assert review.travel("redo", "new")["conflicts"] == ["photos/2.png"]
    assert texts(results)[0] == ["a big cup beside a fork", "typed"]
    assert [review.travel("undo", "new")["can_undo"] for _ in range(2)] == [True, False]
    assert texts(results) == [[CUP, SPOON, BIG], ["theirs", SPOON, BIG]]


def test_null_counts_as_missing(results):
    results.write_text(json.dumps(entries(results)[0] | {"reviewed": None, "notes": None, "width": 160.0}))
    assert Review(results).change(1, {"was": 0}).status_code == 200


def test_a_change_of_the_same_size_and_time_is_not_overwritten(review, results):
    review.change(3, {"was": 0})
    times = results.stat()
    results.write_bytes(theirs := results.read_bytes().replace(b"a cup", b"a mug"))
    os.utime(results, ns=(times.st_atime_ns, times.st_mtime_ns))
    attempts = [review.change(1), review.post("/replace", json={"find": "a", "replace": "b"}), review.post("/undo")]
    review.listing()
    assert [answer.status_code for answer in (*attempts, review.post("/undo"))] == [409] * 4
    assert (results.read_bytes(), list(results.parent.glob("*.part"))) == (theirs, [])


def test_a_full_disk_leaves_the_file_whole(review, results, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = results.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in review.change(1).json()["detail"]
    assert (results.read_bytes(), review.change(1).status_code) == (before, 200)


def test_any_changes_are_undone_and_redone_to_the_byte(results):
    lines = results.read_bytes().splitlines()
    results.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([lines[0], b"", *lines[1:], lines[0][:70]]))
    results.chmod(0o640)
    (link := results.with_name("link.jsonl")).symlink_to(results)
    review, chance, states = Review(link), random.Random(0), [results.read_bytes()]
    for step in range(12):
        line = chance.choice([1, 2, 3])
        count = len(review.photo(line).json()["captions"])
        slots = [{"was": was} for was in chance.sample(range(count), chance.randint(0, count))]
        review.change(line, *slots, {"text": f"step {step}"})
        states.append(results.read_bytes())
    assert (states[-1][:3], states[-1].count(b"\r\n"), states[-1][-70:]) == (b"\xef\xbb\xbf", 4, lines[0][:70])
    for route, expected in (("/undo", states[-2::-1]), ("/redo", states[1:])):
        assert [review.post(route) and results.read_bytes() for _ in expected] == expected
    assert (link.is_symlink(), results.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"find": "dog", "replace": "cat"}, ["a Man and a woman", "c++ (man)", "café"]),
        ({"find": "man", "replace": r"\1"}, [r"a \1 and a woman", r"c++ (\1)", "café"]),
        (
            {"find": "man", "replace": "x", "whole_words": False, "match_case": True},
            ["a Man and a wox", "c++ (x)", "café"],
        ),
        ({"find": "c++", "replace": ""}, ["a Man and a woman", "(man)", "café"]),
        ({"find": "cafe\u0301", "replace": " "}, ["a Man and a woman", "c++ (man)"]),
    ],
)
def test_replace(review, results, asked, expected):
    review.change(1, *({"text": text} for text in ("a Man and a woman", "c++ (man)", "café")))
    review.post("/replace", json=asked)
    assert texts(results) == [expected, [CUP, SPOON, BIG], [CUP, SPOON, BIG]]


@pytest.mark.parametrize(
    ("slot", "cause"), [({}, "needs words"), ({"text": "\n"}, "needs words"), ({"was": 3}, "has 3 captions")]
)
def test_a_bad_change_is_explained(review, slot, cause):
    answer = review.change(1, slot)
    assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)


def test_only_the_pictures_that_the_results_name_are_served(results):
    results.write_text(results.read_text().replace("photos/3.png", "results.jsonl"))
    tiny.draw(9)[0].save(results.parent / "photos" / "2.png")
    review = Review(results)
    assert [review.photo(n, "/preview").status_code for n in (1, 2, 3, 4, "1.png")] == [200, 200, 422, 404, 404]
    assert [review.photo(n).json()["notes"] for n in (1, 2)] == [
        [],
        ["the photo's file has changed since it was captioned"],
    ]


def test_photos_that_were_renamed_into_each_others_names_stay_with_their_captions(review, results):
    def shown():
        return [review.photo(number, "/preview").content for number in (1, 2, 3)]

    before, (one, two, three) = shown(), sorted((results.parent / "photos").iterdir())
    for old, new in ((one, "spare"), (two, one), (three, two), ("spare", three)):
        os.rename(results.parent / old, results.parent / new)
    assert (shown(), len(set(before))) == (before, 3)
    assert review.photo(1).json()["notes"] == [f"the photo is now {Path('photos/3.png')}"]
    three.unlink()
    assert (review.photo(1, "/preview").status_code, shown()[1:]) == (422, before[1:])
    assert "the photo of another entry now has its name" in review.photo(1).json()["notes"][0]


def test_photos_are_read_only_as_they_are_shown_or_searched_and_only_once(results, monkeypatch):
    read = []
    monkeypatch.setattr("diverse_asg.web.review.sha256_of", lambda photo: read.append(photo) or sha256_of(photo))
    (review := Review(results)).photo(2)
    assert [Path(photo).name for photo in read] == ["2.png"]
    os.rename(results.parent / "photos/1.png", results.parent / "photos/4.png")
    assert [review.photo(1, "/preview").status_code for _ in range(2)] == [200, 200]
    assert sorted(Path(photo).name for photo in read if os.path.exists(photo)) == ["2.png", "3.png", "4.png"]


def test_a_file_of_release_0_1(results):
    shutil.copy(Path(__file__).parents[1] / "output" / "releases" / "0.1" / "finished.jsonl", results)
    tiny.draw(1)[0].save(results.parent / "photos" / "b.png")
    review = Review(results)
    assert [(photo["id"], photo["confidence"]) for photo in review.listing()] == [
        (n, None) for n in review.ids.values()
    ]
    assert review.photo(2, "/preview").headers["content-type"] == "image/jpeg"
    review.change(2, {"was": 1, "text": "new"})
    assert texts(results)[:2] == [["old one", "old two"], ["new"]]


def test_captions_edited_by_hand_and_odd_names_are_shown(results):
    [entry, *_] = entries(results)
    entry["captions"][0]["text"], entry["captions"][1] = "other words", {"text": "bare"}
    results.write_text(json.dumps(entry | {"image": "caf\udce9.png"}))
    photo = Review(results).photo(1).json()
    assert [(c["text"], len(c["alignment"])) for c in photo["captions"]] == [("other words", 0), ("bare", 0), (BIG, 6)]
    assert [caption.get("confidence") for caption in photo["captions"]] == [None, None, 0.9]
    assert photo["name"] == "caf\\udce9.png"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no results"),
        (b"[\n{}\n]\n", "line 1 is not one of our results .*; a review takes the jsonl format"),
        (b'\n{"image": "a"}\n', r"line 2 is not one of our results \(captions"),
        (b"[1]\n", "line 1 is not one of our results"),
        (b'{"image": "caf\xe9"}\n', "line 1 is not UTF-8"),
        (b'{"version": 2, "image": "a", "width": 1, "height": 1, "captions": []}', "format version 2"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, cause):
    (tmp_path / "bad.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Review(tmp_path / "bad.jsonl")
