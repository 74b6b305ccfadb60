"""A model as a list of layers over records, from which layer_model_instantiator makes nets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from doppio import _native, schema
from doppio._graph.blobs import ScopedName
from doppio._graph.net import Net
from doppio._graph.operators import CreateOperator
from doppio._graph.scopes import NameScope
from doppio._missing import missing
from doppio.layers.tags import Tags, current_tags
from doppio.proto import caffe2_pb2

__all__ = ["LayerModelHelper"]

# In Caffe2 these are not the operators, but layers that take other arguments.
_OTHER_LAYERS = ("Concat", "Conv", "Dropout", "FC", "MergeIdLists", "Split")


@dataclass(frozen=True)
class _Layer:
    name: str
    op: caffe2_pb2.OperatorDef
    tags: frozenset[str]


class LayerModelHelper:
    """`model.Relu(record, 1)` adds an operator as a layer, and returns its outputs as a record."""

    def __init__(
        self,
        name: str,
        input_feature_schema: schema.Field,
        trainer_extra_schema: schema.Field,
        keep_blobs: bool = False,
    ) -> None:
        """Both records get new blobs, unless `keep_blobs` is set."""
        self.name = name
        self.layers: list[_Layer] = []
        self._names = Net(name)  # Only hands out names.
        self.input_feature_schema, self.trainer_extra_schema = (
            record.clone() if keep_blobs else schema.NewRecord(self._names, record)
            for record in (input_feature_schema, trainer_extra_schema)
        )

    def __getattr__(self, layer: str) -> Callable[..., Any]:
        op_type = layer.removeprefix("FunctionalLayer")
        if layer in _OTHER_LAYERS or not _native.is_operator(op_type):
            raise AttributeError(missing(f"LayerModelHelper.{layer}"))
        return partial(self._add_layer, op_type)

    def _add_layer(
        self,
        op_type: str,
        input_record: Any,
        output_names_or_num: int | str | Sequence[str] | schema.Field,
        name: str | None = None,
        output_dtypes: Any = None,
        tags: str | Iterable[str] = (),
        **kwargs: Any,
    ) -> Any:
        """The outputs are a number, names, or a record whose blobs are written."""
        name = str(self._names.NextBlob(ScopedName(name or op_type)))
        outputs = output_names_or_num
        if not isinstance(outputs, schema.Field):
            with NameScope(name, reset=True):
                outputs = self._new_outputs(outputs, output_dtypes)
        inputs = schema.as_record(input_record).field_blobs()
        op = CreateOperator(op_type, inputs, outputs.field_blobs(), **kwargs)
        self.layers.append(_Layer(name, op, frozenset([*Tags(tags).tags, *current_tags()])))
        return outputs

    def _new_outputs(self, outputs: int | str | Sequence[str], dtypes: Any) -> schema.Field:
        if isinstance(outputs, int):
            names = schema.RawTuple(outputs).field_names()
        else:
            names = [outputs] if isinstance(outputs, str) else list(outputs)
        dtypes = dtypes if isinstance(dtypes, list) else [dtypes] * len(names)
        if len(dtypes) != len(names):
            raise _native.Error(f"there are {len(dtypes)} output_dtypes for {len(names)} outputs")
        columns = schema.Struct(*zip(names, map(schema.Scalar, dtypes)))
        record = schema.NewRecord(self._names, columns)
        field: schema.Field = record[0] if outputs == 1 or isinstance(outputs, str) else record
        return field
