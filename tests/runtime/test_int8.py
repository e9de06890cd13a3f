import pytest
import torch
from torch.nn import functional as F

from diverse_asg import InputError
from diverse_asg.runtime import int8
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import Int8Linear

pytestmark = pytest.mark.int8


def error(found, wanted):
    return float(((found - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_rotation_commutes_with_layer_norm():
    x, turn = torch.randn(5, 48) + 3, int8.rotation(48)
    assert torch.allclose(F.layer_norm(x @ turn, (48,)) @ turn.T, F.layer_norm(x, (48,)), atol=1e-4)


def test_rows_of_any_size_keep_their_precision_and_ignore_each_other():
    weight, x = torch.randn(64, 256), torch.randn(2, 3, 256) * torch.tensor([1e-3, 1, 1e3])[:, None]
    layer = Int8Linear(int8.Quantised.of(weight, None), 1)
    assert error(layer(x), x @ weight.T) < 0.02
    assert torch.equal(layer(x)[:1, :1], layer(x[:1, :1]))
    assert not layer(torch.zeros(1, 256)).any()


@pytest.mark.parametrize("size", [1e-6, 1.0])
def test_a_gradient_of_any_size_keeps_its_precision(size):
    weight, x = torch.randn(64, 256) * torch.rand(64, 1) / 100, torch.randn(1, 3, 256, requires_grad=True)
    Int8Linear(int8.Quantised.of(weight, None), 1)(x).backward(gradient := size * torch.randn(1, 3, 64))
    assert error(x.grad, gradient @ weight) < 0.02


@pytest.mark.parametrize(
    ("bf16", "avx2", "chosen", "in_floats"),
    [(True, True, "int8", "bf16"), (False, True, "int8", "fp32"), (False, False, "fp32", "fp32")],
)
def test_auto_follows_the_cpu(monkeypatch, bf16, avx2, chosen, in_floats):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": bf16}, raising=False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2" if avx2 else "DEFAULT")
    assert Runtime.choose("cpu").precision == chosen
    assert Runtime.choose("cpu", in_floats=True).precision == in_floats


@pytest.mark.parametrize(("precision", "decoding"), [("fp32", "fp32"), ("bf16", "int8"), ("int8", "int8")])
def test_a_cpu_decodes_in_int8_unless_the_reference_is_asked_for(precision, decoding):
    assert Runtime.choose("cpu", precision).decoding.precision == decoding


def test_int8_is_refused_where_it_cannot_run(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    with pytest.raises(InputError, match="x86"):
        Runtime.choose("cpu", "int8")
