import gc
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from diverse_asg.runtime import replay
from diverse_asg.runtime.replay import SWITCH, Replay, captures

CPU = torch.device("cpu")


@pytest.mark.parametrize(("value", "on"), [(None, False), ("", False), ("0", False), ("1", True), ("True", True)])
def test_capture_is_off_until_it_is_switched_on(monkeypatch, value, on):
    monkeypatch.delenv(SWITCH, raising=False)
    if value is not None:
        monkeypatch.setenv(SWITCH, value)
    assert captures(torch.device("cuda", 1)) == on
    assert not captures(CPU)


@pytest.fixture
def cuda(monkeypatch):
    """A stand-in that keeps the state that `torch.cuda` would be in. The CPU plays the process's own GPU."""
    now = SimpleNamespace(device=None, stream=None, began_in_inference=None, replayed_on=[])

    @contextmanager
    def having(name, value):
        setattr(now, name, value)
        yield
        setattr(now, name, None)

    def graph(graph, pool, stream, capture_error_mode):
        now.began_in_inference = torch.is_inference_mode_enabled()
        return having("stream", stream)

    def stream(device):
        return SimpleNamespace(device=device, wait_stream=lambda _: None)

    for name, fake in {
        "device": lambda device: having("device", device),
        "stream": lambda stream: having("stream", stream),
        "Stream": stream,
        "current_stream": stream,
        "graph": graph,
        "graph_pool_handle": object,
        "CUDAGraph": lambda: SimpleNamespace(replay=lambda: now.replayed_on.append(now.device)),
    }.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(replay, "captures", lambda _: True)
    return now


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
def test_a_capture_keeps_pytorchs_rules(cuda, mode):
    calls = []

    def modes():
        return torch.is_inference_mode_enabled(), torch.is_grad_enabled()

    def function(x):
        calls.append((cuda.device, cuda.stream.device, gc.isenabled(), modes()))
        return (x,)  # the graph's own input, which shows what a replay would read

    step = Replay(function, CPU)
    with mode():
        callers = modes()
        assert [step(torch.tensor(value))[0].item() for value in range(3)] == [0, 1, 2]
    assert calls == [(CPU, CPU, True, callers), (CPU, CPU, False, callers)]
    assert cuda.began_in_inference is False
    assert step(torch.tensor(7))[0].item() == 7
    assert cuda.replayed_on == [CPU] * 3
    assert gc.isenabled()


@pytest.mark.cuda
def test_a_capture_on_the_last_gpu_replays_new_inputs_and_lets_training_follow(monkeypatch):
    monkeypatch.setenv(SWITCH, "1")
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    double = Replay(lambda x: (2 * x,), device)
    with torch.inference_mode():
        assert [double(torch.tensor([value]))[0].item() for value in range(4)] == [0, 2, 4, 6]
    weight = torch.ones(1, device=device, requires_grad=True)
    slope = Replay(lambda x: torch.autograd.grad((weight * x + torch.rand_like(x)).sum(), weight), device)
    assert [slope(torch.tensor([float(value)]))[0].item() for value in range(4)] == [0, 1, 2, 3]
    assert double.captured and slope.captured
