import sys
import tomllib
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

from diverse_asg import InputError
from diverse_asg.runtime.device import Runtime

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def card(monkeypatch):
    """Call it with the error that each operation on the card raises, or with None."""
    ones = torch.ones

    def install(error):
        def on_card(*size, device=None, **options):
            if error and device is not None and torch.device(device).type == "cuda":
                raise error
            return ones(*size, **options)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch, "ones", on_card)

    return install


def test_auto_takes_a_card_that_works(card, caplog):
    card(None)
    assert Runtime.choose("auto", "fp32").device == torch.device("cuda", 0)
    assert not caplog.messages


@pytest.mark.parametrize("kind", [RuntimeError, AssertionError])
def test_auto_passes_over_a_card_without_kernels(card, caplog, kind):
    on_cpu = Runtime.choose("cpu")
    card(kind(f"{NO_KERNEL}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1"))
    assert Runtime.choose("auto") == on_cpu
    assert f"cannot use the GPU ({NO_KERNEL}), so the CPU is used" in caplog.text


@pytest.mark.parametrize(("device", "processes"), [("cuda", "1"), ("auto", "2")])
def test_such_a_card_is_an_error_by_name_or_under_torchrun(card, monkeypatch, device, processes):
    card(RuntimeError(NO_KERNEL))
    monkeypatch.setenv("WORLD_SIZE", processes)
    with pytest.raises(InputError, match=r"no kernel image.*--device cpu"):
        Runtime.choose(device)


@pytest.mark.parametrize("rank", [0, 1])
def test_each_process_needs_a_gpu_of_its_own(card, monkeypatch, rank):
    card(None)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", str(rank))
    with pytest.raises(InputError, match=r"started 2 processes .* finds 1; use --nproc-per-node 1 or --device cpu"):
        Runtime.choose("auto", "fp32")
    assert Runtime.choose("cpu").device == torch.device("cpu")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert Runtime.choose("auto", "fp32").device == torch.device("cuda", rank)


@pytest.mark.parametrize(
    ("machine", "is_x86"), [("x86_64", True), ("AMD64", True), ("arm64", False), ("aarch64", False)]
)
def test_only_x86_installs_onnx_runtime(machine, is_x86):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    markers = [one.marker for one in map(Requirement, project["dependencies"]) if one.name.startswith("onnx")]
    assert [marker.evaluate({"platform_machine": machine}) for marker in markers] == [is_x86] * 2


def test_nothing_takes_int8_without_onnx_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert not Runtime.choose("cpu").int8
    assert Runtime.choose("cpu", "bf16").decoding.precision == "bf16"
    with pytest.raises(InputError, match="onnxruntime"):
        Runtime.choose("cpu", "int8")
