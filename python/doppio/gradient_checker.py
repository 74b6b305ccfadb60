"""Gradients against finite differences, as in caffe2.python.gradient_checker."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doppio import _native, workspace
from doppio._graph.blobs import Blob, GradientSlice, name_of
from doppio._graph.net import Net
from doppio.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef

__all__ = ["GradientChecker", "NetGradientChecker"]


def _fetch_gradient(gradients: Mapping[Any, Any], blob: Blob, like: NDArray[Any]) -> NDArray[Any]:
    """A sparse one is made dense."""
    if blob not in gradients:
        raise _native.Error(f"'{name_of(blob)}' gets no gradient")
    if not isinstance(gradients[blob], GradientSlice):
        return workspace.FetchBlob(gradients[blob])
    indices, rows = workspace.FetchBlobs(gradients[blob])
    dense = np.zeros_like(like)
    np.add.at(dense, indices.ravel(), rows.reshape(indices.size, *like.shape[1:]))
    return dense


def _central_differences(
    loss: Callable[[NDArray[Any]], float], x: NDArray[Any], step: float
) -> NDArray[Any]:
    estimate = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        above, below = x.copy(), x.copy()
        above[index] += step
        below[index] -= step
        estimate[index] = (loss(above) - loss(below)) / float(above[index] - below[index])
    return estimate


def _run(net: Net | NetDef, values: Mapping[Any, Any]) -> None:
    for name, value in values.items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(net)


class GradientChecker:
    """Checks single operators, in a workspace of its own."""

    def __init__(
        self,
        stepsize: float,
        threshold: float,
        device_option: DeviceOption | None = None,
        workspace_name: str = "gradient_check",
    ) -> None:
        self._stepsize = stepsize
        self._threshold = threshold
        self._device_option = device_option
        self._workspace_name = workspace_name

    def CheckSimple(
        self,
        op: OperatorDef,
        inputs: Sequence[NDArray[Any]],
        input_to_check: int,
        outputs_with_grads: Sequence[int],
    ) -> tuple[bool, NDArray[Any], NDArray[Any]]:
        """Returns whether the gradient is right in every element, the gradient and its estimate.

        The loss is half the sum of the squares of the outputs at these positions.
        """
        forward = NetDef(op=[op], device_option=self._device_option)
        values = dict(zip(op.input, inputs))
        checked, x = op.input[input_to_check], inputs[input_to_check]
        outputs = [op.output[position] for position in outputs_with_grads]

        def loss(moved: NDArray[Any]) -> float:
            _run(forward, values | {checked: moved})
            squares = (np.square(y, dtype=np.float64) for y in workspace.FetchBlobs(outputs))
            return sum(float(square.sum()) for square in squares) / 2

        net = Net(forward)
        gradients = net.AddGradientOperators({name: f"{name}_seed" for name in outputs})
        with workspace.WorkspaceGuard(self._workspace_name):
            estimate = _central_differences(loss, x, self._stepsize)
            _run(forward, values)
            _run(net, values | {f"{name}_seed": workspace.FetchBlob(name) for name in outputs})
            gradient = _fetch_gradient(gradients, checked, x)
        right = gradient.shape == x.shape and np.allclose(
            gradient, estimate, self._threshold, self._threshold
        )
        return right, gradient, estimate


def _gradients_of(
    net: Net, ys: Sequence[Blob], values: Mapping[Any, Any], xs: Sequence[Blob]
) -> list[NDArray[Any]]:
    both = net.Clone(f"{net}_checked")
    gradients = both.AddGradientOperators(ys)
    _run(both, values)
    return [_fetch_gradient(gradients, x, workspace.FetchBlob(x)) for x in xs]


class NetGradientChecker:
    """Checks whole nets, in the current workspace. A failure is an AssertionError."""

    @staticmethod
    def Check(
        net: Net,
        outputs_with_grad: Sequence[Blob],
        input_values: Mapping[Any, Any],
        input_to_check: Blob,
        step_size: float = 1e-4,
        threshold: float = 0.05,
        print_net: bool = True,
    ) -> tuple[float, float]:
        """The loss is the sum of the outputs. Returns the mean and the largest error."""

        def loss(moved: NDArray[Any]) -> float:
            _run(net, {**input_values, input_to_check: moved})
            ys = workspace.FetchBlobs(outputs_with_grad)
            return sum(float(y.sum(dtype=np.float64)) for y in ys)

        estimate = _central_differences(loss, input_values[input_to_check], step_size)
        (gradient,) = _gradients_of(net, outputs_with_grad, input_values, [input_to_check])
        where = (
            f"the gradient of '{name_of(input_to_check)}' in {net.Proto() if print_net else net}"
        )
        np.testing.assert_allclose(gradient, estimate, threshold, threshold, err_msg=where)
        errors = np.abs(gradient - estimate)
        return float(errors.mean()), float(errors.max())

    @staticmethod
    def CompareNets(
        nets: Sequence[Net],
        outputs: Sequence[Sequence[Blob]],
        outputs_with_grad_ids: Sequence[int],
        inputs_with_grads: Sequence[Blob],
        input_values: Mapping[Any, Any] | None = None,
        threshold: float = 1e-7,
    ) -> None:
        """Each net must give the first one's outputs and gradients."""
        expected: list[NDArray[Any]] = []
        for net, ys in zip(nets, outputs):
            seeds = [ys[position] for position in outputs_with_grad_ids]
            results = _gradients_of(net, seeds, input_values or {}, inputs_with_grads)
            results += workspace.FetchBlobs(ys)
            expected = expected or results
            names = [f"the gradient of {name_of(x)}" for x in inputs_with_grads] + [
                *map(name_of, ys)
            ]
            for name, result, first in zip(names, results, expected):
                np.testing.assert_allclose(
                    result, first, threshold, threshold, err_msg=f"{name} in {net}"
                )
