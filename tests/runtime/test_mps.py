"""Without an Apple GPU, this checks that PyTorch declares an MPS kernel for each operator that captioning calls."""

from importlib.resources import files

import pytest
import tiny
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode

from diverse_asg import Captioner
from diverse_asg.runtime.scheduler import Scheduler

CHOSEN_BY_DEVICE = {"_scaled_dot_product_flash_attention_for_cpu", "_transformer_encoder_layer_fwd"}
MISSING_IN_2_7 = {"index_copy", "index_copy_"}  # the oldest release that we support


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.dtypes = set(), set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.names.add(operator.name().removeprefix("aten::"))
        self.dtypes.add(getattr(result := operator(*arguments, **options or {}), "dtype", None))
        return result


@pytest.fixture(scope="module")
def without_mps():
    declared = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text()
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(declared, yaml.CSafeLoader)}

    def has_kernel(entry):
        keys = [key.strip() for group in entry.get("dispatch", ()) for key in group.split(",")]
        if "MPS" in keys or any(key.startswith("Composite") and "Nested" not in key for key in keys):
            return True
        return has_kernel(entries[entry["structured_delegate"]]) if "structured_delegate" in entry else not keys

    return {name for name, entry in entries.items() if not has_kernel(entry)}


@pytest.mark.parametrize("folder", ["model", "lm_model"])
def test_captioning_needs_neither_float64_nor_an_operator_without_a_kernel(folder, without_mps, request, monkeypatch):
    monkeypatch.setattr(Scheduler, "choose", lambda *_, **__: Scheduler(1, 1))  # a dispatch mode sees one thread
    captioner = Captioner.load(request.getfixturevalue(folder), device="cpu", precision="fp32")
    with Operators() as used:
        assert captioner.caption(tiny.draw(900)[0], n=3).captions
    assert "topk" in used.names and without_mps >= CHOSEN_BY_DEVICE
    assert sorted(used.names & (without_mps - CHOSEN_BY_DEVICE | MISSING_IN_2_7)) == []
    assert torch.float64 not in used.dtypes


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an Apple GPU")
@pytest.mark.parametrize("folder", ["model", "lm_model"])
def test_mps_gives_the_cpus_first_caption(folder, request):
    folder, picture = request.getfixturevalue(folder), tiny.draw(900)[0]
    found, wanted = (Captioner.load(folder, device=name, precision="fp32").caption(picture) for name in ("mps", "cpu"))
    assert found.captions[0].text == wanted.captions[0].text
