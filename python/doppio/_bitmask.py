"""Internal: defines doppio.BitmaskTensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from doppio import functional


@dataclass(frozen=True, eq=False)
class BitmaskTensor:
    """A tensor that stores only what is not zero, and a bit for each element.

    Its parts are what `functional` gives for the dense tensor, and are on its device.
    """

    values: Any
    bitmask: Any
    row_offsets: Any
    shape: tuple[int, ...]

    @classmethod
    def from_dense(cls, tensor: Any) -> BitmaskTensor:
        plain = tensor.detach() if hasattr(tensor, "detach") else tensor
        return cls.from_parts(*functional.BitmaskCompress(plain))

    @classmethod
    def from_parts(cls, values: Any, bitmask: Any, row_offsets: Any, shape: Any) -> BitmaskTensor:
        """From the outputs of BitmaskCompress."""
        return cls(values, bitmask, row_offsets, tuple(int(size) for size in shape))

    def parts(self) -> tuple[Any, Any, Any, Any]:
        """The four arrays, in the order of the inputs of BitmaskDecompress and BitmaskFC."""
        return self.values, self.bitmask, self.row_offsets, np.array(self.shape, np.int64)

    def to_dense(self) -> Any:
        return functional.BitmaskDecompress(*self.parts())

    def curr_memory_size_bytes(self) -> int:
        """The bytes of the values, the bitmask and the row offsets."""
        return int(self.values.nbytes + self.bitmask.nbytes + self.row_offsets.nbytes)

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __repr__(self) -> str:
        count = self.values.shape[0]
        return f"BitmaskTensor(shape={self.shape}, dtype={self.dtype}, {count} values)"
