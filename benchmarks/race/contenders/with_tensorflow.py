"""As graphs, except in the eager workloads."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from race.timing import Runner
from race.workloads import Arrays, Shape, broadcast_axes

VERSION = tf.__version__
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ["OMP_NUM_THREADS"]))
tf.config.threading.set_inter_op_parallelism_threads(1)


def _graph(function: Callable[..., list[Any]], inputs: Arrays) -> Runner:
    tensors = [tf.constant(array) for array in inputs.values()]
    traced = tf.function(function).get_concrete_function(*tensors)
    return Runner(lambda: traced(*tensors))


def mul_grad(inputs: Arrays) -> Runner:
    axes = broadcast_axes(inputs["A"].shape, inputs["B"].shape)
    return _graph(lambda dc, a, b: [dc * b, tf.reduce_sum(dc * a, axes)], inputs)


def div_grad(inputs: Arrays) -> Runner:
    axes = broadcast_axes(inputs["A"].shape, inputs["B"].shape)
    return _graph(lambda dc, a, b, c: [dc / b, -tf.reduce_sum(dc / b * c, axes)], inputs)


def reduce_sum_grad(inputs: Arrays, axes: Shape) -> Runner:
    return _graph(lambda x, dy: [tf.reduce_sum(x, axes), tf.broadcast_to(dy, x.shape)], inputs)


def dot(inputs: Arrays) -> Runner:
    return _graph(lambda a, b: [a @ b], inputs)


def eager_add(inputs: Arrays) -> Runner:
    a, b = map(tf.constant, inputs.values())
    return Runner(lambda: [tf.add(a, b)])


def eager_reduce(inputs: Arrays) -> Runner:
    x, dy = map(tf.constant, inputs.values())

    def run() -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(x)
        return [y, tape.gradient(y, x, dy)]

    return Runner(run)
