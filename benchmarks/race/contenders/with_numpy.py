"""Into memory allocated beforehand."""

from __future__ import annotations

from string import ascii_lowercase
from typing import Any

import numpy as np

from race.timing import Runner
from race.workloads import Arrays, Shape, broadcast_axes

VERSION = np.__version__


def _summed_product(full: Shape, small: Shape) -> str:
    """For einsum, which needs no temporary."""
    letters = ascii_lowercase[: len(full)]
    kept = [
        letter for axis, letter in enumerate(letters) if axis not in broadcast_axes(full, small)
    ]
    return f"{letters},{letters}->{''.join(kept)}"


def mul_grad(inputs: Arrays) -> Runner:
    dc, a, b = inputs.values()
    da, formula = np.empty_like(a), _summed_product(a.shape, b.shape)
    return Runner(lambda: [np.multiply(dc, b, out=da), np.einsum(formula, dc, a)])


def div_grad(inputs: Arrays) -> Runner:
    dc, a, b, c = inputs.values()
    da, formula = np.empty_like(a), _summed_product(a.shape, b.shape)
    return Runner(lambda: [np.divide(dc, b, out=da), -np.einsum(formula, da, c)])


def reduce_sum_grad(inputs: Arrays, axes: Shape) -> Runner:
    x, dy = inputs.values()
    y, dx = np.empty_like(dy), np.empty_like(x)

    def backward() -> list[Any]:
        np.copyto(dx, dy)
        return [dx]

    return Runner(lambda: [np.add.reduce(x, axes, keepdims=True, out=y)], backward)


def dot(inputs: Arrays) -> Runner:
    a, b = inputs.values()
    c = a @ b
    return Runner(lambda: [np.matmul(a, b, out=c)])


def fc(inputs: Arrays) -> Runner:
    x, w, b, dy = inputs.values()
    y, dw, dx = np.empty_like(dy), np.empty_like(w), np.empty_like(x)
    return Runner(
        lambda: [np.add(np.matmul(x, w.T, out=y), b, out=y)],
        lambda: [np.matmul(dy.T, x, out=dw), dy.sum(0), np.matmul(dy, w, out=dx)],
    )


def eager_add(inputs: Arrays) -> Runner:
    a, b = inputs.values()
    return Runner(lambda: [np.add(a, b)])


def _compressed(w: Any) -> list[Any]:
    present = w != 0
    bitmask = np.packbits(present, axis=-1, bitorder="little")
    counts = np.bitwise_count(bitmask).sum(-1, dtype=np.int64)
    # Several times as fast as w[present], which mispredicts a branch for every other element.
    values = w.ravel().compress(present.ravel())
    return [values, bitmask, counts.cumsum() - counts, np.array(w.shape)]


def compress(inputs: Arrays) -> Runner:
    return Runner(lambda: _compressed(inputs["W"]))


def decompress(inputs: Arrays) -> Runner:
    values, bitmask, _, shape = _compressed(inputs["W"])
    w = np.empty_like(inputs["W"])

    def run() -> list[Any]:
        present = np.unpackbits(bitmask, axis=-1, count=shape[-1], bitorder="little").view(bool)
        w.fill(0)
        w.ravel()[np.flatnonzero(present)] = values
        return [w]

    return Runner(run)


def bitmask_fc(inputs: Arrays) -> Runner:
    x, w = inputs.values()
    y = x @ w.T
    return Runner(lambda: [np.matmul(x, w.T, out=y)])
