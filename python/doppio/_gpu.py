"""Internal: CUDA arrays and their streams. The native module calls this."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from doppio._arrays import without_flags
from doppio._native import GpuArray

# DLPack's number for the default stream, which is also CUDA's handle for it.
_DEFAULT_STREAM = 1


class Export(NamedTuple):
    capsule: Any
    # The stream on which the array may be read, and the object that keeps it alive.
    stream: int
    stream_owner: object
    # Whether the array's memory is reused only after that stream's earlier work.
    freed_in_order: bool = True


def export(array: Any) -> Export:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        stream = torch.cuda.current_stream(array.device)
        capsule = torch.utils.dlpack.to_dlpack(without_flags(array).contiguous())
        return Export(capsule, stream.cuda_stream or _DEFAULT_STREAM, stream)
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(array, cupy.ndarray):
        with array.device:
            stream = cupy.cuda.get_current_stream()
            handle = stream.ptr or _DEFAULT_STREAM
            capsule = array.astype(array.dtype, "C", copy=False).__dlpack__(stream=handle)
            return Export(capsule, handle, stream)
    if isinstance(array, GpuArray):
        return Export(array._lend(), array._stream, array._stream_owner)
    capsule = array.__dlpack__(stream=_DEFAULT_STREAM)
    return Export(capsule, _DEFAULT_STREAM, None, freed_in_order=False)
