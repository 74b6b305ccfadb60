"""Internal: defines workspace.Int8Tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Int8Tensor(NamedTuple):
    """A quantised blob. An element q of `data` stands for scale * (q - zero_point).

    `data` is of uint8, or of int32 for a bias.
    """

    data: NDArray[Any]
    scale: float
    zero_point: int
