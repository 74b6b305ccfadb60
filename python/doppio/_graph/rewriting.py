"""Edits of a NetDef that reach the nets within its operators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from doppio.proto import caffe2_pb2


def nested_operators(net: caffe2_pb2.NetDef) -> Iterator[caffe2_pb2.OperatorDef]:
    for op in net.op:
        yield op
        for arg in op.arg:
            if arg.HasField("n"):
                yield from nested_operators(arg.n)


def rename_blobs(net: caffe2_pb2.NetDef, names: Mapping[str, str]) -> None:
    for blobs in (net.external_input, net.external_output):
        blobs[:] = [names.get(blob, blob) for blob in blobs]
    encoded = {old.encode(): new.encode() for old, new in names.items()}
    for op in net.op:
        for blobs in (op.input, op.output, op.control_input):
            blobs[:] = [names.get(blob, blob) for blob in blobs]
        if not any(arg.HasField("n") for arg in op.arg):
            continue
        # An operator that holds a net names the blobs that it links to that net in its arguments.
        for arg in op.arg:
            arg.strings[:] = [encoded.get(blob, blob) for blob in arg.strings]
            if arg.name == "timestep":
                arg.s = encoded.get(arg.s, arg.s)
            if arg.HasField("n"):
                rename_blobs(arg.n, names)
