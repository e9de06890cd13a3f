"""Where the models run, and in which number format."""

from __future__ import annotations

import ctypes
import logging
import os
import platform
import sys
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import torch

from diverse_asg.errors import InputError

log = logging.getLogger(__name__)

DEVICES = ("auto", "cpu", "cuda", "mps")
PRECISIONS = ("auto", "fp32", "bf16", "int8")
GPU_BATCH = 8
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # as in malloc.h
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # for the large linear layers; all else is in `dtype`
    threads: int = field(default_factory=torch.get_num_threads)  # of ONNX Runtime, which PyTorch's setting misses

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto", in_floats: bool = False) -> Runtime:
        """`auto` takes a CUDA GPU if one works, int8 where that runs, and else bf16 where the hardware has it.

        `in_floats` is for training that has no frozen layers, and so gains nothing from int8.
        """
        if precision not in PRECISIONS:
            raise InputError(f"unknown precision {precision!r}; choose from {', '.join(PRECISIONS)}")
        chosen = _device(device)
        if precision == "auto":
            floats = "bf16" if _has_native_bf16(chosen) else "fp32"
            precision = "int8" if _has_int8(chosen) and not in_floats else floats
        if precision == "int8" and not _has_int8(chosen):
            raise InputError("precision int8 runs only on an x86 CPU with AVX2, in onnxruntime; use --precision auto")
        return cls(chosen, torch.bfloat16 if precision == "bf16" else torch.float32, precision == "int8")

    @property
    def precision(self) -> str:
        return "int8" if self.int8 else "bf16" if self.dtype == torch.bfloat16 else "fp32"

    @property
    def batch(self) -> int:
        """How many photos may go through a model at once."""
        return GPU_BATCH if self.device.type == "cuda" else 1

    @property
    def decoding(self) -> Runtime:
        """A search is bound by memory, so on a CPU that has int8 it takes that where the towers take bf16."""
        is_wide = self.dtype == torch.bfloat16 and _has_int8(self.device)
        return replace(self, dtype=torch.float32, int8=True) if is_wide else self

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)


def tune_process() -> None:
    """Settings of the whole process, which only a command may make."""
    # A worker that comes back from a kernel would wait 5 ms for another that is running Python.
    sys.setswitchinterval(1e-4)
    if _glibc:  # or each layer's activations would go back to the system, only to be faulted in again for the next
        _glibc.mallopt(M_TRIM_THRESHOLD, 256 << 20)
        _glibc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        _glibc.mallopt(M_ARENA_MAX, 1)  # or each worker would keep its own


def release_free_memory() -> None:
    """Gives back the holes that loading leaves among the weights."""
    if _glibc:
        _glibc.malloc_trim(0)


def _device(name: str) -> torch.device:
    if name not in DEVICES:
        raise InputError(f"unknown device {name!r}; choose from {', '.join(DEVICES)}")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    kind = "cuda" if name == "auto" else name
    if not getattr(torch, kind).is_available():
        raise InputError(f"device {kind}: PyTorch finds no such device on this machine; use --device cpu")
    gpu = _own_gpu() if kind == "cuda" else torch.device(kind)
    if (fault := _fault_of(gpu)) is None:
        return gpu
    message = f"PyTorch {torch.__version__} cannot use the GPU ({fault})"
    # Under torchrun, one process on the CPU could not work with the others on their GPUs.
    if name != "auto" or int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError(f"device {kind}: {message}; use --device cpu")
    log.warning("%s, so the CPU is used", message)
    return torch.device("cpu")


def _own_gpu() -> torch.device:
    """Every process finds the same fault, so none is left waiting for the others."""
    processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if processes > gpus:
        raise InputError(
            f"torchrun started {processes} processes on this machine, and each needs a GPU, but PyTorch finds {gpus}; "
            f"use --nproc-per-node {gpus} or --device cpu"
        )
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def _fault_of(gpu: torch.device) -> str | None:
    """PyTorch calls a card available even if this build has no kernels for it, so one is tried."""
    try:
        ones = torch.ones(2, 2, device=gpu)
        (ones @ ones).sum().item()
    except Exception as error:  # starting CUDA also raises AssertionError and DeferredCudaCallError
        return str(error).strip().partition("\n")[0]
    return None


def _has_int8(device: torch.device) -> bool:
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and find_spec("onnxruntime") is not None


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    can_ask = device.type == "cpu" and hasattr(torch.cpu, "get_capabilities")  # older releases have no public way
    return can_ask and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
