import errno

import pytest
import torch

from diverse_asg.errors import InputError


def raises(error):
    def fail():
        raise error

    return fail


def blamed_on_the_file():
    try:
        torch.empty(2**60, dtype=torch.uint8)
    except RuntimeError:
        raise InputError("model: captioner is damaged") from None


@pytest.fixture
def load_fails(cli, photo, monkeypatch):
    def run(fail):
        monkeypatch.setattr("diverse_asg.cli.caption.load_captioner", lambda *_, **__: fail())
        return cli("caption", photo, photo)

    return run


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda: bytearray(2**60), "out of memory"),
        (lambda: torch.empty(2**60, dtype=torch.uint8), "out of memory"),
        (blamed_on_the_file, "out of memory"),
        (raises(OSError(errno.ENOMEM, "Cannot allocate memory")), "out of memory"),
        (raises(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")), "the GPU ran out of memory"),
        (raises(RuntimeError("CUDA error: out of memory")), "the GPU ran out of memory"),
    ],
)
def test_a_shortage_gets_one_line(load_fails, fail, message):
    outcome = load_fails(fail)
    assert (outcome.status, outcome.err.count("\n"), outcome.err.startswith(f"error: {message};")) == (1, 1, True)


def test_another_fault_is_not_hidden(load_fails):
    with pytest.raises(RuntimeError, match="shapes"):
        load_fails(raises(RuntimeError("shapes differ")))
