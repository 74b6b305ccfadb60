"""Building nets, as in caffe2.python.core."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from enum import IntEnum
from types import ModuleType

from doppio import _native
from doppio._graph.blobs import (
    BlobReference,
    GradientSlice,
    ScopedBlobReference,
    ScopedName,
    output_to_list,
)
from doppio._graph.dataflow import (
    get_op_ids_in_path,
    get_output_producers,
    get_ssa,
    get_undefined_blobs,
)
from doppio._graph.net import Net, get_net_name
from doppio._graph.operators import CreateOperator, CreatePythonOperator
from doppio._graph.plans import (
    ExecutionStep,
    Plan,
    execution_step,
    scoped_execution_step,
    to_execution_step,
)
from doppio._graph.scopes import DeviceOption, DeviceScope, IsGPUDeviceType, NameScope

__all__ = [
    "BlobReference",
    "C",
    "CreateOperator",
    "CreatePythonOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "ExecutionStep",
    "GlobalInit",
    "GradientSlice",
    "IsGPUDeviceType",
    "IsOperator",
    "IsOperatorWithEngine",
    "NameScope",
    "Net",
    "Plan",
    "ScopedBlobReference",
    "ScopedName",
    "execution_step",
    "get_net_name",
    "get_op_ids_in_path",
    "get_output_producers",
    "get_ssa",
    "get_undefined_blobs",
    "output_to_list",
    "scoped_execution_step",
    "to_execution_step",
]

C: ModuleType  # See __getattr__.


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


def IsOperatorWithEngine(op_type: str, engine: str) -> bool:
    """True only for the default engine: doppio chooses its kernels itself."""
    return engine in ("", "DEFAULT") and IsOperator(op_type)


def __getattr__(name: str) -> ModuleType:
    if name == "C":  # It imports this module.
        return importlib.import_module("doppio._c")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
