"""Records, as in caffe2.python.schema: trees of named columns.

A column is a Scalar. It has a type, and may hold a blob or an array, with a row for each example.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from doppio import _native, workspace
from doppio._graph.blobs import BlobReference
from doppio._graph.net import Net

__all__ = [
    "FeedRecord",
    "FetchRecord",
    "Field",
    "List",
    "Map",
    "NewRecord",
    "RawTuple",
    "Scalar",
    "Struct",
    "Tuple",
    "as_record",
    "from_blob_list",
]


class Field(ABC):
    """A record or a part of one. The lists below have an entry for each column."""

    @abstractmethod
    def _columns(self) -> Iterator[tuple[str, Scalar]]:
        """With their full names, such as "user:age"."""

    @abstractmethod
    def _map(self, change: Callable[[Scalar], Scalar]) -> Any:
        """The same tree with other columns."""

    def all_scalars(self) -> list[Scalar]:
        return [column for _, column in self._columns()]

    def field_names(self) -> list[str]:
        return [name for name, _ in self._columns()]

    def field_types(self) -> list[np.dtype[Any]]:
        return [column.dtype for column in self.all_scalars()]

    def field_blobs(self) -> list[Any]:
        return [column.get() for column in self.all_scalars()]

    def has_blobs(self) -> bool:
        return all(column._blob is not None for column in self.all_scalars())

    def clone(self, keep_blobs: bool = True) -> Any:
        return self._map(lambda column: Scalar(column.dtype, column._blob if keep_blobs else None))

    def clone_schema(self) -> Any:
        return self.clone(keep_blobs=False)

    def __eq__(self, other: object) -> bool:
        """Compares names and types, not blobs."""
        return isinstance(other, Field) and self._layout() == other._layout()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._layout()})"

    def _layout(self) -> list[tuple[str, np.dtype[Any]]]:
        return list(zip(self.field_names(), self.field_types()))


class Scalar(Field):
    """One column. `dtype` is that of a row, such as `(np.float32, (3,))`, or None if unknown."""

    def __init__(self, dtype: Any = None, blob: Any = None) -> None:
        if isinstance(dtype, tuple) and dtype[1] == 1:
            dtype = dtype[0]
        self.dtype: np.dtype[Any] = np.dtype(np.void if dtype is None else dtype)
        self._blob: Any = None
        if blob is not None:
            self.set_value(blob)

    def set_value(self, blob: Any) -> None:
        """Anything but a BlobReference becomes an array of the column's type."""
        if not isinstance(blob, BlobReference):
            known = self.dtype.base.kind not in "VSU"
            blob = np.atleast_1d(np.asarray(blob, self.dtype.base if known else None))
            if self.dtype.shape and blob.size == 0:
                blob = blob.reshape(0, *self.dtype.shape)
            if self.dtype.shape and blob.shape[1:] != self.dtype.shape:
                raise _native.Error(f"the rows are {blob.shape[1:]}, not {self.dtype.shape}")
        self._blob = blob

    def get(self) -> Any:
        if self._blob is None:
            raise _native.Error("the column has no blob; NewRecord gives it one")
        return self._blob

    __call__ = get

    def field_type(self) -> np.dtype[Any]:
        return self.dtype

    def _columns(self) -> Iterator[tuple[str, Scalar]]:
        yield "", self

    def _map(self, change: Callable[[Scalar], Scalar]) -> Scalar:
        return change(self)


class Struct(Field):
    """Named fields, given as pairs. "a:b" names a field within a Struct `a`."""

    def __init__(self, *fields: tuple[str, Any]) -> None:
        self.fields: dict[str, Field] = {}
        for path, value in fields:
            name, _, rest = path.partition(":")
            field = Struct((rest, value)) if rest else _as_field(value)
            if name in self.fields:
                earlier = self.fields[name]
                if not (isinstance(earlier, Struct) and isinstance(field, Struct)):
                    raise ValueError(f"the field '{name}' is there twice")
                field = earlier + field
            self.fields[name] = field

    def get_children(self) -> list[tuple[str, Field]]:
        return list(self.fields.items())

    def __len__(self) -> int:
        return len(self.fields)

    def __contains__(self, name: str) -> bool:
        return any(f"{column}:".startswith(f"{name}:") for column in self.field_names())

    def __getitem__(self, key: int | str | list[str] | tuple[str, ...]) -> Any:
        """By position or name. Several names give a Struct."""
        if isinstance(key, int):
            return list(self.fields.values())[key]
        if not isinstance(key, str):
            return Struct(*((name, self[name]) for name in key))
        name, _, rest = key.partition(":")
        field: Any = self.fields[name]
        return field[rest] if rest else field

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("fields", ()):
            raise AttributeError(f"the record has no field '{name}'")
        return self.fields[name]

    def __add__(self, other: Struct) -> Struct:
        """The fields of both. Structs of one name are joined, and otherwise `other` wins."""
        fields = dict(self.fields)
        for name, field in other.fields.items():
            ours = fields.get(name)
            joins = isinstance(ours, Struct) and isinstance(field, Struct)
            fields[name] = Struct((name, ours), (name, field))[name] if joins else field
        return Struct(*fields.items())

    def _columns(self) -> Iterator[tuple[str, Scalar]]:
        for name, field in self.fields.items():
            for inner, column in field._columns():
                yield (f"{name}:{inner}" if inner else name), column

    def _map(self, change: Callable[[Scalar], Scalar]) -> Struct:
        return Struct(*((name, field._map(change)) for name, field in self.fields.items()))


class List(Field):
    """Any number of items for each example: all the items in a row, and their `lengths`."""

    def __init__(self, values: Any, lengths_blob: Any = None) -> None:
        self.lengths = Scalar(np.int32, lengths_blob)
        self.items: Any = _as_field(values)

    def __getitem__(self, name: str) -> Any:
        return self._parts()[name]

    def __getattr__(self, name: str) -> Any:
        """The fields of the items, if they have any. Otherwise `values` is the items."""
        items = vars(self).get("items")
        if isinstance(items, Struct):
            return getattr(items, name)
        if name not in ("value", "values"):
            raise AttributeError(f"the list has no field '{name}'")
        return items

    def _parts(self) -> Struct:
        return Struct(("lengths", self.lengths), ("values", self.items))

    def _columns(self) -> Iterator[tuple[str, Scalar]]:
        return self._parts()._columns()

    def _map(self, change: Callable[[Scalar], Scalar]) -> List:
        lengths = change(self.lengths)._blob
        return List(self.items._map(change), lengths)


def _as_field(value: Any) -> Field:
    """A type or a value stands for a Scalar."""
    if isinstance(value, Field):
        return value
    return Scalar(value) if isinstance(value, (type, np.dtype)) else Scalar(blob=value)


def Map(keys: Any, values: Any, keys_name: str = "keys", values_name: str = "values") -> List:
    return List(Struct((keys_name, keys), (values_name, values)))


def Tuple(*fields: Any) -> Struct:
    """A Struct with the names field_0, field_1 and so on."""
    return Struct(*((f"field_{i}", field) for i, field in enumerate(fields)))


def RawTuple(num_fields: int) -> Struct:
    """A Tuple of columns of unknown types."""
    return Tuple(*[np.void] * num_fields)


def as_record(value: Any) -> Field:
    """Makes a Struct of a dict or of pairs, a Tuple of another list, and a Scalar of the rest."""
    if isinstance(value, dict):
        value = list(value.items())
    if not isinstance(value, (list, tuple)):
        return _as_field(value)
    if all(isinstance(item, tuple) and len(item) == 2 for item in value):
        return Struct(*((name, as_record(item)) for name, item in value))
    return Tuple(*map(as_record, value))


def from_blob_list(schema: Field, values: Iterable[Any]) -> Any:
    """A copy of `schema` whose columns hold these blobs or arrays."""
    blobs, count = list(values), len(schema.all_scalars())
    if len(blobs) != count:
        raise _native.Error(f"the record has {count} columns, but there are {len(blobs)} values")
    remaining = iter(blobs)
    return schema._map(lambda column: Scalar(column.dtype, next(remaining)))


def NewRecord(net: Net, schema: Field) -> Any:
    """A copy of `schema` with a new blob of the net for each column."""
    names = [name or "unnamed_scalar" for name in schema.field_names()]
    return from_blob_list(schema, map(net.NextScopedBlob, names))


def FeedRecord(blob_record: Field, arrays: Field | Iterable[Any]) -> None:
    """Feeds each column's blob, with an array that is converted to the column's type."""
    values = from_blob_list(
        blob_record, arrays.field_blobs() if isinstance(arrays, Field) else arrays
    )
    for blob, array in zip(blob_record.field_blobs(), values.field_blobs()):
        workspace.FeedBlob(blob, array)


def FetchRecord(blob_record: Field) -> Any:
    """A copy of the record, with the values of its blobs."""
    return from_blob_list(blob_record, map(workspace.FetchBlob, blob_record.field_blobs()))
