import atexit

import pytest
import torch
from torch import distributed

from diverse_asg.runtime.world import World


@pytest.mark.parametrize(
    ("device", "has_nccl", "backend"),
    [("cuda:1", True, "cpu:gloo,cuda:nccl"), ("cuda:1", False, "gloo"), ("cpu", True, "gloo")],
)
def test_nccl_is_asked_for_only_where_pytorch_has_it(monkeypatch, device, has_nccl, backend):
    asked = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(atexit, "register", lambda _: None)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(distributed, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(distributed, "init_process_group", lambda name, timeout: asked.append(name))
    monkeypatch.setattr(distributed, "get_rank", lambda: 1)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    assert (World.join(device), asked) == (World(1, 2), [backend])
