"""Loops and branches as the steps of a plan, as in caffe2.python.control.

A *body* is a net, a step or a list of them. A *condition* is a blob of one bool, or a net that
computes it as its last external output.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, Union

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference
from doppio._graph.net import Net
from doppio._graph.plans import ExecutionStep, execution_step

__all__ = [
    "BoolNet",
    "CombineConditions",
    "Do",
    "DoParallel",
    "DoUntil",
    "DoWhile",
    "For",
    "GetConditionBlobFromNet",
    "If",
    "IfNot",
    "MergeConditionNets",
    "NotNet",
    "Switch",
    "SwitchNot",
    "Until",
    "While",
]

_Condition = Union[Blob, Net]


def _listed(*items: Any) -> list[Any]:
    """One list stands for its items."""
    return list(items[0] if len(items) == 1 and isinstance(items[0], list) else items)


def GetConditionBlobFromNet(condition_net: Net) -> BlobReference:
    if not condition_net.external_outputs:
        raise _native.Error(f"net '{condition_net}' needs its condition as an external output")
    return BlobReference(condition_net.external_outputs[-1])


def _blob_of(condition: _Condition) -> Blob:
    return GetConditionBlobFromNet(condition) if isinstance(condition, Net) else condition


def BoolNet(*blobs_with_bool_value: Any) -> Net:
    """A net that sets blobs, from pairs of a blob and a bool."""
    net = Net("bool_net")
    for blob, value in _listed(*blobs_with_bool_value):
        net.AddExternalOutput(net.Const(bool(value), blob))
    return net


def _derived(op_type: str, condition: _Condition) -> tuple[Net, BlobReference]:
    net = Net(f"{op_type.lower()}_net")
    net.AddExternalOutput(getattr(net, op_type)(_blob_of(condition)))
    return net, GetConditionBlobFromNet(net)


def NotNet(condition_blob_or_net: _Condition) -> tuple[Net, BlobReference]:
    return _derived("Not", condition_blob_or_net)


def _relate(net: Net, conditions: list[Net], relation: str) -> Net:
    blobs = map(GetConditionBlobFromNet, conditions)
    net.AddExternalOutput(net.Copy(reduce(lambda a, b: getattr(net, relation)([a, b]), blobs)))
    return net


def CombineConditions(name: str, condition_nets: list[Net], relation: str) -> Net | None:
    """A net that joins their conditions with "And" or "Or", once they have run."""
    return _relate(Net(name), condition_nets, relation) if condition_nets else None


def MergeConditionNets(name: str, condition_nets: Any, relation: str) -> Net | None:
    """The same, but it has their operators too."""
    nets = _listed(condition_nets)
    return _relate(reduce(Net.AppendNet, nets, Net(name)), nets, relation) if nets else None


def Do(name: str, *nets_or_steps: Any) -> ExecutionStep:
    return execution_step(name, _listed(*nets_or_steps))


def DoParallel(name: str, *nets_or_steps: Any) -> ExecutionStep:
    return execution_step(name, _listed(*nets_or_steps), concurrent_substeps=True)


def For(name: str, nets_or_steps: Any, iter_num: int) -> ExecutionStep:
    return execution_step(name, _listed(nets_or_steps), num_iter=iter_num)


def _guarded(
    name: str,
    condition: _Condition,
    runs_if: bool,
    *,
    before: Any = None,
    after: Any = None,
    once: bool = False,
) -> ExecutionStep:
    """Repeats `before`, the condition and `after`, until the condition is not `runs_if`."""
    test, stop = _derived("Not" if runs_if else "Copy", condition)
    parts: list[Any] = [*_listed(before or []), *[condition] * isinstance(condition, Net), test]
    parts += _listed(after or [])
    loop = execution_step(name, parts, should_stop_blob=stop, only_once=once or None)
    return Do(name, BoolNet((stop, False)), loop)  # An outer loop may have left it true.


def While(name: str, condition_blob_or_net: _Condition, nets_or_steps: Any) -> ExecutionStep:
    return _guarded(name, condition_blob_or_net, True, after=nets_or_steps)


def DoWhile(name: str, condition_blob_or_net: _Condition, nets_or_steps: Any) -> ExecutionStep:
    return _guarded(name, condition_blob_or_net, True, before=nets_or_steps)


def Until(name: str, condition_blob_or_net: _Condition, nets_or_steps: Any) -> ExecutionStep:
    """A blob is read after each part of the body, and a net runs before the body."""
    if isinstance(condition_blob_or_net, Net):
        return _guarded(name, condition_blob_or_net, False, after=nets_or_steps)
    return execution_step(name, _listed(nets_or_steps), should_stop_blob=condition_blob_or_net)


def DoUntil(name: str, condition_blob_or_net: _Condition, nets_or_steps: Any) -> ExecutionStep:
    """Until, but a net runs after the body."""
    if isinstance(condition_blob_or_net, Net):
        return _guarded(name, condition_blob_or_net, False, before=nets_or_steps)
    return Until(name, condition_blob_or_net, nets_or_steps)


def _switch(name: str, runs_if: bool, cases: list[Any]) -> ExecutionStep:
    return Do(name, [_guarded(name, test, runs_if, after=body, once=True) for test, body in cases])


def Switch(name: str, *conditions: Any) -> ExecutionStep:
    """Takes pairs of a condition and a body, and runs each body whose condition is true."""
    return _switch(name, True, _listed(*conditions))


def SwitchNot(name: str, *conditions: Any) -> ExecutionStep:
    return _switch(name, False, _listed(*conditions))


def _branch(
    name: str, condition: _Condition, runs_if: bool, first: Any, other: Any
) -> ExecutionStep:
    keep, kept = _derived("Copy", condition)  # The first branch may change the condition.
    parts: list[Any] = [*[condition] * isinstance(condition, Net), keep]
    parts.append(_switch(name, runs_if, [(kept, first)]))
    if other:
        parts.append(_switch(name, not runs_if, [(kept, other)]))
    return Do(name, parts)


def If(
    name: str,
    condition_blob_or_net: _Condition,
    true_nets_or_steps: Any,
    false_nets_or_steps: Any = None,
) -> ExecutionStep:
    return _branch(name, condition_blob_or_net, True, true_nets_or_steps, false_nets_or_steps)


def IfNot(
    name: str,
    condition_blob_or_net: _Condition,
    true_nets_or_steps: Any,
    false_nets_or_steps: Any = None,
) -> ExecutionStep:
    """Runs the first body if the condition is false."""
    return _branch(name, condition_blob_or_net, False, true_nets_or_steps, false_nets_or_steps)
