"""Building nets, as in caffe2.python.core."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from doppio import _native
from doppio._graph.blobs import BlobReference, GradientSlice, ScopedBlobReference, ScopedName
from doppio._graph.net import Net
from doppio._graph.operators import CreateOperator
from doppio._graph.plans import ExecutionStep, Plan, execution_step, to_execution_step
from doppio._graph.scopes import DeviceOption, DeviceScope, NameScope

__all__ = [
    "BlobReference",
    "CreateOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "ExecutionStep",
    "GlobalInit",
    "GradientSlice",
    "IsOperator",
    "NameScope",
    "Net",
    "Plan",
    "ScopedBlobReference",
    "ScopedName",
    "execution_step",
    "to_execution_step",
]


class DataType(IntEnum):
    """The numbers of TensorProto.DataType, as for the `dtype` of a fill."""

    UNDEFINED = 0
    FLOAT = 1
    INT32 = 2
    BYTE = 3
    STRING = 4
    BOOL = 5
    UINT8 = 6
    INT8 = 7
    UINT16 = 8
    INT16 = 9
    INT64 = 10
    FLOAT16 = 12
    DOUBLE = 13
    BFLOAT16 = 16


def GlobalInit(args: Sequence[str] = ()) -> None:
    """Never needed. Of Caffe2's flags it heeds --caffe2_omp_num_threads=N and ignores the rest."""
    for flag in args:
        name, _, value = flag.lstrip("-").partition("=")
        if name == "caffe2_omp_num_threads" and value:
            _native.set_threads(int(value))


def IsOperator(op_type: str) -> bool:
    return _native.is_operator(op_type)
