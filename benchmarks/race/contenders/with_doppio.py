from __future__ import annotations

from functools import partial
from typing import Any

import doppio
from doppio import core, functional, workspace
from race.contenders.nets import Nets
from race.step import Step
from race.workloads import Arrays

VERSION = doppio.__version__

_nets = Nets(core, workspace, lambda name: partial(workspace.RunNet, name))


def eager_add(inputs: Arrays) -> Step:
    a, b = inputs.values()
    return Step(lambda: [functional.Add(a, b)])


def eager_reduce(inputs: Arrays) -> Step:
    x, dy = inputs.values()

    def step() -> list[Any]:
        y, pullback = functional.vjp("ReduceSum", x, keepdims=0)
        return [y, *pullback(dy)]

    return Step(step)


def __getattr__(kind: str) -> Any:
    return getattr(_nets, kind)
