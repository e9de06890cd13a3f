import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from PIL import Image

from diverse_asg import Captioner, InputError, Result
from diverse_asg.decoders.checkpoint import ModelChoice, choose_model
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.pipeline.judge_files import Linear
from diverse_asg.vision.detector import Detections

LEFT, RIGHT = {"id": "l", "box": [0, 0, 80, 120]}, {"id": "r", "box": [80, 0, 165, 120]}


@pytest.fixture(params=["model", "lm_model"], scope="module")
def either_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def captioner(either_model):
    return Captioner.load(either_model, device="cpu")


@pytest.fixture(scope="module")
def lstm(model):
    """The tiny language model is too weak to obey a graph; test_shipped_model.py checks the real one."""
    return Captioner.load(model, device="cpu")


def texts(result):
    return [caption.text for caption in result.captions]


def test_captions_are_different_ranked_and_aligned(captioner, photo):
    result = captioner.caption(photo, n=10)
    assert len(set(texts(result))) == 10
    assert [c.score for c in result.captions] == sorted((c.score for c in result.captions), reverse=True)
    for caption in result.captions:
        assert 0 < caption.confidence < 1
        assert " ".join(word.word for word in caption.alignment) == caption.text
        assert {key for word in caption.alignment for key in word.objects} <= {o.id for o in caption.graph.objects}
    assert Result.from_dict(json.loads(json.dumps(result.to_dict()))).to_dict() == result.to_dict()


def test_same_photo_same_captions_however_it_comes(captioner, photos):
    paths = sorted(photos.rglob("*.png"))
    alone = [captioner.caption(path) for path in paths]
    assert list(captioner.caption_many(paths[::-1])) == alone[::-1]
    assert captioner.caption(Image.open(paths[0])).captions == alone[0].captions
    assert captioner.caption(paths[0], seed=1).captions != alone[0].captions


@pytest.mark.parametrize("size", [(16, 16), (6000, 40)])
def test_icons_and_panoramas(captioner, size):
    result = captioner.caption(tiny.draw(1)[0].resize(size), n=2)
    assert ((result.width, result.height), len(result.captions)) == (size, 2)


def test_a_blank_picture_gets_one_node_and_a_note(captioner):
    result = captioner.caption(blank := Image.new("RGB", (50, 40), "grey"), n=2)
    assert [(one.text, one.graph.start.box) for one in result.captions] == [("a plain gray background", (0, 0, 50, 40))]
    assert "looks decorative" in result.notes[0]
    assert texts(captioner.caption(blank, n=1, avoid="gray", max_words=2, alt_text=True)) == ["Plain background."]


def test_too_few_captions_are_not_padded_with_repeats(lstm):
    result = lstm.caption(Image.new("RGB", (50, 40), "grey"), n=200, detail="low")
    assert 0 < len(set(texts(result))) == len(result.captions) < 200
    assert [note.split()[0] for note in result.notes] == ["nothing", "only"]


def test_one_caption_needs_no_graphs_and_is_the_first_of_ten(lm_captioner, photo, monkeypatch):
    first = lm_captioner.caption(photo).captions[0]
    monkeypatch.setattr("diverse_asg.captioner.sample_graphs", None)
    assert lm_captioner.caption(photo, n=1).captions == (first,)


def test_drawn_graphs_are_said_in_order_and_obeyed(lstm, photo):
    linked = {"objects": [LEFT, RIGHT], "relations": [{"subject": "l", "object": "r"}]}
    graphs = [{"objects": [{**LEFT, "attributes": 1}]}, linked, {"objects": [LEFT, RIGHT]}]
    one, two, _ = lstm.caption(photo, graph=graphs).captions
    assert len(one.text.split()) == 3
    assert {"beside", "near"} & set(two.text.split())
    assert two.graph.objects[1].box == (80, 0, 160, 120)


def test_focus_is_where_every_caption_starts(captioner, photo):
    result = captioner.caption(photo, focus=(10, 10, 70, 100))
    assert {caption.graph.start.box for caption in result.captions} == {(10, 10, 70, 100)}


def test_the_diversity_knob_turns_the_right_way(lstm, photo):
    safe, varied = (lstm.caption(photo, diversity=level).diversity.self_cider for level in (0, 1))
    assert safe < varied


def test_verify_changes_the_scores(captioner, photo):
    assert captioner.caption(photo, verify=True).captions[0].score != captioner.caption(photo).captions[0].score


@pytest.mark.parametrize(
    "options",
    [
        {"n": 0},
        {"diversity": 2},
        {"detail": "x"},
        {"sampler": "x"},
        {"focus": (5, 5, 1, 1)},
        {"focus": (500, 0, 600, 9)},
    ],
)
def test_bad_options(captioner, photo, options):
    with pytest.raises(InputError, match=next(iter(options))):
        captioner.caption(photo, **options)


def test_another_detector_plugs_in(model, store, photo):
    class OneBox:
        def detect(self, photos):
            scores = np.full((1, len(store.lexicon.nouns)), 0.5, np.float32)
            return [Detections(np.array([[0, 0, 0.5, 0.5]], np.float32), scores) for _ in photos]

    graph = Captioner.load(model, detector=OneBox()).graph(photo)
    assert {entry.box for entry in graph.objects} == {(0, 0, 160, 120), (0, 0, 80, 60)}


@pytest.mark.parametrize(("bias", "doubted"), [(-1, True), (1, False)])
def test_a_doubtful_best_caption_gets_a_note(captioner, photo, monkeypatch, bias, doubted):
    fit = captioner.judge.plain_fit.model_copy(update={"truth": Linear(bias=bias)})
    monkeypatch.setattr(captioner.judge, "plain_fit", fit)
    result = captioner.caption(photo, n=2)
    assert result.captions[0].confidence == pytest.approx(1 / (1 + math.exp(-bias)))
    assert any("is a guess" in note for note in result.notes) == doubted


def test_without_a_network_the_default_stops_and_names_both_ways_on(model, lm_model, tmp_path, monkeypatch):
    shipped = shutil.copytree(model, tmp_path / "shipped")
    about = json.loads((lm_model / "adapter.json").read_text())
    (shipped / "adapter.json").write_text(json.dumps(about | {"base": about["base"] | {"name": "some/model"}}))
    monkeypatch.setattr("diverse_asg.decoders.checkpoint.SHIPPED_MODEL", shipped)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"--language-model.*`diverse-asg download`.*--model fast"):
        Captioner.load()
    assert Captioner.load("fast").choice.part == "captioner"


def test_a_folder_named_fast_wins_over_the_name(lm_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fast").mkdir()
    assert choose_model("fast") == ModelChoice(SHIPPED_MODEL, "captioner", SHIPPED_MODEL)
    shutil.copytree(lm_model, "fast", dirs_exist_ok=True)
    assert choose_model("fast") == ModelChoice(Path("fast"), "adapter", Path("fast"))


def test_a_pickle_is_never_loaded(model, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    torch.save({"weight": torch.ones(1)}, tmp_path / "model" / "captioner.safetensors")
    with pytest.raises(InputError, match="captioner is damaged"):
        Captioner.load(tmp_path / "model")


def test_another_backbone_is_refused(model, backbones):
    with pytest.raises(InputError, match=r"revision .* pass that one with --encoder"):
        Captioner.load(model, encoder=backbones[1])


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu_alone_and_in_a_batch(either_model, photos):
    paths = sorted(photos.rglob("*.png"))
    on_cpu, on_gpu = (Captioner.load(either_model, device=device, precision="fp32") for device in ("cpu", "cuda"))
    together = list(on_gpu.caption_many(paths))
    assert [texts(result)[0] for result in together] == [texts(on_cpu.caption(path))[0] for path in paths]
