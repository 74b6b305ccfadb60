"""Feeding, running and fetching, as in caffe2.python.workspace.

The functions act on the current workspace, which all threads share; their calls take turns.
"""

from __future__ import annotations

import importlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from doppio import _native
from doppio._file_policy import AllowWrites
from doppio._graph.blobs import Blob, as_list, name_of
from doppio._graph.net import AnyNet, Net, get_net_name, proto_of, serialized
from doppio._graph.plans import ExecutionStep, Plan
from doppio._graph.scopes import CurrentDeviceScope, CurrentNameScope, gpu_of
from doppio._int8_tensor import Int8Tensor
from doppio._predictor import Predictor
from doppio._profile import Profile, Sampler
from doppio._value_info import ValueInfo
from doppio.core import DataType, GlobalInit
from doppio.proto import caffe2_pb2

__all__ = [
    "AllowWrites",
    "BenchmarkNet",
    "Blobs",
    "C",
    "CompressPrunedLayers",
    "Compression",
    "CreateBlob",
    "CreateNet",
    "CurrentWorkspace",
    "FeedBlob",
    "FetchBlob",
    "FetchBlobs",
    "FetchInt8Blob",
    "FetchInt8BlobRealVal",
    "GetNameScope",
    "GetNetName",
    "GlobalInit",
    "GpuDeviceType",
    "HasBlob",
    "InferShapesAndTypes",
    "Int8Tensor",
    "LoadWeights",
    "Nets",
    "NumCudaDevices",
    "NumGpuDevices",
    "Observe",
    "Predictor",
    "ProfileNet",
    "ResetWorkspace",
    "RootFolder",
    "RunNet",
    "RunNetOnce",
    "RunOperatorMultiple",
    "RunOperatorOnce",
    "RunOperatorsOnce",
    "RunPlan",
    "StringifyProto",
    "SwitchWorkspace",
    "ValueInfo",
    "WorkspaceGuard",
    "Workspaces",
    "blobs",
    "has_cuda_support",
    "has_gpu_support",
    "has_hip_support",
]

_NetName = Union[str, Net, caffe2_pb2.NetDef]

GpuDeviceType = caffe2_pb2.CUDA
has_hip_support = False
# See __getattr__.
has_gpu_support: bool
has_cuda_support: bool
C: ModuleType

_current_name = "default"
_current = _native.Workspace(b"")
_workspaces = {_current_name: _current}
_root_folders: dict[str, str] = {}
_net_names: defaultdict[str, set[str]] = defaultdict(set)


def NumCudaDevices() -> int:
    """0 without a GPU, its driver or the CUDA plugin."""
    return _native.cuda_device_count()


NumGpuDevices = NumCudaDevices
GetNameScope = CurrentNameScope
GetNetName = get_net_name
StringifyProto = serialized


def __getattr__(name: str) -> Any:
    if name in ("has_gpu_support", "has_cuda_support"):  # Asking loads the CUDA plugin.
        return NumCudaDevices() > 0
    if name == "C":  # It imports this module.
        return importlib.import_module("doppio._c")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def SwitchWorkspace(name: str, create_if_missing: bool | None = None) -> None:
    global _current, _current_name
    if name not in _workspaces:
        if not create_if_missing:
            raise _native.Error(f"there is no workspace '{name}'; pass create_if_missing=True")
        _workspaces[name] = _native.Workspace(b"")
    _current_name, _current = name, _workspaces[name]


def CurrentWorkspace() -> str:
    return _current_name


def Workspaces() -> list[str]:
    return sorted(_workspaces)


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    previous = _current_name
    SwitchWorkspace(workspace_name, True)
    try:
        yield
    finally:
        SwitchWorkspace(previous)


def ResetWorkspace(root_folder: str | os.PathLike[str] | None = None) -> bool:
    """Drops the current workspace's blobs and nets. A new `root_folder` is made if need be."""
    global _current
    if root_folder:
        os.makedirs(root_folder, exist_ok=True)
        _root_folders[_current_name] = os.fspath(root_folder)
    _current = _workspaces[_current_name] = _native.Workspace(os.fsencode(RootFolder()))
    _net_names.pop(_current_name, None)
    return True


def RootFolder() -> str:
    """The folder that Save and Load are confined to; see AllowWrites for `absolute_path=1`."""
    return _root_folders.get(_current_name, ".")


def FeedBlob(name: Blob, arr: Any, device_option: caffe2_pb2.DeviceOption | None = None) -> bool:
    """Copies an array, or anything that NumPy makes one of, into a blob. Its type is kept.

    The blob goes to the device that is given, or that of the DeviceScope, or else the array's own.
    """
    device = CurrentDeviceScope() if device_option is None else device_option
    _current.feed(name_of(name), arr, None if device is None else gpu_of(device))
    return True


def FetchBlob(name: Blob) -> NDArray[Any]:
    """Returns a copy on the CPU, which no later run changes. Strings come as `bytes`."""
    value = _current.fetch(name_of(name))
    if isinstance(value, Int8Tensor):
        raise TypeError(f"'{name_of(name)}' is quantised; use FetchInt8Blob")
    return value


def FetchBlobs(names: Iterable[Blob]) -> list[NDArray[Any]]:
    return [FetchBlob(name) for name in names]


def FetchInt8Blob(name: Blob) -> Int8Tensor:
    """Returns a copy of a quantised blob."""
    value = _current.fetch(name_of(name))
    if not isinstance(value, Int8Tensor):
        raise TypeError(f"'{name_of(name)}' is not quantised; use FetchBlob")
    return value


def FetchInt8BlobRealVal(name: Blob) -> NDArray[np.float32]:
    """Returns the values that a quantised blob stands for."""
    data, scale, zero_point = FetchInt8Blob(name)
    return (data.astype(np.int64) - zero_point).astype(np.float32) * np.float32(scale)


def HasBlob(name: Blob) -> bool:
    return _current.has_blob(name_of(name))


def Blobs() -> list[str]:
    return _current.blobs()


def CreateBlob(name: Blob) -> bool:
    """Makes a blob with no value, if there is none."""
    _current.create_blob(name_of(name))
    return True


class _BlobDict:
    """The current workspace as a dict of arrays."""

    __getitem__ = staticmethod(FetchBlob)
    __setitem__ = staticmethod(FeedBlob)
    __contains__ = staticmethod(HasBlob)

    def __iter__(self) -> Iterator[str]:
        return iter(Blobs())

    def __len__(self) -> int:
        return len(Blobs())


blobs = _BlobDict()


def RunOperatorMultiple(operator: caffe2_pb2.OperatorDef | bytes, num_runs: int) -> bool:
    return RunOperatorsOnce([operator] * num_runs)


def RunOperatorOnce(operator: caffe2_pb2.OperatorDef | bytes) -> bool:
    return RunOperatorsOnce([operator])


def RunOperatorsOnce(operators: Iterable[caffe2_pb2.OperatorDef | bytes]) -> bool:
    ops = [caffe2_pb2.OperatorDef.FromString(o) if isinstance(o, bytes) else o for o in operators]
    return RunNetOnce(caffe2_pb2.NetDef(op=ops))


def RunNetOnce(net: AnyNet) -> bool:
    _current.run_net_once(serialized(net))
    return True


def CreateNet(
    net: AnyNet, overwrite: bool = False, input_blobs: Iterable[Blob] | None = None
) -> bool:
    """The net's inputs must exist, except for `input_blobs`, which can be fed before it runs."""
    for blob in input_blobs or ():
        _current.create_blob(name_of(blob))
    _current.create_net(serialized(net), bool(overwrite))
    named = caffe2_pb2.NetDef.FromString(net) if isinstance(net, bytes) else proto_of(net)
    _net_names[_current_name].add(named.name)
    return True


def Nets() -> list[str]:
    """The names of the created nets."""
    return sorted(_net_names[_current_name])


def RunNet(name: _NetName, num_iter: int = 1, allow_fail: bool = False) -> bool:
    """Runs a created net. With `allow_fail`, an error gives False instead of an exception."""
    try:
        _current.run_net(name if isinstance(name, str) else get_net_name(name), num_iter)
    except _native.Error:
        if allow_fail:
            return False
        raise
    return True


def RunPlan(plan_or_step: Plan | ExecutionStep | caffe2_pb2.PlanDef | bytes) -> bool:
    plan = Plan(plan_or_step) if isinstance(plan_or_step, ExecutionStep) else plan_or_step
    proto = plan.Proto() if isinstance(plan, Plan) else plan
    _current.run_plan(proto if isinstance(proto, bytes) else proto.SerializeToString())
    return True


def BenchmarkNet(
    name: _NetName, warmup_runs: int, main_runs: int, run_individual: bool
) -> list[float]:
    """Prints a profile, and returns the mean milliseconds of the net and then of each operator."""
    report, times = _current.benchmark_net(
        get_net_name(name), warmup_runs, main_runs, bool(run_individual)
    )
    print(report.decode(errors="replace"), end="")
    return times


def ProfileNet(
    net: _NetName,
    *,
    warmup: int | None = None,
    runs: int | None = None,
    against: _NetName | None = None,
    verify: bool = False,
    calibrate: bool | None = None,
) -> Profile:
    """Times a created net, by default for a second, in turns with `against` if that is given.

    `verify` also checks its outputs against a plain run on the CPU, and needs a Net or a NetDef.
    `calibrate` adds the runs by which `compared_with` allows for a drifting machine. It is the
    default unless `runs` or `against` is given.
    """
    if calibrate and against is not None:
        raise ValueError("calibrate does not go with against")
    if verify and isinstance(net, str):
        raise TypeError("verify needs the Net or NetDef, not its name")
    verified = serialized(net) if verify and not isinstance(net, str) else None
    other = None if against is None else get_net_name(against)
    return Profile(
        _current.profile_net(get_net_name(net), warmup, runs, other, verified, calibrate)
    )


def Observe(net: _NetName, sampler: Sampler | None) -> None:
    """Lets `sampler` time the later calls of RunNet for a created net. None ends that."""
    _current.observe(get_net_name(net), None if sampler is None else sampler._native)


def InferShapesAndTypes(
    nets: Iterable[Net | caffe2_pb2.NetDef],
    blob_dimensions: Mapping[Any, Sequence[int]] | None = None,
    nets_proto: bool = False,
    blob_types: Mapping[Any, int] | None = None,
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """Returns the shapes and the DataTypes that running the nets in turn would give.

    Inputs come from `blob_dimensions`, as float32 unless `blob_types` says otherwise, or else from
    the workspace. Blobs that cannot be known are left out. Nets and NetDefs are told apart
    whatever `nets_proto` says.
    """
    ops = [op for net in nets for op in proto_of(net).op]
    types = {name_of(blob): int(dtype) for blob, dtype in (blob_types or {}).items()}
    given = {
        name_of(blob): (types.get(name_of(blob), DataType.FLOAT.value), [int(d) for d in dims])
        for blob, dims in (blob_dimensions or {}).items()
    }
    specs = {**given, **_current.infer_shapes(serialized(caffe2_pb2.NetDef(op=ops)), given)}
    return {b: dims for b, (_, dims) in specs.items()}, {b: t for b, (t, _) in specs.items()}


def LoadWeights(
    path: str | os.PathLike[str], net: AnyNet, *, allow_incomplete: bool = False
) -> list[str]:
    """Feeds what `net` reads from a safetensors or minidb file, and returns those blobs' names.

    A weight is decompressed, or widened to float32, if that is how the net reads it. One that the
    file lacks and that has a value is an error, unless `allow_incomplete`.
    """
    return _current.load_weights(os.fsencode(path), serialized(net), allow_incomplete)


@dataclass(frozen=True)
class Compression:
    """What CompressPrunedLayers did. It prints as a sentence."""

    weights: list[str]
    bytes_before: int
    bytes_after: int
    _report: str = field(repr=False)

    def __str__(self) -> str:
        return self._report


def CompressPrunedLayers(
    net: Net | caffe2_pb2.NetDef, keep: Blob | Sequence[Blob] = ()
) -> Compression:
    """Rewrites the FC layers of `net` whose weights are pruned to BitmaskFC, where that pays.

    The dense weights are freed. `keep` names those that must stay, as when another net reads them.
    """
    proto = proto_of(net)
    rewritten, weights, before, after, report = _current.compress_pruned_layers(
        serialized(proto), [name_of(blob) for blob in as_list(keep)]
    )
    proto.ParseFromString(rewritten)
    return Compression(weights, before, after, report)
