"""The builders of plans and their steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Union

from doppio import _native
from doppio._graph.blobs import Blob, ScopedName, name_of
from doppio._graph.net import Net
from doppio.proto import caffe2_pb2


class ExecutionStep:
    """Some nets, or some other steps, and how often to run them."""

    def __init__(
        self, name: str, nets: Net | Sequence[Net] | None = None, num_iter: int | None = None
    ) -> None:
        self._proto = caffe2_pb2.ExecutionStep(name=name, num_iter=num_iter)
        self._nets: dict[str, Net] = {}
        for net in [nets] if isinstance(nets, Net) else nets or []:
            self.AddNet(net)

    def __str__(self) -> str:
        return self.Name()

    def Name(self) -> str:
        return self._proto.name

    def Proto(self) -> caffe2_pb2.ExecutionStep:
        return self._proto

    def Nets(self) -> list[Net]:
        """The nets of this step and of its substeps."""
        return list(self._nets.values())

    def AddNet(self, net: Net) -> ExecutionStep:
        self._nets[net.Name()] = net
        self._proto.network.append(net.Name())
        return self

    def AddSubstep(self, substep: ExecutionStep) -> ExecutionStep:
        """Copies the step, so later changes to it have no effect here."""
        self._nets.update(substep._nets)
        self._proto.substep.append(substep.Proto())
        return self

    def SetIter(self, num_iter: int) -> None:
        self._proto.num_iter = num_iter

    def SetShouldStopBlob(self, blob: Blob) -> None:
        self._proto.should_stop_blob = name_of(blob)

    def SetOnlyOnce(self, only_once: bool) -> None:
        self._proto.only_once = only_once

    def SetConcurrentSubsteps(self, concurrent_substeps: bool) -> None:
        self._proto.concurrent_substeps = concurrent_substeps

    def SetNumConcurrentInstances(self, num_concurrent_instances: int) -> None:
        self._proto.num_concurrent_instances = num_concurrent_instances

    def SetCreateWorkspace(self, create_workspace: bool) -> None:
        self._proto.create_workspace = create_workspace

    def RunEveryMillis(self, interval: int) -> None:
        self._proto.run_every_ms = interval

    def SetReportNet(self, report_net: Net, report_interval: int) -> None:
        """The interval is in seconds."""
        self._nets[report_net.Name()] = report_net
        self._proto.report_net = report_net.Name()
        self._proto.report_interval = report_interval


class StepBuilder(ABC):
    """What can stand for a step, as a NetBuilder does."""

    @abstractmethod
    def to_step(self, name: str | None = None) -> ExecutionStep: ...


_Part = Union[Net, ExecutionStep, StepBuilder]


def execution_step(
    default_name: str,
    steps_or_nets: _Part | Sequence[_Part],
    num_iter: int | None = None,
    report_net: Net | None = None,
    report_interval: int | None = None,
    concurrent_substeps: bool | None = None,
    should_stop_blob: Blob | None = None,
    only_once: bool | None = None,
    num_concurrent_instances: int | None = None,
    create_workspace: bool = False,
    run_every_ms: int | None = None,
) -> ExecutionStep:
    step = ExecutionStep(default_name, num_iter=num_iter)
    fields: dict[str, Any] = {
        "concurrent_substeps": concurrent_substeps,
        "should_stop_blob": None if should_stop_blob is None else name_of(should_stop_blob),
        "only_once": only_once,
        "num_concurrent_instances": num_concurrent_instances,
        "create_workspace": create_workspace or None,
        "run_every_ms": run_every_ms or None,
    }
    step.Proto().MergeFrom(caffe2_pb2.ExecutionStep(**fields))
    if report_net is not None:
        step.SetReportNet(report_net, report_interval or 0)
    parts = steps_or_nets if isinstance(steps_or_nets, Sequence) else [steps_or_nets]
    only_nets = all(isinstance(part, Net) for part in parts) and not concurrent_substeps
    for part in parts:
        if only_nets and isinstance(part, Net):
            step.AddNet(part)
        else:
            step.AddSubstep(to_execution_step(part))
    return step


def scoped_execution_step(name: str, *args: Any, **kwargs: Any) -> ExecutionStep:
    return execution_step(ScopedName(name), *args, **kwargs)


def to_execution_step(
    step_or_nets: _Part | Sequence[_Part],
    default_name: str | None = None,
) -> ExecutionStep:
    if isinstance(step_or_nets, ExecutionStep):
        return step_or_nets
    if isinstance(step_or_nets, StepBuilder):
        return step_or_nets.to_step(default_name)
    own_name = step_or_nets.Name() if isinstance(step_or_nets, Net) else "step"
    return execution_step(default_name or own_name, step_or_nets)


class Plan:
    """Steps that `workspace.RunPlan` runs in order."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        self._proto = caffe2_pb2.PlanDef(name=str(name_or_step))
        self._nets: dict[str, Net] = {}
        if isinstance(name_or_step, ExecutionStep):
            self.AddStep(name_or_step)

    def __str__(self) -> str:
        return self.Name()

    def Name(self) -> str:
        return self._proto.name

    def Proto(self) -> caffe2_pb2.PlanDef:
        return self._proto

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def AddNets(self, nets: Sequence[Net]) -> None:
        """Copies the nets, so later changes to them have no effect here."""
        for net in nets:
            if net.Name() not in self._nets:
                self._proto.network.append(net.Proto())
            if self._nets.setdefault(net.Name(), net) is not net:
                raise _native.Error(f"the plan already has another net named '{net}'")

    def AddStep(self, step: _Part) -> None:
        step = to_execution_step(step)
        self.AddNets(step.Nets())
        self._proto.execution_step.append(step.Proto())
