import json
from dataclasses import replace

import pytest
from huggingface_hub import constants

from diverse_asg.errors import InputError
from diverse_asg.models import hub
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import DETECTOR, WEIGHTS, Unavailable
from diverse_asg.models.text_towers import load_tokenizer

MODEL = {"config.json": '{"model_type": "owlvit"}', WEIGHTS: "weights"}
TOKENIZER = {
    "tokenizer_config.json": '{"tokenizer_class": "CLIPTokenizer"}',
    "vocab.json": json.dumps({"<|startoftext|>": 0, "<|endoftext|>": 1, "o": 2, "x</w>": 3, "ox</w>": 4}),
    "merges.txt": "#version: 0.2\no x</w>\n",
}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content)
    return folder


@pytest.fixture(autouse=True)
def snapshot(tmp_path, monkeypatch):
    """Offline, with the cache that captioning leaves."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    pin = hub.PINS[DETECTOR]
    folder = write(tmp_path / f"models--{DETECTOR.replace('/', '--')}" / "snapshots" / pin.commit, MODEL)
    monkeypatch.setitem(hub.PINS, DETECTOR, replace(pin, fingerprint=hub.fingerprint(folder / WEIGHTS)))
    return folder


@pytest.mark.parametrize("copied", [False, True])
def test_the_published_tokenizer_is_used_or_its_files_are_named(snapshot, tmp_path, copied):
    backbone = Backbone.find(str(write(tmp_path / "copy", MODEL)) if copied else DETECTOR, "")
    for name, content in TOKENIZER.items():
        with pytest.raises(Unavailable, match=f"lacks {name}.* `diverse-asg download`"):
            load_tokenizer(backbone)
        write(snapshot, {name: content})
    assert load_tokenizer(backbone)("ox")["input_ids"] == [0, 4, 1]


@pytest.mark.parametrize("lost", [tuple(TOKENIZER), ("vocab.json", "merges.txt"), ("vocab.json",), ("merges.txt",)])
def test_a_folder_with_part_of_a_tokenizer_is_refused(tmp_path, lost):
    kept = {name: content for name, content in TOKENIZER.items() if name not in lost}
    folder = write(tmp_path / "own", MODEL | {WEIGHTS: "other weights"} | kept)
    with pytest.raises(InputError, match="cannot load the tokenizer"):
        load_tokenizer(Backbone.find(str(folder), ""))
    assert load_tokenizer(Backbone.find(str(write(folder, TOKENIZER)), ""))("ox")["input_ids"] == [0, 4, 1]
