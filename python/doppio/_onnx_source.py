"""Internal: the forms in which an ONNX model can be given."""

from __future__ import annotations

import os
from typing import Protocol, Union


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


OnnxSource = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview, _Message]


def path_or_content(model: OnnxSource) -> tuple[bytes, bool]:
    """Also returns whether it is a path."""
    if isinstance(model, (str, os.PathLike)):
        return os.fsencode(model), True
    if isinstance(model, (bytes, bytearray, memoryview)):
        return bytes(model), False
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"expected a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    return model.SerializeToString(), False
