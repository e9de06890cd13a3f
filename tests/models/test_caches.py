import pytest
import tiny
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from diverse_asg import Captioner
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.siglip import Siglip
from diverse_asg.photo import load_photo
from diverse_asg.runtime import tensor_files
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.tensor_files import load_checked, save_checked

PHOTO = load_photo(tiny.draw(1)[0])
TENSORS = {
    "a": torch.arange(6.0).view(2, 3),
    "b": torch.tensor([1, -2], dtype=torch.int8),
    "c": torch.tensor(3, dtype=torch.bfloat16),
    "d": torch.zeros(0, 2),
}


def same(found, wanted):
    return found.keys() == wanted.keys() and all(torch.equal(found[key], wanted[key]) for key in wanted)


def flipped(content, at, bits=1):
    changed = bytearray(content)
    changed[at] ^= bits
    return bytes(changed)


def test_every_flipped_byte_and_every_cut_is_noticed(tmp_path):
    save_checked(TENSORS, path := tmp_path / "file")
    content = path.read_bytes()
    assert same(load_checked(path), TENSORS)
    for at in range(len(content)):
        for damaged in (flipped(content, at), flipped(content, at, 255), content[:at]):
            path.unlink()
            path.write_bytes(damaged)
            assert load_checked(path) is None, at


@pytest.mark.parametrize("damage", [lambda content: b"cut", lambda content: flipped(content, -20)])
def test_a_damaged_conversion_is_made_again_once(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("DIVERSE_ASG_CACHE", str(tmp_path))
    backbone = Backbone("tiny", tmp_path, "0")
    backbone.converted("form", lambda: TENSORS)
    [path] = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert same(backbone.converted("form", lambda: TENSORS), TENSORS)
    assert same(backbone.converted("form", lambda: pytest.fail("converted again")), TENSORS)


@pytest.mark.int8
def test_a_conversion_shows_its_progress_and_only_the_first_time(lm_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DIVERSE_ASG_CACHE", str(tmp_path))
    monkeypatch.setattr("diverse_asg.io.console.FIRST_LOG", -1)
    for towers, language_models in ((3, 1), (0, 0)):
        capsys.readouterr()
        Captioner.load(lm_model, device="cpu", precision="int8").vision.load()
        shown = capsys.readouterr().err
        assert shown.count("converting a vision tower") == towers
        assert shown.count("converting the language model") == language_models


@pytest.fixture(params=["fp32", "bf16"])
def cached(backbones, tmp_path, request):
    """A tower, its tokens of the photo, and their file."""
    tower = Siglip(Backbone.find(backbones[0], ""), Runtime.choose("cpu", request.param), tmp_path).tower
    [tokens] = tower([PHOTO])
    [path] = tmp_path.rglob("*.safetensors")
    return tower, tokens, path


def test_damaged_tokens_are_computed_again(cached):
    tower, tokens, path = cached
    content = path.read_bytes()
    path.write_bytes(flipped(content, -4))
    assert torch.equal(tower([PHOTO])[0], tokens)
    assert path.read_bytes() == content


def test_tokens_without_a_checksum_are_computed_again(cached):
    tower, tokens, path = cached
    save_file({"tokens": tokens.flip(0)[None]}, path)
    assert torch.equal(tower([PHOTO])[0], tokens)
    assert torch.equal(load_file(path)["tokens"][0].float(), tokens)


def test_a_full_disk_costs_only_the_entry(cached, monkeypatch):
    def full(*_):
        raise SafetensorError("No space left on device")

    tower, tokens, path = cached
    path.unlink()
    monkeypatch.setattr(tensor_files, "save_file", full)
    assert torch.equal(tower([PHOTO])[0], tokens)
    assert not any(path.parent.iterdir())
