"""OperatorDefs from Python's values."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from doppio import _native
from doppio._file_policy import allow_save_path
from doppio._graph.blobs import BlobReference, Blobs, scoped_list
from doppio._graph.functions import python_arguments
from doppio._graph.scopes import CurrentDeviceScope
from doppio.proto import caffe2_pb2

# The Argument's field for one value and for a list, by the values' type. The first match counts.
_FIELDS: list[tuple[Any, str, str]] = [
    ((Integral, np.bool_), "i", "ints"),
    ((Real, np.bool_), "f", "floats"),
    (caffe2_pb2.NetDef, "n", "nets"),
    ((str, bytes, BlobReference, Message), "s", "strings"),
]

_GIVEN_FILLS = {
    "float32": "GivenTensorFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "object": "GivenTensorStringFill",
}


def _field_value(value: Any, field: str) -> Any:
    if field == "s":
        if isinstance(value, Message):
            return value.SerializeToString()
        return value if isinstance(value, bytes) else str(value).encode()
    return int(value) if field == "i" else float(value) if field == "f" else value


def MakeArgument(key: str, value: Any) -> caffe2_pb2.Argument:
    """Takes a number, a string, a message, a NumPy array, or a list of one of the first three."""
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
        if value and isinstance(value[0], float):  # Weights, perhaps millions of them.
            return caffe2_pb2.Argument(name=key, floats=value)
    is_list = isinstance(value, Iterable) and not isinstance(value, (str, bytes, dict))
    values = list(value) if is_list else [value]
    for types, one, many in _FIELDS:
        if all(isinstance(item, types) for item in values):
            stored = [_field_value(item, one) for item in values]
            fields: dict[str, Any] = {many: stored} if is_list else {one: stored[0]}
            return caffe2_pb2.Argument(name=key, **fields)
    kinds = ", ".join(sorted({type(item).__name__ for item in values}))
    raise TypeError(f"argument '{key}' cannot hold {kinds}")


def given_tensor_fill(values: NDArray[Any]) -> tuple[str, dict[str, Any]]:
    """The type and the arguments of an operator that makes this array."""
    kind = "object" if values.dtype.kind in "SU" else values.dtype.name
    if kind not in _GIVEN_FILLS:
        raise _native.Error(f"no fill holds values of {values.dtype}")
    return _GIVEN_FILLS[kind], {"shape": values.shape, "values": values}


def CreateOperator(
    operator_type: str,
    inputs: Blobs,
    outputs: Blobs,
    name: str = "",
    control_input: Blobs | None = None,
    device_option: caffe2_pb2.DeviceOption | None = None,
    arg: Iterable[caffe2_pb2.Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    **kwargs: Any,
) -> caffe2_pb2.OperatorDef:
    """The other keywords become arguments, except those that are None."""
    allow_save_path(operator_type, kwargs)
    random_seed = kwargs.pop("random_seed", None)
    op = caffe2_pb2.OperatorDef(
        type=operator_type,
        name=name,
        input=map(str, scoped_list(inputs)),
        output=map(str, scoped_list(outputs)),
        control_input=map(str, scoped_list(control_input)),
        device_option=CurrentDeviceScope() if device_option is None else device_option,
        arg=arg,
        engine=engine,
        debug_info=debug_info,
    )
    if random_seed is not None:
        op.device_option.random_seed = random_seed
    op.arg.extend(MakeArgument(key, value) for key, value in kwargs.items() if value is not None)
    return op


def CreatePythonOperator(
    f: Any,
    inputs: Blobs,
    outputs: Blobs,
    grad_f: Any = None,
    pass_workspace: bool = False,
    python_func_type: Any = None,
    **kwargs: Any,
) -> caffe2_pb2.OperatorDef:
    """The operator that `net.Python` adds."""
    token = python_arguments(f, grad_f, python_func_type, pass_workspace)["token"]
    return CreateOperator("Python", inputs, outputs, token=token, **kwargs)
