"""Saves memory by giving one name to blobs that are never needed at once.

The functions return a new NetDef, in which the blobs that were renamed cannot be fetched. A
Predictor needs none of this, since it shares buffers itself.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from doppio import workspace
from doppio._graph.blobs import Blob, GradientSlice, name_of
from doppio._graph.dataflow import free_inputs, unread_outputs
from doppio._graph.net import Net, proto_of
from doppio._graph.rewriting import nested_operators, rename_blobs
from doppio.proto.caffe2_pb2 import NetDef

__all__ = [
    "blob_nbytes",
    "optimize_inference_fast",
    "optimize_inference_for_dag",
    "optimize_interference",
    "share_grad_blobs",
]

# Operators whose blobs' names matter, or whose outputs last from one run to the next.
_PINNING = ("Save", "Load", "Checkpoint", "Snapshot", "Print", "Python", "Create", "Accumulate")


class _Optimization(NamedTuple):
    net: NetDef
    blob_assignments: dict[str, str]


def _pinned(net: NetDef) -> set[str]:
    """The net's inputs and results, and the blobs whose uses are not all plain to see."""
    pinned = {*net.external_input, *net.external_output}
    pinned.update(free_inputs(net.op), unread_outputs(net.op))
    for op in net.op:
        pinned.update(op.control_input)
        inner = [inner for arg in op.arg for inner in nested_operators(arg.n)]
        if inner or not op.input or op.type.startswith(_PINNING):
            pinned.update(name for user in (op, *inner) for name in (*user.input, *user.output))
    return pinned


def _share(net: Net | NetDef, may_share: Callable[[str], bool]) -> _Optimization:
    result = NetDef()
    result.CopyFrom(proto_of(net))
    pinned = _pinned(result)
    last_use = {name: i for i, op in enumerate(result.op) for name in (*op.input, *op.output)}
    numbered = (f"_{result.name}_shared_{number}" for number in itertools.count())
    new_names = (name for name in numbered if name not in last_use)
    buffers: dict[str, str] = {}
    device_of: dict[str, bytes] = {}
    unused: defaultdict[bytes, list[str]] = defaultdict(list)
    for i, op in enumerate(result.op):
        device = op.device_option.SerializeToString()
        for name in op.output:
            if name not in buffers and name not in pinned and may_share(name):
                buffers[name] = unused[device].pop() if unused[device] else next(new_names)
                device_of[name] = device
        for name in dict.fromkeys((*op.input, *op.output)):
            if name in buffers and last_use[name] == i:
                unused[device_of[name]].append(buffers[name])
    rename_blobs(result, buffers)
    return _Optimization(result, buffers)


def optimize_interference(net: Net | NetDef, static_blobs: Iterable[Blob]) -> _Optimization:
    """Returns the new `net`, and `blob_assignments` from old names to new ones.

    The net's inputs and outputs keep their names, as do `static_blobs`.
    """
    static = set(map(name_of, static_blobs))
    return _share(net, lambda name: name not in static)


def optimize_inference_fast(net: Net | NetDef, static_blobs: Iterable[Blob]) -> NetDef:
    return optimize_interference(net, static_blobs).net


def optimize_inference_for_dag(
    net: Net | NetDef, input_blobs: Iterable[Blob], namescope: str = ""
) -> NetDef:
    return _share(net, lambda name: name.startswith(namescope)).net


def share_grad_blobs(
    net: Net | NetDef,
    losses: Iterable[Blob],
    param_grads: Iterable[Any],
    namescope: str,
    dont_share_blobs: Iterable[Blob] | None = None,
    share_activations: bool = False,
    blob_shapes: Any = None,
) -> NetDef:
    """Shares the gradients in the name scope, other than the parameters' and `dont_share_blobs`.

    Activations always keep their own memory, and neither the losses nor the shapes are needed.
    """
    slices = [g if isinstance(g, GradientSlice) else [g] for g in param_grads]
    kept = {name_of(blob) for blobs in (*slices, dont_share_blobs or ()) for blob in blobs}
    scope = f"{namescope.rstrip('/')}/" if namescope else ""
    return _share(net, lambda b: b.startswith(scope) and b.endswith("_grad") and b not in kept).net


def blob_nbytes(blob: Blob) -> int:
    return workspace.FetchBlob(blob).nbytes
