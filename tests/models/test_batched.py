"""The path that a GPU takes, on the CPU."""

import pytest
import tiny

from diverse_asg import Captioner, InputError
from diverse_asg.models.llama import LanguageModel
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.lanes import Lanes

PICTURES = [tiny.draw(seed)[0] for seed in range(5)]


@pytest.fixture
def batched(lm_model, monkeypatch):
    def load(precision, device="cpu"):
        monkeypatch.setattr(Runtime, "batch", 3)
        monkeypatch.setattr(Lanes, "choose", lambda *_: Lanes(1, 1))
        return Captioner.load(lm_model, device=device, precision=precision)

    return load


def test_batches_say_what_the_single_path_does(lm_model, batched, monkeypatch):
    single = Captioner.load(lm_model, device="cpu", precision="fp32")
    alone, sizes, run = [single.caption(picture, n=3) for picture in PICTURES], [], LanguageModel.run
    monkeypatch.setattr(LanguageModel, "run", lambda model, asked: sizes.append(len(asked)) or run(model, asked))
    together = list(batched("fp32").caption_many(PICTURES, n=3))
    assert sizes.count(3) > 10
    for found, wanted in zip(together, alone, strict=True):
        assert [(c.text, c.alignment) for c in found.captions] == [(c.text, c.alignment) for c in wanted.captions]
        assert [c.score for c in found.captions] == pytest.approx([c.score for c in wanted.captions], abs=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_in_bf16_a_photo_does_not_depend_on_its_neighbours(batched, device, tmp_path):
    captioner = batched("bf16", device)
    alone = [captioner.caption(picture, n=3) for picture in PICTURES]
    missing, *together = captioner.caption_many([tmp_path / "gone.png", *PICTURES[::-1]], n=3)
    assert isinstance(missing, InputError)
    assert together == alone[::-1]
