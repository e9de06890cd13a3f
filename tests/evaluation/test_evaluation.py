import json

import networkx as nx
import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

import samplers
from diverse_asg.data.records import Instance
from diverse_asg.evaluation.control import largest_pair
from diverse_asg.evaluation.diversity import best_word_sampling
from diverse_asg.evaluation.relations import Ranking
from diverse_asg.text import tokenize
from diverse_asg.training.lstm.task import train_captioner
from relclassifier import average_precision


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
    outcome = cli("evaluate", "diversity", store.folder, "--model", model, "-n", 6, *options, *outputs)
    rows = json.loads((tmp_path / "report.json").read_text())["sources"]["coco"]
    assert [(row["name"], row["diversity"] is not None) for row in rows] == [
        *[("grow", True), ("triple", True), ("beam", False), ("beam", True)],
        *[("nucleus 0.9", False), ("nucleus 0.9", True), ("region", False), ("people", False)],
    ]
    low, high = rows[0]["intervals"]["cider_mean5"]
    assert 0 < low <= rows[0]["cider_mean5"] <= high
    assert (rows[0]["captions"], rows[0]["chair_s"]) == (6, 0)
    assert [row["model"] for row in rows] == [str(model)] * 2 + [str(tmp_path)] * 5 + ["references"]
    assert ["difference" in row for row in rows] == [False, *[True] * 6, False]
    assert "nucleus 0.9" in outcome.out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_saved_captions_score_as_they_were_evaluated(cli, store, model, tmp_path):
    (tmp_path / "names.txt").write_text("square, box\ncircle, ring\n")
    shared = ("--synonyms", tmp_path / "names.txt", "--format=json")
    command = ("evaluate", "diversity", store.folder, "--model", model, "--baseline", model, *shared)
    command += (
        "--sampler=coverage",
        "--sampler=samplers.ablations:random_links",
        "--save-captions",
        tmp_path / "saved",
    )
    *rows, _ = report(cli(*command))["sources"]["coco"]
    assert [row["model"] for row in rows] == [str(model)] * 2 + [f"{model} (2)"] * 2
    assert rows[1]["name"] == "samplers.ablations:random_links"
    assert rows[2]["difference"]["cider_mean5"] == {"mean": 0, "low": 0, "high": 0}
    truth = [f"--{kind}={tmp_path}/saved/coco-{kind}.json" for kind in ("references", "instances")]
    scored = report(cli("score", *sorted(tmp_path.glob("saved/coco/*")), *truth, *shared))["systems"]
    for row, system in zip(rows, scored, strict=True):
        assert {"chair_s", "covered", "bleu4_first"} < system["intervals"].keys()
        assert system["intervals"].items() <= row["intervals"].items()
        assert system.get("difference", {}).items() <= row.get("difference", {}).items()
    assert "not an empty folder" in cli(*command).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["diversity", "-o", "a.svg"], "must end in .json, .csv or .tex"),
        (["relations", "--plot", "a.txt"], "must end in .png, .svg or .pdf"),
        (["diversity", "--columns", "cider"], "there is no 'cider'"),
        (["diversity", "--sampler", "missing:function"], "cannot use 'missing:function'"),
        (["control", "--model", "missing"], "missing: "),
    ],
)
def test_a_mistake_is_told_before_any_model_runs(cli, store, model, monkeypatch, arguments, cause):
    monkeypatch.setattr("diverse_asg.cli.models.load_captioner", pytest.fail)
    outcome = cli("evaluate", arguments[0], store.folder, "--model", model, *arguments[1:])
    assert (outcome.status > 0, outcome.out, cause in outcome.err) == (True, "", True)


def test_control_compares_models(cli, store, model, lm_model, tmp_path):
    models = ("--model", model, "--model", lm_model)
    outcome = cli("evaluate", "control", store.folder, *models, "--quick", "--format=json", "-o", tmp_path / "t.tex")
    first, second = report(outcome)["control"]
    assert (first["model"], second["model"]) == (str(model), str(lm_model))
    assert second["difference"]["bleu4"]["mean"] == pytest.approx(second["bleu4"] - first["bleu4"])
    assert f"{second['cider']:.1f} $\\pm$" in (tmp_path / "t.tex").read_text()


def test_control_and_obedience(cli, store, model, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no Java
    outcome = cli("evaluate", "control", store.folder, "--model", model, "--format", "json")
    [row], [obedience] = report(outcome)["control"], report(outcome)["obedience"]
    assert (row["captions"], obedience["photos"], "no METEOR" in outcome.err) == (20, 4, True)
    assert row["rouge_l"] > 50
    assert obedience["longer_with_attributes"] > 50


def test_relations(cli, store, model, tmp_path):
    options = ("--model", model, "--baseline", model, "--format", "json", "--plot", tmp_path / "curve.svg")
    rows = report(cli("evaluate", "relations", store.folder, *options))["relations"][:2]
    assert [(row["boxes"], row["pairs"], row["ap"]) for row in rows] == [("mentioned", 8, 1)] * 2
    assert rows[1]["difference"] == {"ap": {"mean": 0, "low": 0, "high": 0}}
    assert f"{model} (AP 1.000)" in (tmp_path / "curve.svg").read_text()


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.integers(0, 2)), max_size=20))
def test_a_resample_has_the_average_precision_of_its_repeated_pairs(pairs):
    scores, truth, photos = map(np.array, zip((1, True, 0), *pairs, strict=True))
    weights = np.array([2, 0, 1])
    repeated = (torch.tensor(np.repeat(column, weights[photos])) for column in (scores, truth))
    [found] = Ranking.of(scores.astype(float), truth, photos).average_precision(weights[None])
    assert found == pytest.approx(average_precision(*repeated))


def test_random_links_ignore_the_scores():
    full = nx.complete_graph("abc", nx.DiGraph)
    nx.set_node_attributes(full, (0, 0, 9, 9), "box")
    nx.set_edge_attributes(full, {edge: float(edge == ("a", "b")) for edge in full.edges}, "score")
    drawn = samplers.sample("samplers.ablations:random_links", full, 40, may_import=True)
    assert {edge for graph in drawn for edge in graph.edges} == set(full.edges)
    assert full.edges["b", "a"]["score"] == 0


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
        ("", "holds no results"),
        ('[{"image_id": 999, "caption": "a"}]', "no reference captions for the photo 999"),
        ("[3]", "entry 1"),
    ],
)
def test_score_refuses(cli, coco, tmp_path, content, cause):
    (tmp_path / "results").write_text(content)
    assert cause in cli("score", tmp_path / "results", "--references", coco / "annotations/captions_val.json").err


def test_the_rival_is_the_best_mix_at_the_same_diversity():
    rows = [{"method": str(x), "self_cider": x, "cider_mean5": y} for x, y in ((0.6, 80), (0.8, 50), (1.0, 40))]
    assert best_word_sampling(rows, 0.8)["cider_mean5"] == pytest.approx(60)
    assert best_word_sampling(rows[:2], 0.9) is None


def test_largest_pair():
    dog, other_dog, cat = (
        Instance(name, (0, 0, side, side)) for name, side in (("dog", 200), ("dog", 100), ("cat", 48))
    )
    assert largest_pair([cat, other_dog, dog]) == (dog, cat)
    assert largest_pair([dog, Instance("cat", (0, 0, 500, 47))]) is None
