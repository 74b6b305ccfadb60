"""What a ModelHelper knows of a parameter, as in caffe2.python.modeling.parameter_info."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from doppio._graph.blobs import BlobReference

__all__ = ["ParameterInfo", "ParameterTags"]


class ParameterTags:
    """A weight decays, a bias does not, and a computed parameter has no gradient."""

    WEIGHT = "WEIGHT"
    BIAS = "BIAS"
    COMPUTED_PARAM = "COMPUTED_PARAM"


@dataclass(eq=False)
class ParameterInfo:
    """`blob_copy` maps a DataType to a blob with the parameter's values in that type."""

    param_id: int | None
    param: BlobReference
    key: Any = None
    shape: Sequence[int] | None = None
    length: int | None = None
    grad: Any = None
    blob_copy: dict[int, BlobReference] | None = None
    optimizer: Any = field(default=None, init=False)

    def __str__(self) -> str:
        return str(self.param)

    @property
    def name(self) -> str:
        return str(self.param)

    @property
    def blob(self) -> BlobReference:
        return self.param

    parameter = blob

    @property
    def size(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)
