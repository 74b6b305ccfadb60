"""Internal: defines doppio.load_safetensors and doppio.save_safetensors."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from doppio import _native
from doppio._bitmask import BitmaskTensor


def load_safetensors(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns NumPy arrays, and a BitmaskTensor for each weight in the sparse-bitmask format.

    Such a weight is named "layer.weight" however the file spells its keys.
    """
    dense, sparse = _native.read_checkpoint(os.fsencode(path))
    return dense | {name: BitmaskTensor.from_parts(*parts) for name, parts in sparse.items()}


def save_safetensors(
    path: str | os.PathLike[str], tensors: Mapping[str, Any], *, weight_in_keys: bool = False
) -> None:
    """Takes arrays and BitmaskTensors. If it fails, a file that was there is left whole.

    A sparse "layer.weight" gets keys such as "layer.compressed", or with `weight_in_keys` such as
    "layer.weight.compressed", which compressed-tensors had before 0.9.
    """
    if unnamed := [name for name in tensors if not isinstance(name, str)]:
        raise TypeError(f"the names of tensors must be strings, and {unnamed[0]!r} is not")
    sparse = {name: t.parts() for name, t in tensors.items() if isinstance(t, BitmaskTensor)}
    dense = {name: t for name, t in tensors.items() if name not in sparse}
    _native.write_checkpoint(os.fsencode(path), dense, sparse, weight_in_keys)
