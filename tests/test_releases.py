"""Each release wrote its folder in releases/ with its own code. Results are in output/releases/ and web/releases/."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from diverse_asg import Captioner, Graph
from diverse_asg.data.records import RECORD, SPLITS
from diverse_asg.data.store import Store
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.network import load_lstm
from diverse_asg.pipeline.full_graph import load_classifier

PHOTO = "coco/images/11.png"
every_release = pytest.mark.parametrize("release", ["0.1", "0.2", "0.3"])


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    """The stored paths of photos and base models lead from that folder."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "releases", tmp_path / "releases"))


def read(path):
    return json.loads(Path(path).read_text())


def holds(new, old):
    """Whether `new` has every value of `old`. A later release may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def load(folder):
    return Captioner.load(folder, device="cpu", precision="fp32")


@every_release
@pytest.mark.parametrize("name", ["graph.json", "drawn.json"])
def test_a_graph_opens_whole(release, name):
    stored = read(f"{release}/{name}")
    assert stored["objects"] and holds(Graph.from_dict(stored).to_dict(), stored)


@every_release
def test_a_store_opens_whole_and_trains(release, cli):
    store = Store(Path(release, "store"))
    for split in SPLITS:
        lines = (store.folder / f"{split}.jsonl").read_text().splitlines()
        records = [RECORD.dump_python(record, mode="json") for record in store.records(split)]
        # 0.3 also kept its own names of the regions, for the recipe key `data.pipeline_names`, which is gone.
        stored = [{key: value for key, value in json.loads(line).items() if key != "names"} for line in lines]
        assert stored and holds(records, stored)
    assert store.regions.tobytes() == (store.folder / "regions.bin").read_bytes()
    recipe = "--config=captioner", "--set=model.width=8", "--set=train.steps=1"
    assert cli("train", "captioner", store.folder, "-o", "new", "--precision=fp32", *recipe).status == 0


@every_release
@pytest.mark.parametrize(("part", "load_part"), [("captioner", load_lstm), ("relations", load_classifier)])
def test_the_lstm_and_the_classifier_get_every_stored_weight(release, part, load_part):
    folder = Path(release, "lstm")
    stored = {name: tensor.float() for name, tensor in load_file(folder / f"{part}.safetensors").items()}
    torch.testing.assert_close(load_part(folder, Lexicon.load(folder)).state_dict(), stored, rtol=0, atol=0)


@every_release
def test_an_lstm_scores_on_its_store_as_it_did_then(release, cli):
    options = "--model", f"{release}/lstm", "--quick", "--precision=fp32", "--format=json"
    [now] = json.loads(cli("evaluate", "control", f"{release}/store", *options).out)["control"]
    [then] = read(f"{release}/control.json")["control"]
    for score in ("captions", "length", "cider", "bleu4", "self_cider"):
        assert now[score] == pytest.approx(then[score])


@every_release
def test_an_lstm_captions(release):
    assert {"square", "circle"} & set(load(f"{release}/lstm").caption(PHOTO, n=2).captions[0].words)


@pytest.mark.parametrize("release", ["0.2", "0.3"])
def test_an_adapter_links_two_things_with_the_word_that_it_chose_then(release):
    """Its base model is random, and says no such sentence. The labels replace the random backbones' names."""
    captioner, graph = load(f"{release}/adapter"), read("drawn.json")
    graph["objects"] = [entry | {"label": entry["id"]} for entry in graph["objects"]]
    relation = read(f"{release}/result.json")["captions"][0]["text"].split()[2]
    assert captioner.caption(PHOTO, graph=graph).captions[0].text == f"a circle {relation} a square"
    assert {"square", "circle"} & set(captioner.caption(PHOTO, n=2).captions[0].words)


def test_an_adapter_with_a_bridge_cannot_be_taught(cli):
    outcome = cli("train", "captioner", "0.2/store", "--from", "0.2/adapter", "-o", "new", "--precision=fp32")
    assert (outcome.status, "cannot be taught; use --from shipped" in outcome.err) == (1, True)


def test_an_adapter_with_box_tokens_can(cli):
    recipe = "--set=train.steps=1", "--precision=fp32"
    assert cli("train", "captioner", "0.3/store", "--from", "0.3/adapter", "-o", "new", *recipe).status == 0


def test_the_judges_weights_and_taught_words_open_whole():
    assert holds(load("0.3/adapter").judge.weights.model_dump(by_alias=True), read("0.3/adapter/judge.json"))
    assert load("0.3/lstm").judge.taught.translate("two zorblats") == "two dogs"


@every_release
def test_unfinished_training_resumes(release, cli):
    recipe = "--set=model.width=4", "--set=train.steps=4", "--set=train.epochs=2", "--precision=fp32"
    outcome = cli("train", "relations", f"{release}/store", "-o", f"{release}/unfinished", *recipe)
    assert (outcome.status, "resuming after epoch 1" in outcome.err, "epoch 2/2" in outcome.err) == (0, True, True)
