"""Internal: defines model_helper.ExtractPredictorNet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, name_of
from doppio._graph.net import Net
from doppio._graph.operators import MakeArgument
from doppio._graph.rewriting import nested_operators, rename_blobs
from doppio.proto import caffe2_pb2


def _for_inference(op: caffe2_pb2.OperatorDef) -> caffe2_pb2.OperatorDef:
    copy = caffe2_pb2.OperatorDef.FromString(op.SerializeToString())
    if op.type in ("Dropout", "SpatialBN"):
        del copy.arg[:], copy.output[1:]
        copy.arg.extend([*(a for a in op.arg if a.name != "is_test"), MakeArgument("is_test", 1)])
    return copy


def _disable(ops: list[caffe2_pb2.OperatorDef], disabled: set[str]) -> list[caffe2_pb2.OperatorDef]:
    """Leaves out the operators that read these blobs, or what only they have written."""
    kept = []
    written: set[str] = set()
    for op in ops:
        if disabled.isdisjoint(op.input):
            kept.append(op)
            written.update(op.output)
        else:
            disabled = disabled.union(set(op.output).difference(written, op.input))
    return kept


def ExtractPredictorNet(
    net_proto: caffe2_pb2.NetDef,
    input_blobs: Iterable[Blob],
    output_blobs: Iterable[Blob],
    device: caffe2_pb2.DeviceOption | None = None,
    renames: Mapping[Any, Blob] | None = None,
    disabled_inputs: Iterable[Blob] | None = None,
) -> tuple[Net, list[str]]:
    """Returns what leads from the inputs to the outputs of a training net, set for inference, and
    the other blobs that this reads. A branch that reads one of `disabled_inputs` is left out."""
    inputs, outputs = list(map(name_of, input_blobs)), list(map(name_of, output_blobs))
    ops = list(net_proto.op)
    forward = ops[: next((i for i, op in enumerate(ops) if op.is_gradient_op), len(ops))]
    forward = _disable(forward, set(map(name_of, disabled_inputs or ())))
    for name in set(outputs).difference(name for op in forward for name in op.output):
        raise _native.Error(f"the forward pass of '{net_proto.name}' does not write '{name}'")

    needed = set(outputs)
    kept: list[caffe2_pb2.OperatorDef] = []
    for op in map(_for_inference, reversed(forward)):
        # An operator that only makes an input is dropped, unless it works in place.
        wanted = needed.intersection(op.output) - set(inputs).difference(op.input)
        if wanted:
            needed = needed.difference(op.output).union(op.input)
            kept.insert(0, op)
    read = dict.fromkeys(name for op in kept for name in op.input)
    params = [name for name in read if name in needed and name not in inputs]

    proto = caffe2_pb2.NetDef(
        name=f"{net_proto.name}_predict",
        op=kept,
        external_input=inputs + params,
        external_output=outputs,
    )
    rename_blobs(proto, {name_of(old): name_of(new) for old, new in (renames or {}).items()})
    if device is not None:
        for op in nested_operators(proto):
            op.device_option.device_type = device.device_type
            op.device_option.device_id = device.device_id
    return Net(proto, inplace=True), proto.external_input[len(inputs) :]
