"""Runs the function of a Python operator. The native operator calls `run`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from doppio import _c, _native
from doppio._graph.functions import functions_of
from doppio.core import DataType

_NUMPY_NAMES = {"FLOAT": "float32", "DOUBLE": "float64", "BYTE": "uint8", "STRING": "object"}


class Tensor:
    """An input or an output. `data` is a copy; an output's goes to its blob after the call."""

    def __init__(self, blobs: _native.OperatorBlobs, name: str) -> None:
        self._blobs = blobs
        self._name = name
        self._array: Any = None  # Until it is used.

    @property
    def data(self) -> NDArray[Any]:
        if self._array is None:
            self._array = self._blobs.fetch(self._name)
        return cast("NDArray[Any]", self._array)

    @property
    def shape(self) -> list[int]:
        return list(self.data.shape)

    def fetch(self) -> NDArray[Any]:
        return self.data.copy()

    def feed(self, array: Any) -> None:
        self._array = np.array(array, order="C")

    def reshape(self, dims: Sequence[int]) -> None:
        """Keeps the values if their number stays, and the type. A new output is float32."""
        if self._array is None and not self._blobs.has_value(self._name):
            self._array = np.zeros(dims, np.float32)
        elif self.data.size == np.prod(dims):
            self._array = self.data.reshape(dims)
        else:
            self._array = np.zeros(dims, self.data.dtype)

    def init(self, dims: Sequence[int], caffe_type: int) -> None:
        """Zeros, of one of the types in `core.DataType`."""
        name = DataType(caffe_type).name
        dtype = _NUMPY_NAMES.get(name, name.lower())
        self._array = np.full(dims, b"", object) if dtype == "object" else np.zeros(dims, dtype)


def run(
    token: str, gradient: bool, blobs: _native.OperatorBlobs, inputs: list[str], outputs: list[str]
) -> None:
    functions = functions_of(token)
    function = functions.gradient if gradient else functions.forward
    if function is None:
        raise _native.Error(f"the Python operator {token!r} was given no grad_f")
    tensors = {name: Tensor(blobs, name) for name in (*inputs, *outputs)}
    arguments: list[Any] = [[tensors[name] for name in names] for names in (inputs, outputs)]
    if functions.pass_workspace:
        arguments.append(_c.Workspace(cast(_native.Workspace, blobs)))
    function(*arguments)
    for name in outputs:
        if tensors[name]._array is not None:
            blobs.feed(name, tensors[name]._array, None)
