"""As in caffe2.python.predictor.mobile_exporter."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from doppio import _native
from doppio._graph.blobs import Blob, name_of
from doppio._graph.dataflow import free_inputs
from doppio._graph.net import Net, proto_of
from doppio._graph.operators import MakeArgument, given_tensor_fill
from doppio.proto import caffe2_pb2

__all__ = ["Export", "add_tensor"]

_log = logging.getLogger("doppio")


def _fill(op_type: str, name: str, args: dict[str, Any]) -> caffe2_pb2.OperatorDef:
    return caffe2_pb2.OperatorDef(
        type=op_type, output=[name], arg=map(MakeArgument, args, args.values())
    )


def add_tensor(net: caffe2_pb2.NetDef, name: Blob, blob: NDArray[Any]) -> None:
    """Appends a fill that gives the blob these values."""
    try:
        op_type, args = given_tensor_fill(blob)
    except _native.Error:
        raise _native.Error(
            f"an init net cannot hold the {blob.dtype} of '{name_of(name)}'; use Save"
        ) from None
    net.op.append(_fill(op_type, name_of(name), args))


def _drop_backward_pass(net: caffe2_pb2.NetDef) -> None:
    """Its updates would change the weights at each run, and need the optimiser's state."""
    first = next((i for i, op in enumerate(net.op) if op.is_gradient_op), None)
    if first is not None:
        _log.warning("the export of '%s' leaves out its gradients and updates", net.name)
        del net.op[first:]
        written = {name for op in net.op for name in op.output}
        net.external_output[:] = [name for name in net.external_output if name in written]


def _trains(op: caffe2_pb2.OperatorDef) -> bool:
    is_test = any(arg.name == "is_test" and arg.i for arg in op.arg)
    return op.type in ("Dropout", "SpatialBN") and not is_test


def Export(
    workspace: Any, net: Net | caffe2_pb2.NetDef, params: Iterable[Blob]
) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.NetDef]:
    """Returns an init net with the present values of the `params` that `net` reads, and the
    forward pass of `net`.

    SpatialBN's running moments and Iter's count are always among the values. Whatever else the net
    reads is an input: it is listed first, and gets a placeholder.
    """
    predict_net = caffe2_pb2.NetDef()
    predict_net.CopyFrom(proto_of(net))
    _drop_backward_pass(predict_net)
    for op_type in sorted({op.type for op in predict_net.op if _trains(op)}):
        _log.warning(
            "the net's %s is in training mode, which a Predictor refuses; build the net with "
            "is_test=True, or take it from model_helper.ExtractPredictorNet",
            op_type,
        )
    stored = set(map(name_of, params))
    for op in predict_net.op:
        stored.update({"SpatialBN": op.input[3:5], "Iter": op.input[:]}.get(op.type, []))

    read = free_inputs(predict_net.op)
    inputs = [name for name in read if name not in stored]
    weights = [name for name in read if name in stored]
    predict_net.external_input[:] = inputs + weights
    init_net = caffe2_pb2.NetDef(name=f"{predict_net.name}_init")
    for name in weights:
        add_tensor(init_net, name, workspace.FetchBlob(name))
    init_net.op.extend(_fill("ConstantFill", name, {"shape": [1]}) for name in inputs)
    return init_net, predict_net
