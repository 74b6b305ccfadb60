"""Name and device scopes. Each thread has its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from doppio.proto import caffe2_pb2

_prefix: ContextVar[str] = ContextVar("prefix", default="")
_device: ContextVar[caffe2_pb2.DeviceOption | None] = ContextVar("device", default=None)


def CurrentNameScope() -> str:
    return _prefix.get()


def CurrentDeviceScope() -> caffe2_pb2.DeviceOption | None:
    return _device.get()


@contextmanager
def NameScope(prefix: str, reset: bool = False) -> Iterator[None]:
    """Puts `prefix/` before each blob that is named by a string. `reset` drops the outer scopes."""
    token = _prefix.set(("" if reset else _prefix.get()) + (f"{prefix}/" if prefix else ""))
    try:
        yield
    finally:
        _prefix.reset(token)


@contextmanager
def DeviceScope(
    scope: caffe2_pb2.DeviceOption | None, node_name: str | None = None
) -> Iterator[None]:
    """Gives this device to each operator that is created without one."""
    option = caffe2_pb2.DeviceOption()
    if scope is not None:
        option.CopyFrom(scope)
    outer = _device.get()
    if node_name is not None:
        option.node_name = node_name
    elif outer is not None and outer.HasField("node_name") and not option.HasField("node_name"):
        option.node_name = outer.node_name
    token = _device.set(option)
    try:
        yield
    finally:
        _device.reset(token)


def EmptyNameScope() -> AbstractContextManager[None]:
    return NameScope("", reset=True)


@contextmanager
def EmptyDeviceScope() -> Iterator[None]:
    token = _device.set(None)
    try:
        yield
    finally:
        _device.reset(token)


def gpu_of(device: caffe2_pb2.DeviceOption) -> int:
    """-1 for the CPU."""
    return device.device_id if device.device_type == caffe2_pb2.CUDA else -1


def IsGPUDeviceType(device_type: int) -> bool:
    return device_type in (caffe2_pb2.CUDA, caffe2_pb2.HIP)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: list[str] | None = None,
) -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )
