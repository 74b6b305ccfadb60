"""Functions of PyTorch tensors, and their gradients by autograd."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from race.timing import Runner
from race.workloads import Arrays

_FUNCTIONS = {"Sparsemax": "sparsemax", "Entmax15": "entmax15", "EntmaxBisect": "entmax_bisect"}


def mapping_runner(package: Any, inputs: Arrays, op: str, axis: int = -1, **args: Any) -> Runner:
    """`package` is entmax or doppio.torch, which have the same functions."""
    return autograd_runner(partial(getattr(package, _FUNCTIONS[op]), dim=axis, **args), inputs)


def autograd_runner(function: Callable[..., Any], inputs: Arrays) -> Runner:
    dy = torch.tensor(inputs.pop("dY"))
    leaves = [torch.tensor(array, requires_grad=True) for array in inputs.values()]
    y = None

    def forward() -> list[Any]:
        nonlocal y
        y = function(*leaves)
        return [y.detach()]

    return Runner(forward, lambda: torch.autograd.grad(y, leaves, dy))
