"""Into memory allocated beforehand."""

from __future__ import annotations

from string import ascii_lowercase
from typing import Any

import numpy as np

from race.step import Step
from race.workloads import Arrays, Shape, broadcast_axes

VERSION = np.__version__


def _summed_product(full: Shape, small: Shape) -> str:
    """For einsum, which needs no temporary."""
    letters = ascii_lowercase[: len(full)]
    kept = [
        letter for axis, letter in enumerate(letters) if axis not in broadcast_axes(full, small)
    ]
    return f"{letters},{letters}->{''.join(kept)}"


def mul_grad(inputs: Arrays) -> Step:
    dc, a, b = inputs.values()
    da, formula = np.empty_like(a), _summed_product(a.shape, b.shape)
    return Step(lambda: [np.multiply(dc, b, out=da), np.einsum(formula, dc, a)])


def div_grad(inputs: Arrays) -> Step:
    dc, a, b, c = inputs.values()
    da, formula = np.empty_like(a), _summed_product(a.shape, b.shape)
    return Step(lambda: [np.divide(dc, b, out=da), -np.einsum(formula, da, c)])


def reduce_sum_grad(inputs: Arrays, axes: Shape) -> Step:
    x, dy = inputs.values()
    y, dx = np.empty_like(dy), np.empty_like(x)

    def backward() -> list[Any]:
        np.copyto(dx, dy)
        return [dx]

    return Step(lambda: [np.add.reduce(x, axes, keepdims=True, out=y)], backward)


def dot(inputs: Arrays) -> Step:
    a, b = inputs.values()
    c = a @ b
    return Step(lambda: [np.matmul(a, b, out=c)])


def fc(inputs: Arrays) -> Step:
    x, w, b, dy = inputs.values()
    y, dw, dx = np.empty_like(dy), np.empty_like(w), np.empty_like(x)
    return Step(
        lambda: [np.add(np.matmul(x, w.T, out=y), b, out=y)],
        lambda: [np.matmul(dy.T, x, out=dw), dy.sum(0), np.matmul(dy, w, out=dx)],
    )


def eager_add(inputs: Arrays) -> Step:
    a, b = inputs.values()
    return Step(lambda: [np.add(a, b)])
