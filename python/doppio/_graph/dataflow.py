"""Which operators of a net feed which.

In static single assignment (SSA) form a value is a blob's name and a version, which is 0 for what
the net is given and goes up at each write.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from doppio._graph.blobs import Blob, name_of
from doppio.proto import caffe2_pb2

_Value = tuple[str, int]
_Ssa = list[tuple[list[_Value], list[_Value]]]


def get_ssa(net: Any, blob_versions: dict[str, int] | None = None) -> tuple[_Ssa, dict[str, int]]:
    """The values that each operator of a Net or a NetDef reads and writes, and last versions."""
    proto = net if isinstance(net, caffe2_pb2.NetDef) else net.Proto()
    versions = {} if blob_versions is None else blob_versions
    for name in proto.external_input:
        versions.setdefault(name, 0)
    ssa = []
    for op in proto.op:
        read = [(name, versions.setdefault(name, 0)) for name in op.input]
        versions.update({name: versions.get(name, 0) + 1 for name in op.output})
        ssa.append((read, [(name, versions[name]) for name in op.output]))
    return ssa, versions


def get_undefined_blobs(ssa: _Ssa) -> set[str]:
    return {name for read, _ in ssa for name, version in read if version == 0}


def get_output_producers(ssa: _Ssa) -> dict[_Value, int]:
    return {value: position for position, (_, written) in enumerate(ssa) for value in written}


def get_op_ids_in_path(
    ssa: _Ssa, blob_versions: Mapping[str, int], inputs: Iterable[Blob], outputs: Iterable[Blob]
) -> list[int]:
    """The operators that make the last versions of `outputs` from those of `inputs`."""
    given = {(name, blob_versions[name]) for name in map(name_of, inputs)}
    needed = {(name, blob_versions[name]) for name in map(name_of, outputs)} - given
    positions = []
    for position, (read, written) in reversed(list(enumerate(ssa))):
        if needed.intersection(written):
            positions.append(position)
            needed |= set(read) - given
    return positions[::-1]


def operators_between(
    net: caffe2_pb2.NetDef, inputs: Iterable[str], outputs: Iterable[str]
) -> list[int]:
    return get_op_ids_in_path(*get_ssa(net, dict.fromkeys(inputs, 0)), inputs, outputs)


def free_inputs(ops: Iterable[caffe2_pb2.OperatorDef]) -> list[str]:
    """The blobs that are read before they are written, in that order."""
    free: dict[str, None] = {}
    written: set[str] = set()
    for op in ops:
        free.update(dict.fromkeys(name for name in op.input if name not in written))
        written.update(op.output)
    return list(free)


def unread_outputs(ops: Sequence[caffe2_pb2.OperatorDef]) -> list[str]:
    """The blobs that are not read after their last write."""
    unread: dict[str, None] = {}
    for op in ops:
        for name in op.input:
            unread.pop(name, None)
        unread.update(dict.fromkeys(op.output))
    return list(unread)
