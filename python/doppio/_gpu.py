"""Internal: CUDA arrays and their streams. The native module calls this."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from doppio._arrays import without_flags
from doppio._native import GpuArray

# DLPack's numbers for the default streams, which are also CUDA's handles for them.
_DEFAULT_STREAM = 1
# It is another stream in each thread. A call on it waits, so that any thread may have the result.
_PER_THREAD_STREAM = 2


class Export(NamedTuple):
    capsule: Any
    # The stream on which the array may be read, and the object that keeps it alive.
    stream: int
    stream_owner: object
    # Whether the array's memory is reused only after that stream's earlier work.
    freed_in_order: bool


def _in_stream_order(capsule: Any, stream: int, owner: object) -> Export:
    return Export(capsule, stream, owner, freed_in_order=stream != _PER_THREAD_STREAM)


def export(array: Any) -> Export:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        stream = torch.cuda.current_stream(array.device)
        capsule = torch.utils.dlpack.to_dlpack(without_flags(array).contiguous())
        return _in_stream_order(capsule, stream.cuda_stream or _DEFAULT_STREAM, stream)
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(array, cupy.ndarray):
        with array.device:
            stream = cupy.cuda.get_current_stream()
            handle = stream.ptr or _DEFAULT_STREAM
            capsule = array.astype(array.dtype, "C", copy=False).__dlpack__(stream=handle)
            return _in_stream_order(capsule, handle, stream)
    if isinstance(array, GpuArray):
        return _in_stream_order(array._lend(), array._stream, array._stream_owner)
    capsule = array.__dlpack__(stream=_DEFAULT_STREAM)
    return Export(capsule, _DEFAULT_STREAM, None, freed_in_order=False)
