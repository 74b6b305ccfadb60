"""`workspace.C` and `core.C`: the common calls of Caffe2's extension module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from doppio import _db, _native, workspace
from doppio._graph import blobs as _names
from doppio._graph.net import AnyNet, serialized
from doppio._graph.plans import ExecutionStep, Plan
from doppio._graph.scopes import gpu_of
from doppio._int8_tensor import Int8Tensor
from doppio._missing import missing
from doppio.proto import caffe2_pb2

benchmark_net = workspace.BenchmarkNet
blobs = workspace.Blobs
create_blob = workspace.CreateBlob
create_db = _db.create_db
current_workspace = workspace.CurrentWorkspace
feed_blob = workspace.FeedBlob
fetch_blob = workspace.FetchBlob
global_init = workspace.GlobalInit
has_blob = workspace.HasBlob
nets = workspace.Nets
num_cuda_devices = workspace.NumCudaDevices
registered_dbs = _db.registered_dbs
registered_operators = _native.list_operators
reset_workspace = workspace.ResetWorkspace
root_folder = workspace.RootFolder
run_net = workspace.RunNet
run_net_once = workspace.RunNetOnce
run_operator_once = workspace.RunOperatorOnce
run_plan = workspace.RunPlan
switch_workspace = workspace.SwitchWorkspace
workspaces = workspace.Workspaces
Cursor, DB, Mode, Transaction = _db.Cursor, _db.DB, _db.Mode, _db.Transaction
Predictor = workspace.Predictor
has_mkldnn = use_mkldnn = is_asan = False


@dataclass(frozen=True)
class Blob:
    """One blob of a Workspace."""

    _workspace: _native.Workspace
    _name: str

    def fetch(self) -> NDArray[Any] | Int8Tensor:
        return self._workspace.fetch(self._name)

    def feed(self, arg: Any, device_option: caffe2_pb2.DeviceOption | None = None) -> bool:
        gpu = None if device_option is None else gpu_of(device_option)
        self._workspace.feed(self._name, arg, gpu)
        return True


@dataclass(frozen=True)
class Net:
    """A net that has been created in a Workspace."""

    _workspace: _native.Workspace
    _name: str

    def run(self) -> None:
        self._workspace.run_net(self._name, 1)


class _Blobs(Mapping[Any, Blob]):
    def __init__(self, native: _native.Workspace) -> None:
        self._native = native

    def __getitem__(self, name: _names.Blob) -> Blob:
        if not self._native.has_blob(_names.name_of(name)):
            raise KeyError(name)
        return Blob(self._native, _names.name_of(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.blobs())

    def __len__(self) -> int:
        return len(self._native.blobs())


class _Current:
    def __get__(self, instance: object, owner: type[Workspace]) -> Workspace:
        return owner(workspace._current)


class Workspace:
    """A workspace of its own, apart from the named ones. `Workspace.current` is the current one."""

    current = _Current()

    def __init__(self, native: _native.Workspace | None = None) -> None:
        if isinstance(native, Workspace):
            raise _native.Error(missing("child workspaces in Python"))
        self._native = native or _native.Workspace(b"")
        self.blobs = _Blobs(self._native)
        self.nets: dict[str, Net] = {}

    def create_blob(self, name: _names.Blob) -> Blob:
        self._native.create_blob(_names.name_of(name))
        return self.blobs[name]

    def feed_blob(
        self, name: _names.Blob, arr: Any, device_option: caffe2_pb2.DeviceOption | None = None
    ) -> bool:
        return self.create_blob(name).feed(arr, device_option)

    def fetch_blob(self, name: _names.Blob) -> NDArray[Any] | Int8Tensor:
        return self._native.fetch(_names.name_of(name))

    def create_net(self, net: AnyNet, overwrite: bool = False) -> Net:
        content = serialized(net)
        self._native.create_net(content, overwrite)
        name = caffe2_pb2.NetDef.FromString(content).name
        return self.nets.setdefault(name, Net(self._native, name))

    def run(self, obj: Any) -> None:
        """Runs an operator, a net, a step or a plan once."""
        obj = Plan(obj) if isinstance(obj, ExecutionStep) else obj
        proto = obj.Proto() if hasattr(obj, "Proto") else obj
        if isinstance(proto, caffe2_pb2.PlanDef):
            self._native.run_plan(proto.SerializeToString())
        elif isinstance(proto, caffe2_pb2.OperatorDef):
            self._native.run_net_once(serialized(caffe2_pb2.NetDef(op=[proto])))
        else:
            self._native.run_net_once(serialized(proto))


def __getattr__(name: str) -> Any:
    if name in ("has_gpu_support", "has_cuda_support", "has_hip_support"):
        return getattr(workspace, name)
    raise AttributeError(missing(f"workspace.C.{name}"))
