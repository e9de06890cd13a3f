"""Each private operator is taken away, made to fail, and made to answer wrongly."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional as F

from diverse_asg.runtime import int8, private
from diverse_asg.runtime.attention import attend
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import FixedRowsLinear, FrozenLinear, for_rows

ACTIVATIONS = {"none": lambda y: y, "swish": F.silu, "gelu": lambda y: F.gelu(y, approximate="tanh")}
OPERATORS = {
    "onednn": ("qlinear_prepack", "qlinear_pointwise"),
    "mkldnn": ("_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported"),
    "mkl": ("_mkl_reorder_linear_weight", "_mkl_linear"),
}


def fail(*_):
    raise RuntimeError("could not create a primitive")


@pytest.fixture(
    params=[None, fail, lambda: None, lambda *_: torch.zeros(2, 16)], ids=["gone", "fails", "changed", "wrong"]
)
def spoil(request, monkeypatch):
    def spoil(library, name):
        real = getattr(torch.ops, library)
        kept = {other: getattr(real, other) for other in OPERATORS[library] if other != name and hasattr(real, other)}
        monkeypatch.setattr(
            torch.ops, library, SimpleNamespace(**kept, **{name: request.param} if request.param else {})
        )

    return spoil


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return torch.randn(2, 5, 64), torch.randn(48, 64) / 8, torch.randn(48)


@pytest.mark.int8
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_working_operators_are_used_and_leave_the_seed_alone(layer, activation):
    (_, weight, bias), state = layer, torch.get_rng_state()
    assert int8.kernel_works()
    assert FrozenLinear(weight, bias, activation).packed
    assert isinstance(for_rows(weight, bias, activation, 5), FixedRowsLinear) == torch.backends.mkl.is_available()
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "operator", [(library, name) for library in ("mkldnn", "mkl") for name in OPERATORS[library][:2]]
)
def test_float_layers_fall_back(layer, spoil, operator, activation):
    x, weight, bias = layer
    spoil(*operator)
    for linear in (FrozenLinear(weight, bias, activation), for_rows(weight, bias, activation, 5)):
        assert torch.allclose(linear(x), ACTIVATIONS[activation](F.linear(x, weight, bias)), atol=1e-4)


def test_bf16_layers_fall_back(layer, spoil):
    x, weight, bias = (tensor.bfloat16() for tensor in layer)
    spoil("mkldnn", "_is_mkldnn_bf16_supported")
    assert torch.allclose(FrozenLinear(weight, bias)(x).float(), F.linear(*layer), atol=0.05)


@pytest.mark.int8
@pytest.mark.parametrize("name", OPERATORS["onednn"])
def test_int8_falls_back_to_the_same_numbers_and_auto_to_fp32(layer, spoil, monkeypatch, name):
    x, weight, bias = layer
    weight[:, 0] = 2  # keeps the others small, so that no sum of two overflows 16 bits on a CPU without VNNI
    quantised = int8.Quantised.of(weight, bias)

    wanted = int8.Linear(quantised)(x)
    spoil("onednn", name)
    assert torch.allclose(int8.Linear(quantised)(x), wanted, atol=1e-4)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert Runtime.choose("cpu").precision == "fp32"
    assert Runtime.choose("cpu", "int8").int8


@pytest.mark.int8
def test_the_cpu_is_known_without_the_private_questions(monkeypatch):
    wanted = Runtime.choose("cpu")
    monkeypatch.delattr(torch.cpu, "_is_avx2_supported")
    assert Runtime.choose("cpu") == wanted
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    assert private.has_avx512_bf16()
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert Runtime.choose("cpu").precision == "int8"


def test_attention_falls_back(monkeypatch):
    operands = torch.randn(3, 2, 4, 7, 16, generator=torch.Generator().manual_seed(0))
    wanted = F.scaled_dot_product_attention(*operands)
    monkeypatch.setattr(F, "scaled_dot_product_attention", fail)
    assert torch.allclose(attend(*operands), wanted, atol=1e-5)
