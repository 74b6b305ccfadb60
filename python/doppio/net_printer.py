"""Nets and plans as text that reads like the code which built them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from doppio.proto.caffe2_pb2 import ExecutionStep, NetDef, OperatorDef, PlanDef
from doppio.utils import ArgsToDict

__all__ = ["to_string"]


def _literal(value: Any) -> str:
    if isinstance(value, bytes):
        return repr(value.decode(errors="backslashreplace"))
    if isinstance(value, NetDef):
        return value.name or "net"
    if isinstance(value, float):
        return repr(float(f"{value:.7g}"))
    return f"[{', '.join(map(_literal, value))}]" if hasattr(value, "append") else repr(value)


def _operator(op: OperatorDef, net_name: str) -> Iterator[str]:
    for arg in op.arg:
        if arg.HasField("n"):
            yield from _net(arg.n)
    keywords = [f"{name}={_literal(value)}" for name, value in ArgsToDict(op.arg).items()]
    yield f"{net_name}.{op.type}({', '.join([repr(op.input[:]), repr(op.output[:]), *keywords])})"


def _net(net: NetDef) -> Iterator[str]:
    yield f"{_literal(net)} = core.Net({net.name!r})"
    for op in net.op:
        yield from _operator(op, _literal(net))


def _step(step: ExecutionStep, nets: Mapping[str, NetDef]) -> Iterator[str]:
    parts = ("name", "substep", "network")
    options = [f"{f.name}={value!r}" for f, value in step.ListFields() if f.name not in parts]
    yield f"with step({', '.join([repr(step.name), *options])}):"
    blocks = [_net(nets[name]) if name in nets else iter([name]) for name in step.network]
    for block in blocks + [_step(substep, nets) for substep in step.substep]:
        yield from (f"    {line}" for line in block)


def to_string(obj: Any) -> str:
    """Takes an operator, a net, a step or a plan, as a builder or as a message."""
    proto = obj.Proto() if hasattr(obj, "Proto") else obj
    if isinstance(proto, OperatorDef):
        return "\n".join(_operator(proto, "net"))
    if isinstance(proto, NetDef):
        return "\n".join(_net(proto))
    if isinstance(proto, ExecutionStep):
        nets = {} if obj is proto else {net.Name(): net.Proto() for net in obj.Nets()}
        return "\n".join(_step(proto, nets))
    if isinstance(proto, PlanDef):
        nets = {net.name: net for net in proto.network}
        return "\n".join(line for step in proto.execution_step for line in _step(step, nets))
    raise TypeError(f"cannot print a {type(obj).__name__}")
