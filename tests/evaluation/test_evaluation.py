import json

import pytest
import tiny
from pycocoevalcap.cider.cider import Cider

from diverse_asg.data.records import Instance
from diverse_asg.evaluation.diversity import best_rival
from diverse_asg.evaluation.obedience import largest_pair
from diverse_asg.evaluation.summary import summarise
from diverse_asg.text import tokenize
from diverse_asg.training.lstm.task import train_captioner


def report(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_diversity_compares_samplers_and_baselines(cli, store, model, small, cpu, tmp_path):
    train_captioner(store, small("baseline", "train.steps=60"), tmp_path, cpu)
    (tmp_path / "names.txt").write_text("square, box\ncircle, ring\n")
    options = (
        "--sampler=grow",
        "--sampler=triple",
        "--top-p=0.9",
        "--baseline",
        tmp_path,
        "--synonyms",
        tmp_path / "names.txt",
    )
    outputs = ("-o", tmp_path / "report.json", "--plot", tmp_path / "plot.png")
    outcome = cli("evaluate", "diversity", store.folder, "--model", model, *options, *outputs)
    rows = json.loads((tmp_path / "report.json").read_text())["sources"]["coco"]
    assert [(row["name"], row["diversity"] is not None) for row in rows] == [
        *[("grow", True), ("triple", True), ("beam", False), ("beam", True)],
        *[("nucleus 0.9", False), ("nucleus 0.9", True), ("region", False), ("people", False)],
    ]
    low, high = rows[0]["intervals"]["cider_mean5"]
    assert 0 < low <= rows[0]["cider_mean5"] <= high
    assert (rows[0]["captions"], rows[0]["chair_s"]) == (10, 0)
    assert "nucleus 0.9" in outcome.out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_control_and_obedience(cli, store, model, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no Java
    outcome = cli("evaluate", "control", store.folder, "--model", model, "--format", "json")
    [row], [obedience] = report(outcome)["control"], report(outcome)["obedience"]
    assert (row["captions"], obedience["photos"], "no METEOR" in outcome.err) == (20, 4, True)
    assert row["rouge_l"] > 50
    assert obedience["longer_with_attributes"] > 50


def test_relations(cli, store, model):
    rows = report(cli("evaluate", "relations", store.folder, "--model", model, "--format", "json"))["relations"]
    assert [(row["pairs"], row["ap"]) for row in rows if row["boxes"] == "mentioned"] == [(8, 1)]


@pytest.mark.parametrize("layout", ["coco", "jsonl", "json"])
def test_score_agrees_with_pycocoevalcap(cli, coco, tmp_path, layout):
    said = {key: ["A red\nsquare!", "a square near a circle"] for key in range(25, 29)}
    ours = [{"image": f"C:\\photos\\{key}.png", "captions": [{"text": text} for text in said[key]]} for key in said]
    content = {
        "coco": json.dumps([{"image_id": str(key), "caption": text} for key in said for text in said[key]]),
        "jsonl": "\n".join(map(json.dumps, ours)) + "\n\n",
        "json": json.dumps(ours, indent=1),
    }
    (tmp_path / "results").write_text(content[layout], "utf-8-sig", newline="\r\n")
    references = coco / "annotations/captions_val.json"
    scores = report(cli("score", tmp_path / "results", "--references", references, "--format", "json"))
    wanted = {key: [" ".join(tokenize(text)) for text in tiny.draw(key)[2]] for key in said}
    first, second = (
        100 * Cider().compute_score(wanted, {key: [text] for key in said})[1] for text in ("a red square", said[25][1])
    )
    assert scores["cider_first"] == pytest.approx(first.mean())
    assert scores["cider_mean5"] == pytest.approx((first + second).mean() / 2)
    assert scores["cider_oracle"] == pytest.approx(sum(map(max, first, second)) / 4)
    assert (scores["div1"], scores["div2"]) == (5 / 8, 6 / 8)
    assert (scores["idle"], 0 < scores["covered"] < 100) == (0, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no captions"),
        ('[{"image_id": 999, "caption": "a"}]', "no reference captions for the photo 999"),
        ("[3]", "entry 1"),
    ],
)
def test_score_refuses(cli, coco, tmp_path, content, cause):
    (tmp_path / "results").write_text(content)
    assert cause in cli("score", tmp_path / "results", "--references", coco / "annotations/captions_val.json").err


def test_summary_pools_ratios_and_skips_what_is_undefined():
    summary = summarise([{"ratio": (1, 1), "some": None}, {"ratio": (0, 3), "some": 2.0}])
    assert (summary["ratio"], summary["some"], summary["intervals"]["ratio"]) == (0.25, 2, [0, 1])


def test_the_rival_is_the_best_mix_at_the_same_diversity():
    rows = [{"method": str(x), "self_cider": x, "cider_mean5": y} for x, y in ((0.6, 80), (0.8, 50), (1.0, 40))]
    assert best_rival(rows, 0.8)["cider_mean5"] == pytest.approx(60)
    assert best_rival(rows[:2], 0.9) is None


def test_largest_pair():
    dog, other_dog, cat = (
        Instance(name, (0, 0, side, side)) for name, side in (("dog", 200), ("dog", 100), ("cat", 48))
    )
    assert largest_pair([cat, other_dog, dog]) == (dog, cat)
    assert largest_pair([dog, Instance("cat", (0, 0, 500, 47))]) is None
