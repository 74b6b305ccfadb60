"""Runs Caffe2 nets. `core` and `workspace` are as in caffe2.python; `functional` is eager."""

from __future__ import annotations

import os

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
    "load_operators",
    "load_safetensors",
    "save_safetensors",
    "set_memory_limit",
    "set_num_threads",
    "set_seed",
]
__version__ = _native.version


def set_num_threads(threads: int) -> None:
    """Sets the threads of every later run. 0 goes back to OMP_NUM_THREADS, or the usable cores."""
    _native.set_threads(threads)


def get_num_threads() -> int:
    return _native.threads()


def set_seed(seed: int | None) -> None:
    """Seeds the random operators from now on. None makes them unrepeatable again.

    It covers workspaces, Predictors and eager calls. An operator's or a net's own `random_seed`
    takes precedence.
    """
    if seed is not None and not 0 <= seed < 2**64:
        raise Error(f"the seed is {seed}, but must be 0 to 2**64 - 1")
    _native.set_seed(seed)


def set_memory_limit(size: int) -> int:
    """Limits all tensors together to `size` bytes. 0 means the machine's memory.

    Returns the previous value.
    """
    if size < 0:
        raise Error(f"the memory limit is {size}, but must not be negative")
    return _native.set_memory_limit(size)


def load_operators(path: str | os.PathLike[str]) -> None:
    """Registers the operators of a shared library. That runs its code, so it must be trusted."""
    _native.load_operators(os.fsencode(path))
