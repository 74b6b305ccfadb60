"""Runs Caffe2 nets. `core` and `workspace` are as in caffe2.python; `functional` is eager."""

from doppio import _native
from doppio._bitmask import BitmaskTensor
from doppio._checkpoint import load_safetensors, save_safetensors
from doppio._native import Error, GpuArray
from doppio._profile import Profile, Sampler

__all__ = [
    "BitmaskTensor",
    "Error",
    "GpuArray",
    "Profile",
    "Sampler",
    "get_num_threads",
    "load_safetensors",
    "save_safetensors",
    "set_num_threads",
]
__version__ = _native.version


def set_num_threads(threads: int) -> None:
    """Sets the threads of every later run. 0 goes back to OMP_NUM_THREADS, or all cores."""
    _native.set_threads(threads)


def get_num_threads() -> int:
    return _native.threads()
