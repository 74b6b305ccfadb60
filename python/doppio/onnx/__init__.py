"""ONNX models as nets. To just run one, use workspace.Predictor.from_onnx."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from doppio import _native
from doppio._onnx_source import OnnxSource, path_or_content
from doppio._value_info import ValueInfo
from doppio.proto import caffe2_pb2

__all__ = ["Model", "load"]


@dataclass(frozen=True, eq=False)
class Model:
    """A translated model. Each operator of `net` has the name of the node that it came from."""

    net: caffe2_pb2.NetDef
    # Those from external files are mapped, so the files must not change while they are in use.
    weights: dict[str, NDArray[Any]]
    inputs: list[ValueInfo]
    # The inputs that are weights too, and so need not be given.
    optional_inputs: list[ValueInfo]
    outputs: list[ValueInfo]


def load(model: OnnxSource) -> Model:
    """Takes a path, the content of a file, or an onnx.ModelProto. It needs no onnx package."""
    net, weights, inputs, optional, outputs = _native.translate_onnx(*path_or_content(model))
    return Model(caffe2_pb2.NetDef.FromString(net), weights, inputs, optional, outputs)
