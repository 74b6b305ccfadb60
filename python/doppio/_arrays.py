"""Internal: conversions between Python's values and arrays, for what is not yet row-major."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doppio._int8_tensor import Int8Tensor as Int8Tensor  # The native module makes these.
from doppio._native import Error, GpuArray

_NUMBERS = {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "b1"}


def plain(value: Any) -> NDArray[Any]:
    """Returns a row-major array in the machine's byte order, or one of `bytes` objects."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        value = _from_dlpack(value)
    # NumPy's own string types would drop trailing zero bytes.
    array = np.asarray(value, dtype=object if isinstance(value, (str, bytes)) else None)
    if array.dtype.kind in "OSUT":
        return strings([_to_bytes(item) for item in array.flat], array.shape)
    if array.dtype.name == "bfloat16":
        return np.array(array, order="C")
    if array.dtype.str[1:] not in _NUMBERS:
        raise Error(f"a tensor cannot hold {array.dtype}")
    return np.array(array, dtype=array.dtype.str[1:], order="C")


def strings(items: list[bytes], shape: Any) -> NDArray[Any]:
    return np.array(items, dtype=object).reshape(shape)


def as_bfloat16(bits: NDArray[Any]) -> NDArray[Any]:
    import ml_dtypes

    viewed: NDArray[Any] = bits.view(ml_dtypes.bfloat16)
    return viewed


def to_torch(array: NDArray[Any] | GpuArray) -> Any:
    """Shares the memory."""
    import torch

    if isinstance(array, GpuArray):
        return torch.from_dlpack(array)
    if array.dtype.kind == "V":  # bfloat16, which PyTorch does not take from NumPy.
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def refuse_traced(op_type: str, value: Any) -> None:
    """Refuses a tensor that PyTorch is tracing: it would record the result as a constant.

    The native module calls this for whatever its own quick check does not pass.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return
    if isinstance(value, (list, tuple)):
        for item in value:
            refuse_traced(op_type, item)
    elif isinstance(value, (torch.Tensor, torch.fx.Proxy)):
        if _is_traced(torch, value):
            raise Error(
                f"{op_type} got a tensor that PyTorch is tracing, exporting or transforming, or "
                "one without data. PyTorch cannot see into this call: make it outside the "
                "model, or use doppio.torch"
            )
        if value.requires_grad and torch.is_grad_enabled():
            raise Error(
                f"{op_type} got a tensor that requires a gradient. PyTorch cannot see into "
                "this call: detach() the tensor, or use doppio.torch"
            )


def _is_traced(torch: Any, tensor: Any) -> bool:
    make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(
        isinstance(tensor, torch.fx.Proxy)
        or torch.jit.is_tracing()
        or (make_fx is not None and make_fx.get_proxy_mode() is not None)
        or tensor.is_meta
        # A fake tensor, or another subclass that stands in for its data.
        or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
    )


def without_flags(tensor: Any) -> Any:
    """PyTorch may keep a negation, or that all is zero, as a flag. DLPack would drop it."""
    if tensor._is_zerotensor():
        return tensor.new_zeros(tensor.shape)
    return tensor.detach().resolve_neg()


def _from_dlpack(value: Any) -> NDArray[Any]:
    if hasattr(value, "resolve_neg"):
        value = without_flags(value)
    if str(getattr(value, "dtype", "")) == "torch.bfloat16":  # NumPy would refuse it.
        return as_bfloat16(np.from_dlpack(value.view(sys.modules["torch"].int16)))
    return np.from_dlpack(value)


def _to_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise Error(f"a tensor holds numbers or strings, not {type(item).__name__}")
