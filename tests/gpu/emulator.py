"""The emulated plugin's own calls, with which a test plays the application around doppio."""

import ctypes
import os

import pytest

# As in tests/simt/counters.h.
COUNTED = "graph_launches kernel_launches copies pageable_copies allocations waits captures"


class Counters(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in COUNTED.split())


def is_emulated():
    path = os.environ.get("DOPPIO_CUDA_PLUGIN")
    return path is not None and hasattr(ctypes.CDLL(path), "DoppioCudaEmulatorFind")


def _exported(name, result):
    if not is_emulated():
        pytest.skip("needs the emulator")
    function = ctypes.CDLL(os.environ["DOPPIO_CUDA_PLUGIN"])[name]
    function.restype = result
    return function


def counters():
    read = _exported("DoppioCudaEmulatorCounters", Counters)()
    return {name: getattr(read, name) for name in COUNTED.split()}


def call(name, *arguments):
    """Makes a call of CUDA's, and returns its status. The driver's also work on a real GPU."""
    if not name.startswith("cuda") and not is_emulated():
        return ctypes.CDLL("libcuda.so.1")[name](*arguments)
    address = _exported("DoppioCudaEmulatorFind", ctypes.c_void_p)(name.encode())
    return ctypes.CFUNCTYPE(ctypes.c_int)(address)(*arguments)


def new_stream():
    stream, non_blocking = ctypes.c_void_p(), 1
    assert call("cudaStreamCreateWithFlags", ctypes.byref(stream), non_blocking) == 0
    return stream
