"""The path that a GPU takes, on the CPU."""

import pytest
import tiny

from diverse_asg import Captioner, InputError
from diverse_asg.models.llama_transformers import TransformersLlama
from diverse_asg.models.tower import Tower
from diverse_asg.runtime.device import Runtime

PICTURES = [tiny.draw(seed)[0] for seed in range(5)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def captioners(lm_model, monkeypatch, request):
    """One that takes photos one by one, one that batches three, and the sizes of the batches by model."""
    single, sizes = Captioner.load(lm_model, device="cpu", precision="fp32"), {Tower: [], TransformersLlama: []}

    def record(kind, forward):
        def recorded(model, inputs, *rest):
            sizes[kind].append(len(inputs))
            return forward(model, inputs, *rest)

        monkeypatch.setattr(kind, "_forward", recorded)

    monkeypatch.setattr(Runtime, "batch", 3)
    batched = Captioner.load(lm_model, device=request.param, precision="fp32")
    for kind in sizes:
        record(kind, kind._forward)
    return single, batched, sizes


def test_batches_say_what_the_single_path_does(captioners, tmp_path):
    single, batched, sizes = captioners
    missing, *together = batched.caption_many([tmp_path / "gone.png", *PICTURES], n=3)
    assert isinstance(missing, InputError)
    assert sum(size > 1 for size in sizes[TransformersLlama]) > 10 and max(sizes[Tower]) > 1
    for found, wanted in zip(together, (single.caption(picture, n=3) for picture in PICTURES), strict=True):
        assert [(c.text, c.alignment) for c in found.captions] == [(c.text, c.alignment) for c in wanted.captions]
        assert [c.score for c in found.captions] == pytest.approx([c.score for c in wanted.captions], abs=1e-3)


def test_one_photo_is_not_padded(captioners):
    _, batched, sizes = captioners
    batched.caption(PICTURES[0], n=3)
    assert set(sizes[Tower]) == set(sizes[TransformersLlama]) == {1}


def test_checks_share_batches(captioners):
    single, batched, sizes = captioners
    together = list(batched.scheduler.map(lambda picture: batched.check(picture, ["a square"])[0], PICTURES))
    assert max(sizes[TransformersLlama]) > 1
    assert together == pytest.approx([single.check(picture, ["a square"])[0] for picture in PICTURES], abs=1e-3)
