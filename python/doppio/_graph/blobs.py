"""Names of blobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Union

from doppio import _native
from doppio._graph.scopes import CurrentNameScope
from doppio._missing import SEE_DOCS


class BlobReference:
    """A blob's full name. It hashes and compares as that string, and no scope is added to it."""

    def __init__(self, name: Blob, net: Any = None) -> None:
        self._name = name_of(name)
        self._net = net

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (str, bytes, BlobReference)) and self._name == name_of(other)

    def __lt__(self, other: Blob) -> bool:
        return self._name < name_of(other)

    def __add__(self, suffix: str) -> BlobReference:
        return BlobReference(self._name + suffix, self._net)

    def __radd__(self, prefix: str) -> BlobReference:
        return BlobReference(prefix + self._name, self._net)

    def Net(self) -> Any:
        """The core.Net that the blob belongs to, or None."""
        return self._net

    def GetNameScope(self) -> str:
        return self._name[: self._name.rfind("/") + 1]

    def GetUnscopedName(self) -> str:
        return self._name[self._name.rfind("/") + 1 :]

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        """`blob.Relu(...)` adds the operator to the blob's net, with the blob as first input."""
        require_operator(op_type)
        net = self._net
        if net is None:
            raise AttributeError(f"{self!r} belongs to no net, so {op_type} cannot be added")

        def add(inputs: Blobs | None = None, *args: Any, **kwargs: Any) -> Any:
            return getattr(net, op_type)([self, *scoped_list(inputs)], *args, **kwargs)

        return add


Blob = Union[str, bytes, BlobReference]
Blobs = Union[Blob, Sequence[Blob]]


class GradientSlice(NamedTuple):
    """A sparse gradient: the rows `values` belong at `indices`."""

    indices: BlobReference
    values: BlobReference


def name_of(blob: Blob) -> str:
    if isinstance(blob, bytes):
        return blob.decode()
    if not isinstance(blob, (str, BlobReference)):
        raise TypeError(
            f"a blob is named by a string or a BlobReference, not {type(blob).__name__}"
        )
    return str(blob)


def as_list(blobs: Blobs | None) -> list[Blob]:
    """A lone name stands for a list of one."""
    if blobs is None:
        return []
    return [blobs] if isinstance(blobs, (str, bytes, BlobReference)) else list(blobs)


def output_to_list(op_output: Blobs) -> list[Blob]:
    """What an operator's method returned, as a list even if it was one blob."""
    return as_list(op_output)


def ScopedName(name: str) -> str:
    return CurrentNameScope() + name


def ScopedBlobReference(name: Blob, net: Any = None) -> BlobReference:
    return BlobReference(ScopedName(name_of(name)), net)


def scoped_list(blobs: Blobs | None) -> list[BlobReference]:
    return [b if isinstance(b, BlobReference) else ScopedBlobReference(b) for b in as_list(blobs)]


def require_operator(op_type: str) -> None:
    """For `__getattr__`: an unknown operator is an AttributeError that suggests a name."""
    if op_type.startswith("_"):
        raise AttributeError(op_type)
    try:
        _native.required_outputs(op_type)
    except _native.Error as error:
        raise AttributeError(f"{error} ({SEE_DOCS})") from None
