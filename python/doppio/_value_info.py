"""What a model declares of its inputs and outputs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class ValueInfo(NamedTuple):
    """An input or an output. What the model does not declare is None.

    A free dimension of `shape` is its name, or None if it has none.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
