"""As in caffe2.python.predictor.mobile_exporter."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from doppio import _native
from doppio._graph.blobs import Blob, name_of
from doppio._graph.net import Net
from doppio._graph.operators import MakeArgument
from doppio.proto import caffe2_pb2

__all__ = ["Export"]

_FILLS = {
    "float32": "GivenTensorFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "object": "GivenTensorStringFill",
}


def _fill(op_type: str, name: str, **args: Any) -> caffe2_pb2.OperatorDef:
    return caffe2_pb2.OperatorDef(
        type=op_type, output=[name], arg=map(MakeArgument, args, args.values())
    )


def _given_tensor_fill(name: str, value: NDArray[Any]) -> caffe2_pb2.OperatorDef:
    if value.dtype.name not in _FILLS:
        raise _native.Error(f"an init net cannot hold the {value.dtype} of '{name}'; use Save")
    return _fill(_FILLS[value.dtype.name], name, shape=value.shape, values=value)


def Export(
    workspace: Any, net: Net | caffe2_pb2.NetDef, params: Iterable[Blob]
) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.NetDef]:
    """Returns an init net with the present values of the `params` that `net` reads, and `net`.

    SpatialBN's running moments are always among them. Whatever else the net reads is an input: it
    is listed first, and gets a placeholder.
    """
    predict_net = caffe2_pb2.NetDef()
    predict_net.CopyFrom(net.Proto() if isinstance(net, Net) else net)
    stored = set(map(name_of, params))
    read: dict[str, None] = {}
    written: set[str] = set()
    for op in predict_net.op:
        is_test = any(arg.name == "is_test" and arg.i for arg in op.arg)
        if op.is_gradient_op or (op.type in ("Dropout", "SpatialBN") and not is_test):
            raise _native.Error(
                f"the net's {op.type} is in training mode; build the net with is_test=True, "
                "or take it from model_helper.ExtractPredictorNet"
            )
        if op.type == "SpatialBN":
            stored.update(op.input[3:])
        read.update(dict.fromkeys(name for name in op.input if name not in written))
        written.update(op.output)

    inputs = [name for name in read if name not in stored]
    weights = [name for name in read if name in stored]
    predict_net.external_input[:] = inputs + weights
    init_net = caffe2_pb2.NetDef(name=f"{predict_net.name}_init")
    init_net.op.extend(_given_tensor_fill(name, workspace.FetchBlob(name)) for name in weights)
    init_net.op.extend(_fill("ConstantFill", name, shape=[1]) for name in inputs)
    return init_net, predict_net
