"""Conversions of messages, and other small helpers, as in caffe2.python.utils."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from doppio import _native, workspace
from doppio._graph.blobs import Blob, as_list, name_of
from doppio._graph.net import Net
from doppio._graph.operators import MakeArgument
from doppio.core import DataType
from doppio.proto import caffe2_pb2

__all__ = [
    "ITERATION_MUTEX_NAME",
    "NCHW2NHWC",
    "NHWC2NCHW",
    "OPTIMIZER_ITERATION_NAME",
    "ArgsToDict",
    "BuildUniqueMutexIter",
    "Caffe2TensorToNumpyArray",
    "CaffeBlobToNumpyArray",
    "ConvertProtoToBinary",
    "DebugMode",
    "EnumClassKeyVals",
    "GetContentFromProto",
    "GetContentFromProtoString",
    "MakeArgument",
    "NumpyArrayToCaffe2Tensor",
    "OpAlmostEqual",
    "ResetBlobs",
    "TryReadProtoWithClass",
    "debug",
    "raiseIfNotEqual",
]

OPTIMIZER_ITERATION_NAME = "optimizer_iteration"
ITERATION_MUTEX_NAME = "iteration_mutex"

_Message = TypeVar("_Message", bound=Message)
_Result = TypeVar("_Result")

# For each of NumPy's types, the DataType and the field of a TensorProto.
_STORAGE = {
    "float32": (DataType.FLOAT, "float_data"),
    "float64": (DataType.DOUBLE, "double_data"),
    "float16": (DataType.FLOAT16, "int32_data"),  # It holds the bits.
    "int64": (DataType.INT64, "int64_data"),
    "int32": (DataType.INT32, "int32_data"),
    "int16": (DataType.INT16, "int32_data"),
    "uint16": (DataType.UINT16, "int32_data"),
    "int8": (DataType.INT8, "int32_data"),
    "uint8": (DataType.UINT8, "int32_data"),
    "bool": (DataType.BOOL, "int32_data"),
    "object": (DataType.STRING, "string_data"),
}


def NumpyArrayToCaffe2Tensor(arr: Any, name: str | None = None) -> caffe2_pb2.TensorProto:
    array = np.asarray(arr)
    kind = "object" if array.dtype.kind in "SU" else array.dtype.name
    if kind not in _STORAGE:
        raise _native.Error(f"a TensorProto cannot hold {array.dtype}")
    data_type, field = _STORAGE[kind]
    bits = {"float16": np.uint16, "bool": np.uint8}.get(kind)
    values = (array.view(bits) if bits else array).ravel().tolist()
    if kind == "object":
        values = [text.encode() if isinstance(text, str) else text for text in values]
    fields: dict[str, Any] = {"data_type": int(data_type), field: values}
    return caffe2_pb2.TensorProto(dims=array.shape, name=name or None, **fields)


def Caffe2TensorToNumpyArray(tensor: caffe2_pb2.TensorProto) -> NDArray[Any]:
    for kind, (data_type, field) in _STORAGE.items():
        if data_type.value == tensor.data_type:
            values = np.array(getattr(tensor, field)[:], np.uint16 if kind == "float16" else kind)
            return (values.view(kind) if kind == "float16" else values).reshape(tensor.dims)
    raise _native.Error(f"no array holds the data type {tensor.data_type}")


def CaffeBlobToNumpyArray(blob: Any) -> NDArray[np.float32]:
    """From a BlobProto of the first Caffe."""
    shape = (blob.num, blob.channels, blob.height, blob.width) if blob.num else blob.shape.dim
    return np.array(blob.data, np.float32).reshape(shape)


def NHWC2NCHW(tensor: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(tensor, -1, 1) if tensor.ndim > 1 else tensor


def NCHW2NHWC(tensor: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(tensor, 1, -1) if tensor.ndim > 1 else tensor


def ArgsToDict(args: Iterable[caffe2_pb2.Argument]) -> dict[str, Any]:
    """An argument with no value maps to None."""
    return {
        arg.name: next((value for field, value in arg.ListFields() if field.name != "name"), None)
        for arg in args
        if arg.HasField("name")
    }


def OpAlmostEqual(
    op_a: caffe2_pb2.OperatorDef,
    op_b: caffe2_pb2.OperatorDef,
    ignore_fields: str | list[str] | None = None,
) -> bool:
    ignored = as_list(ignore_fields)
    a, b = ({f.name: v for f, v in op.ListFields() if f.name not in ignored} for op in (op_a, op_b))
    return a == b


def TryReadProtoWithClass(cls: type[_Message], s: str | bytes) -> _Message:
    """Parses text, or else the binary format."""
    try:
        return text_format.Parse(s, cls())
    except (text_format.ParseError, UnicodeDecodeError):
        return cls.FromString(s.encode() if isinstance(s, str) else s)


def GetContentFromProto(obj: Message, function_map: Mapping[type, Callable[[Any], Any]]) -> Any:
    """Calls the function for the message's class, if there is one."""
    return function_map[type(obj)](obj) if type(obj) in function_map else None


def GetContentFromProtoString(
    s: str | bytes, function_map: Mapping[type[Message], Callable[[Any], Any]]
) -> Any:
    """Calls the function of the first class that parses `s`."""
    for cls, function in function_map.items():
        try:
            message = TryReadProtoWithClass(cls, s)
        except DecodeError:
            continue
        return function(message)
    raise DecodeError(f"it is none of {', '.join(cls.__name__ for cls in function_map)}")


def ConvertProtoToBinary(proto_class: type[Message], filename: str, out_filename: str) -> None:
    message = TryReadProtoWithClass(proto_class, Path(filename).read_bytes())
    Path(out_filename).write_bytes(message.SerializeToString())


def ResetBlobs(blobs: Iterable[Blob]) -> None:
    """Replaces the values of these blobs with empty tensors."""
    for blob in blobs:
        workspace.FeedBlob(blob, np.empty(0, np.float32), caffe2_pb2.DeviceOption())


def BuildUniqueMutexIter(
    init_net: Net,
    net: Net,
    iter: Blob | None = None,
    iter_mutex: Blob | None = None,
    iter_val: int = 0,
) -> Any:
    """A count of the runs of `net` that threads may share. Only the first call adds it."""
    name = iter or OPTIMIZER_ITERATION_NAME
    if init_net.BlobIsDefined(name_of(name)):
        return init_net.GetBlobRef(name)
    cpu = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)
    count = init_net.ConstantFill(
        [], name, shape=[1], value=iter_val, dtype=DataType.INT64, device_option=cpu
    )
    mutex = init_net.CreateMutex([], iter_mutex or ITERATION_MUTEX_NAME, device_option=cpu)
    net.AtomicIter([mutex, count], count, device_option=cpu)
    return count


def EnumClassKeyVals(cls: type) -> dict[str, str]:
    """The class's upper-case attributes that are strings. No two may be equal."""
    values = {key: getattr(cls, key) for key in dir(cls) if key == key.upper()}
    strings = {key: value for key, value in values.items() if isinstance(value, str)}
    if len(set(strings.values())) < len(strings):
        raise ValueError(f"two of the values of {cls.__name__} are equal: {strings}")
    return strings


def raiseIfNotEqual(a: Any, b: Any, msg: str) -> None:
    if a != b:
        raise ValueError(f"{msg}. {a} != {b}")


class DebugMode:
    @staticmethod
    def run(func: Callable[[], _Result]) -> _Result:
        """If `func` raises and the input is a terminal, this opens the debugger and then exits."""
        try:
            return func()
        except Exception:
            if not (sys.stdin and sys.stdin.isatty()):
                raise
            import pdb

            traceback.print_exc()
            pdb.post_mortem()
            sys.exit(1)


def debug(f: Callable[..., _Result]) -> Callable[..., _Result]:
    """A decorator that calls the function through DebugMode."""

    @functools.wraps(f)
    def wrapper(*args: Any, **kwargs: Any) -> _Result:
        return DebugMode.run(lambda: f(*args, **kwargs))

    return wrapper
