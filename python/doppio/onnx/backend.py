"""As in caffe2.python.onnx.backend. A device is "CPU", "CUDA" or "CUDA:N"."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from doppio import _native
from doppio._onnx_source import OnnxSource
from doppio.proto import caffe2_pb2
from doppio.workspace import NumCudaDevices, Predictor

__all__ = ["Caffe2Rep", "prepare", "run_model", "run_node", "supports_device"]

# The newest that Caffe2 knew, and so the one in which its users' nodes are written.
_CAFFE2_OPSET = 9


class _Outputs(tuple[Any, ...]):
    """A tuple whose items are also found by their names, as keys or as attributes."""

    _by_name: dict[str, Any]

    def __getitem__(self, key: Any) -> Any:
        return self._by_name[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_by_name", ()):
            raise AttributeError(f"there is no output {name!r}")
        return self._by_name[name]


def _named(names: Iterable[str], arrays: Sequence[Any]) -> _Outputs:
    outputs = _Outputs(arrays)
    outputs._by_name = dict(zip(names, arrays))
    return outputs


def _listed(inputs: Any) -> Any:
    return inputs if isinstance(inputs, (Mapping, list, tuple)) else [inputs]


class Caffe2Rep:
    """A prepared model."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self._names = [output.name for output in predictor.outputs]

    def run(self, inputs: Any) -> _Outputs:
        """Takes a list of arrays, a dict of them, or one array."""
        return _named(self._names, self.predictor.run(_listed(inputs)))


def _device_option(device: str) -> caffe2_pb2.DeviceOption | None:
    match = re.fullmatch(r"(CPU|CUDA)(?::(\d{1,9}))?", device)
    if not match:
        return None
    kind = caffe2_pb2.CUDA if match[1] == "CUDA" else caffe2_pb2.CPU
    return caffe2_pb2.DeviceOption(device_type=kind, device_id=int(match[2] or 0))


def supports_device(device: str) -> bool:
    option = _device_option(device)
    if option is None:
        return False
    return option.device_type == caffe2_pb2.CPU or option.device_id < NumCudaDevices()


def prepare(
    model: OnnxSource,
    device: str = "CPU",
    *,
    precision: str = "float32",
    keep_float32: Iterable[Any] = (),
) -> Caffe2Rep:
    """Takes an onnx.ModelProto, a path or the content of a file."""
    option = _device_option(device)
    if option is None:
        raise _native.Error(f"the device is {device!r}, but must be 'CPU', 'CUDA' or 'CUDA:N'")
    return Caffe2Rep(
        Predictor.from_onnx(model, option, precision=precision, keep_float32=keep_float32)
    )


def run_model(model: OnnxSource, inputs: Any, device: str = "CPU") -> _Outputs:
    return prepare(model, device).run(inputs)


def run_node(
    node: Any,
    inputs: Any,
    device: str = "CPU",
    opset_version: int = _CAFFE2_OPSET,
    outputs_info: Any = None,
) -> _Outputs:
    """Runs one onnx.NodeProto. It needs no `outputs_info`, since types and shapes are inferred."""
    import onnx

    inputs = _listed(inputs)
    if not isinstance(inputs, Mapping):
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise _native.Error(f"the node takes {len(names)} inputs, but is given {len(inputs)}")
        inputs = dict(zip(names, inputs))
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    helper = onnx.helper
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in arrays.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    graph = helper.make_graph([node], node.op_type, ports, outputs)
    opsets = [helper.make_opsetid(node.domain, opset_version)]
    return run_model(helper.make_model(graph, opset_imports=opsets), arrays, device)
