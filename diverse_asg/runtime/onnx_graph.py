"""Builds an int8 graph for ONNX Runtime and runs it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from diverse_asg.runtime import int8
from diverse_asg.runtime.device import release_free_memory
from diverse_asg.runtime.tensor_files import Location, cached, location_of

# ONNX Runtime reports to its maker unless told otherwise, and reads this as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()  # for Windows' own tracing, and a program that imported it first

OPSET, IR_VERSION, EXTRAS = 23, 11, "com.microsoft"
EXTRA_OPERATORS = ("FastGelu", "FusedMatMul", "MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu")
LOWEST_ACTIVATION, ACTIVATION_ZERO = -0.28, 24  # of swish and GELU; and the level that stands for 0 after them
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
# Threads that wait awake start a search's small products sooner. A larger pool would take other workers' cores.
MAX_SPINNING = 3
ARENA_BYTES = 256 << 20  # reserved at first; only what is used becomes resident
Operand = str | Tensor | list[int] | float  # a value's name, or a constant
_loader = ThreadPoolExecutor(1, "loader")  # one, since a session that starts holds its weights twice


class Session:
    """Any number of threads may call it at once. It holds no lock of Python's while it starts or runs.

    It starts in the background, while the caller goes on to read the next model.
    """

    def __init__(self, start: Callable[[], onnxruntime.InferenceSession], names: Sequence[str]) -> None:
        self.session, self.names = _loader.submit(start), names

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        feed = {name: tensor.numpy() for name, tensor in zip(self.names, inputs, strict=True)}
        try:
            return list(map(torch.from_numpy, self.session.result().run(None, feed)))
        except Exception as error:  # the library's own kinds share no narrower base
            if "alloc" in str(error):
                raise MemoryError from error
            raise


class GraphBuilder:
    """Calling it adds an operator, and gives the name of its result."""

    def __init__(self) -> None:
        self.names = map("v{}".format, count())
        self.inputs: dict[str, tuple[np.dtype[Any], tuple[int | str, ...]]] = {}
        self.nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self.weights: dict[str, Any] = {}
        self.mapped: dict[str, Location] = {}  # the weights in files, which ONNX Runtime maps and repacks one by one
        self.constants: dict[str, Any] = {}  # the small ones, which are part of the graph

    def input(self, *shape: int | str, dtype: str = "float32") -> str:
        self.inputs[name := next(self.names)] = np.dtype(dtype), shape
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, outputs: int, operator: str, *operands: Operand, **attributes: Any) -> list[str]:
        names = [next(self.names) for _ in range(outputs)]
        self.nodes.append((operator, list(map(self._name, operands)), names, attributes))
        return names

    def normed_linear(self, x: str, layer: int8.Quantised) -> str:
        """Of rows that are close to a standard Gaussian, so that one scale fits them all."""
        return self._matmul(x, 1 / int8.STEPS_PER_DEVIATION, int8.BYTE_ZERO, layer, *_bias_of(layer))

    def linear(self, x: str, layer: int8.Quantised, activated: bool = False) -> str:
        """Each row gets its own scale, so that its result never depends on the others."""
        zero = ACTIVATION_ZERO if activated else int8.BYTE_ZERO
        least = -LOWEST_ACTIVATION * (255 - zero) / zero if activated else 1e-9
        largest = self("Max", self("ReduceMax", x if activated else self("Abs", x), [-1]), least)
        y = self("Mul", self._matmul(self("Div", x, largest), 1 / (255 - zero), zero, layer), largest)
        return self("Add", y, layer.bias) if _bias_of(layer) else y

    def compile(self, outputs: Sequence[str], threads: int) -> Session:
        """The graph without its weights is cached, because the library that writes it takes a second to import."""
        shapes = [(name, array.dtype, array.shape, self._location(name)) for name, array in self.weights.items()]
        digest = hashlib.sha256(repr((OPSET, self.inputs, self.nodes, shapes, outputs)).encode()).hexdigest()[:16]
        model = cached(f"graph-{digest}", lambda: {"model": self._serialise(outputs)})["model"].numpy().tobytes()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is already fused
        options.enable_mem_pattern = options.enable_mem_reuse = False  # both hold on to buffers, by their shapes
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(threads <= MAX_SPINNING)))
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls
        _share_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        if stored := next(iter(self.mapped.values()), None):
            options.add_session_config_entry(WEIGHTS_FOLDER, os.fsencode(stored.file.parent))
        held = {name: array for name, array in self.weights.items() if name not in self.mapped}
        return Session(partial(_start, model, options, held), list(self.inputs))

    def _matmul(self, x: str, step: float, zero: int, layer: int8.Quantised, *bias: Tensor) -> str:
        level = self._constant(np.array(zero, np.uint8))
        levels = self("QuantizeLinear", x, step, level)
        return self("MatMulIntegerToFloat", levels, layer.weight, step, layer.scale, level, "", *bias)

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, Tensor):
            return self._constant(np.array(operand, np.int64 if isinstance(operand, list) else np.float32))
        self.weights[name := next(self.names)] = operand.detach().contiguous().numpy()
        if operand.dtype == torch.int8 and (stored := location_of(operand)):  # others would stay mapped, a page each
            self.mapped[name] = stored
        return name

    def _location(self, name: str) -> dict[str, str]:
        if stored := self.mapped.get(name):
            length = self.weights[name].nbytes
            return {"location": stored.file.name, "offset": str(stored.offset), "length": str(length)}
        return {"location": "memory"}

    def _constant(self, array: Any) -> str:
        self.constants[name := f"{array.dtype} {array.tolist()}"] = array
        return name

    def _serialise(self, outputs: Sequence[str]) -> Tensor:
        from onnx import TensorProto, helper, numpy_helper

        tensors = [numpy_helper.from_array(array, name) for name, array in self.constants.items()]
        for name, array in self.weights.items():
            form = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensors.append(TensorProto(name=name, dims=array.shape, data_type=form, data_location=TensorProto.EXTERNAL))
            for key, value in self._location(name).items():
                tensors[-1].external_data.add(key=key, value=value)
        nodes = [
            helper.make_node(kind, reads, writes, domain=EXTRAS if kind in EXTRA_OPERATORS else None, **attributes)
            for kind, reads, writes, attributes in self.nodes
        ]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            for name, (dtype, shape) in self.inputs.items()
        ]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(nodes, "graph", inputs, results, tensors)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(EXTRAS, 1)]
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
        return torch.frombuffer(bytearray(model.SerializeToString()), dtype=torch.uint8)


def _start(model: bytes, options: onnxruntime.SessionOptions, held: dict[str, Any]) -> onnxruntime.InferenceSession:
    values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, held.values()))
    options.add_external_initializers(list(held), values)  # copied as the session starts
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    release_free_memory()  # the copies, which the kernels have repacked
    return session


@cache
def _share_arena() -> None:
    """One pool for the activations of all sessions. glibc cannot reuse their aligned blocks, and grows sixfold."""
    kind, place = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    sizes = onnxruntime.OrtArenaCfg({"initial_chunk_size_bytes": ARENA_BYTES, "max_dead_bytes_per_chunk": 256})
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", kind, 0, place), sizes)


def _bias_of(layer: int8.Quantised) -> list[Tensor]:
    return [layer.bias] if layer.bias.any() else []
