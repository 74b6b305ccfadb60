"""The entmax package's functions under autograd. doppio.torch has the same ones."""

from __future__ import annotations

from typing import Any

import torch

from race.timing import Runner
from race.workloads import Arrays

_FUNCTIONS = {"Sparsemax": "sparsemax", "Entmax15": "entmax15", "EntmaxBisect": "entmax_bisect"}


def mapping_runner(package: Any, inputs: Arrays, op: str, axis: int = -1, **args: Any) -> Runner:
    function = getattr(package, _FUNCTIONS[op])
    dy = torch.tensor(inputs.pop("dY"))
    leaves = [torch.tensor(array, requires_grad=True) for array in inputs.values()]
    y = None

    def forward() -> list[Any]:
        nonlocal y
        y = function(*leaves, dim=axis, **args)
        return [y.detach()]

    return Runner(forward, lambda: torch.autograd.grad(y, leaves, dy))
