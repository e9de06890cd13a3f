import os
import subprocess
import sys

import pytest
import torch
from torch.nn import functional as F

from diverse_asg.models.tower import Weights, quantise_layer
from diverse_asg.runtime import int8
from diverse_asg.runtime.tensor_files import cached, location_of

GraphBuilder = pytest.importorskip("diverse_asg.runtime.onnx_graph").GraphBuilder


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def compiled(method, layer, **options):
    graph = GraphBuilder()
    y = getattr(graph, method)(graph.input("rows", 256), layer, **options)
    session = graph.compile([y], 1)
    return lambda x: session(x)[0]


def is_close(found, wanted):
    return ((found - wanted).norm(dim=1) <= 0.05 * wanted.norm(dim=1)).all()


@pytest.mark.parametrize("activated", [False, True])
def test_rows_of_any_size_keep_their_precision_and_ignore_each_other(activated):
    weight, bias = torch.randn(64, 256), torch.randn(64)
    x = torch.randn(4, 256) * torch.tensor([0.5, 1, 1e3, 0])[:, None]
    x, product = (
        F.silu(x) if activated else x,
        compiled("linear", int8.Quantised.of(weight, bias), activated=activated),
    )
    assert is_close(product(x), F.linear(x, weight, bias))
    assert torch.equal(product(x)[:1], product(x[:1]))


def test_an_outlying_channel_does_not_drown_the_others(cpu):
    x, turn = torch.randn(9, 256), int8.rotation(256)
    x[:, 3] = 30
    linears = [*(f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")), "mlp.fc1", "mlp.fc2"]
    parts = {name: (torch.randn(256, 256), torch.randn(256)) for name in linears}
    parts |= dict.fromkeys(("layer_norm1", "layer_norm2"), (torch.rand(256), torch.randn(256)))
    tensors = {f"{name}.{kind}": own[at] for name, own in parts.items() for at, kind in enumerate(("weight", "bias"))}
    layer = quantise_layer(Weights(tensors, cpu, 1e-5), turn, quick_gelu=False)["expand"]
    found = compiled("normed_linear", layer)(F.layer_norm(x @ turn, (256,)))
    assert is_close(found, F.linear(F.layer_norm(x, (256,), *parts["layer_norm2"]), *parts["mlp.fc1"]))


@pytest.mark.parametrize("folder", ["plain", "é 猫", "file/unwritable"])
def test_weights_that_are_mapped_from_the_cache_give_the_same(tmp_path, monkeypatch, folder):
    (tmp_path / "file").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIVERSE_ASG_CACHE", folder)
    layer, x = int8.Quantised.of(torch.randn(64, 256), torch.randn(64)), torch.randn(3, 256)
    for _ in ("made", "found"):
        stored = int8.Quantised(**cached("layer", layer._asdict))
        assert (location_of(stored.weight) is None) == ("unwritable" in folder)
        assert torch.equal(compiled("linear", stored)(x), compiled("linear", layer)(x))


@pytest.mark.skipif(sys.platform != "linux", reason="the identifier's place is known only on Linux")
def test_the_runtimes_telemetry_never_starts(tmp_path):
    """It would begin by writing an identifier of the machine."""
    script = (
        "from diverse_asg.runtime.onnx_graph import GraphBuilder\n"
        "graph = GraphBuilder()\n"
        "graph.compile([graph('Abs', graph.input(1))], 1)\n"
    )
    bare = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "-c", script], env=bare, cwd=tmp_path, check=True)
    assert [path.parent.name for path in tmp_path.rglob("*") if path.is_file()] == ["diverse-asg"]
