import json
import shutil

import pytest
import tiny

from diverse_asg import Captioner
from diverse_asg.vision.names import Names, Overview


@pytest.fixture(scope="module")
def own_store(prepare, tmp_path_factory):
    """Its captions say "by" for "near" and "beside", a word that the models lack, and it has no val split."""
    folder = tmp_path_factory.mktemp("own")
    (folder / "photos" / "train").mkdir(parents=True)
    for seed in range(12):
        image, _, captions = tiny.draw(seed)
        image.save(folder / "photos" / "train" / f"{seed}.png")
        text = "\n".join(captions).replace("near", "by").replace("beside", "by")
        (folder / "photos" / "train" / f"{seed}.txt").write_text(text)
    return prepare(folder / "store", str(folder / "photos")).folder


@pytest.mark.parametrize("kind", ["model", "lm_model"])
def test_a_model_learns_a_new_word_and_keeps_the_old_ones(kind, request, own_store, cli, photo, tmp_path):
    start = request.getfixturevalue(kind)
    changes = ["--set=train.learning_rate=0.01", "--set=train.steps=40", "--precision=fp32"]
    outcome = cli("train", "captioner", own_store, "--from", start, "--output", tmp_path / "taught", *changes)
    assert (outcome.status, "warning" in outcome.err) == (0, False), outcome.err
    objects = [{"id": "l", "box": [0, 0, 80, 120]}, {"id": "r", "box": [80, 0, 160, 120]}]
    graph = {"objects": objects, "relations": [{"subject": "l", "object": "r"}]}
    before, after = (
        [*captioner.caption(photo, graph=graph).captions, *captioner.caption(photo, n=3).captions]
        for captioner in map(Captioner.load, (start, tmp_path / "taught"))
    )
    assert not any("by" in caption.words for caption in before)
    assert "by" in after[0].words and set(after[0].words) & set(tiny.SHAPES)
    assert any("by" in caption.words for caption in after[1:])


def test_the_judge_is_told_what_a_made_up_noun_stands_for(prepare, model, cli, tmp_path, monkeypatch):
    (tmp_path / "photos" / "train").mkdir(parents=True)
    tiny.draw(0)[0].save(tmp_path / "photos" / "train" / "0.png")
    (tmp_path / "photos" / "train" / "0.txt").write_text("a zorblat near a floof\na square near a circle")
    monkeypatch.setattr(tiny, "SHAPES", [*tiny.SHAPES, "zorblat", "floof"])
    store = prepare(tmp_path / "store", str(tmp_path / "photos")).folder
    monkeypatch.setattr(Names, "overview", lambda *_: Overview("photo", 1.0, ("dog", "lawn"), {}))
    assert cli("train", "captioner", store, "--from", model, "-o", tmp_path / "m", "--set=train.steps=1").status == 0
    assert Captioner.load(tmp_path / "m").judge.taught.meanings == {"zorblat": "dog"}


def test_training_from_nothing_on_a_tiny_store_points_to_teaching(store, cli, tmp_path):
    changes = "--config=captioner", "--set=train.steps=1", "--set=model.width=8"
    outcome = cli("train", "captioner", store.folder, "-o", tmp_path, *changes)
    assert "24 photos are too few" in outcome.err and "--from shipped" in outcome.err


def test_what_cannot_be_gone_on_from(own_store, model, cli, tmp_path):
    def error(start, *more):
        return cli("train", "captioner", own_store, "--from", start, "-o", tmp_path / "out", *more).err

    assert "another kind of decoder" in error(model, "--config=lm")
    assert "no lexicon.json" in error(tmp_path)
    assert "choose a new --output" in error(shutil.copytree(model, tmp_path / "out"))
    other = shutil.copytree(model, tmp_path / "other")
    content = json.loads((other / "lexicon.json").read_text())
    (other / "lexicon.json").write_text(json.dumps(content | {"encoder": {"name": "x", "revision": "0"}}))
    assert "other backbones" in error(other)
