"""A model folder may hold any of the parts."""

import pytest
import tiny
import torch

from diverse_asg import Captioner
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.pipeline.full_graph import link, load_classifier
from diverse_asg.pipeline.regions import Regions

QUICK = ["--set=train.steps=2", "--precision=fp32"]


def links(captioner, photo):
    """What its classifier makes of the detector's regions."""
    return list(link(captioner.classifier, Regions(captioner.see(photo))).edges(data="score"))


@pytest.fixture
def shipped(lm_model, monkeypatch):
    monkeypatch.setattr("diverse_asg.decoders.checkpoint.SHIPPED_MODEL", lm_model)
    return lm_model


@pytest.fixture(scope="module")
def other_store(prepare, tmp_path_factory):
    """With other words than the models', and its nouns in another order."""
    folder = tmp_path_factory.mktemp("other")
    coco = tiny.write_coco(folder / "coco", (("train", 6), ("val", 2)))
    (folder / "more.txt").write_text("a circle by a circle\n" * 9 + "a large circle\n")
    return prepare(folder / "store", f"coco:{coco}", f"text:{folder / 'more.txt'}").folder


def test_a_classifier_alone_gets_the_shipped_decoder_and_outlasts_teaching(shipped, other_store, cli, photo, tmp_path):
    own = tmp_path / "m"
    assert cli("train", "relations", other_store, "-o", own, *QUICK).status == 0
    outcome = cli("caption", photo, "--model", own, "-n", 2)
    assert (outcome.status, f"{own} holds no decoder, so the shipped one is used" in outcome.err) == (0, True)
    graph = links(Captioner.load(own), photo)
    assert graph != links(Captioner.load(), photo)
    assert cli("train", "captioner", other_store, "--from", "shipped", "-o", own, *QUICK).status == 0
    taught = Captioner.load(own)
    assert (taught.choice.folder, links(taught, photo)) == (own, graph)


def test_a_decoder_alone_gets_the_shipped_classifier_until_one_is_trained(shipped, other_store, cli, photo, tmp_path):
    own = tmp_path / "m"
    assert cli("train", "captioner", other_store, "--from", "shipped", "-o", own, *QUICK).status == 0
    assert "holds no classifier, so the shipped one is used" in cli("caption", photo, "--model", own, "-n", 2).err
    before = {path.name: path.read_bytes() for path in own.glob("*.*")}
    assert cli("train", "relations", other_store, "-o", own, *QUICK).status == 0
    assert all((own / name).read_bytes() == content for name, content in before.items())
    assert Captioner.load(own).choice.classifier_folder == own


def test_without_a_recipe_the_default_decoder_is_trained(store, small_lm, cli, tmp_path):
    changes = [f"--set={change}" for change in small_lm]
    assert cli("train", "captioner", store.folder, "-o", tmp_path, *changes, *QUICK).status == 0
    assert [path.stem for path in tmp_path.glob("*er.json")] == ["adapter"]


def test_a_classifier_knows_its_nouns_in_any_order(model):
    lexicon = Lexicon.load(model)
    nouns = {"unheard-of": 1, **dict(reversed(lexicon.nouns.items()))}
    other = Lexicon(lexicon.encoder, lexicon.detector, nouns, lexicon.queries, lexicon.words, lexicon.heads)
    own, turned = (load_classifier(model, each).labels.weight for each in (lexicon, other))
    assert torch.equal(turned[1:], own.flip(0))
    assert not turned[0].any()
