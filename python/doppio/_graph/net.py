"""The net builder."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from doppio import _native
from doppio._graph.blobs import (
    Blob,
    BlobReference,
    Blobs,
    GradientSlice,
    ScopedName,
    as_list,
    name_of,
    require_operator,
    scoped_list,
)
from doppio._graph.operators import CreateOperator
from doppio.proto import caffe2_pb2

_net_names: Counter[str] = Counter()
_net_names_lock = threading.Lock()


def _unique_net_name(name: str) -> str:
    """A workspace knows nets by name, so the second "train" becomes "train_1", as in Caffe2."""
    with _net_names_lock:
        unique = name
        while unique in _net_names:
            unique = f"{name}_{_net_names[name]}"
            _net_names[name] += 1
        _net_names[unique] = 1
        return unique


class Net:
    """Builds a NetDef: `net.Relu("x", "y")` adds that operator and returns its outputs."""

    def __init__(self, name_or_proto: str | caffe2_pb2.NetDef, inplace: bool = False) -> None:
        self._proto = caffe2_pb2.NetDef()
        if isinstance(name_or_proto, str):
            self._proto.name = name_or_proto
        elif inplace:
            self._proto = name_or_proto
        else:
            self._proto.CopyFrom(name_or_proto)
        self._proto.name = _unique_net_name(self._proto.name or "net")
        self._next_name = itertools.count()
        # A cache of the defined blobs, and the numbers of operators and inputs that it is for.
        self._defined: set[str] = set()
        self._defined_at: tuple[int, int] | None = None

    def __str__(self) -> str:
        return self.Name()

    def Name(self) -> str:
        return self._proto.name

    def Proto(self) -> caffe2_pb2.NetDef:
        """The net's own message, not a copy: editing it changes the net."""
        self._defined_at = None
        return self._proto

    def BlobIsDefined(self, blob: Blob) -> bool:
        return name_of(blob) in self._defined_names()

    def NextName(self, prefix: str | None = None) -> str:
        """A name that no blob of the net has."""
        name = prefix or f"{self.Name()}_blob_{next(self._next_name)}"
        while self.BlobIsDefined(ScopedName(name)):
            name = f"{prefix or self.Name() + '_blob'}_{next(self._next_name)}"
        return name

    def AddExternalInput(self, *inputs: Blob) -> Any:
        """Returns a reference for one name, and a list of them for several."""
        for name in map(name_of, inputs):
            if not self.BlobIsDefined(name) or name not in self._proto.external_input:
                self._proto.external_input.append(name)
                self._define([name])
        references = [BlobReference(blob, self) for blob in inputs]
        return references[0] if len(references) == 1 else references

    def AddExternalOutput(self, *outputs: Blob) -> None:
        for blob in outputs:
            if not self.BlobIsDefined(blob):
                raise _native.Error(f"net '{self}' has no blob '{name_of(blob)}' to output")
        self._proto.external_output.extend(map(name_of, outputs))

    AddExternalInputs = AddExternalInput
    AddExternalOutputs = AddExternalOutput

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_output]

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, Blob] | None = None,
        op_id_mask: Iterable[int] | None = None,
    ) -> Net:
        """A copy, with blobs renamed, and only the operators at `op_id_mask` if that is given."""
        proto = caffe2_pb2.NetDef()
        proto.CopyFrom(self._proto)
        proto.name = name
        if op_id_mask is not None:
            del proto.op[:]
            proto.op.extend(self._proto.op[i] for i in op_id_mask)
        remap = {name_of(old): name_of(new) for old, new in (blob_remap or {}).items()}
        lists = [proto.external_input, proto.external_output]
        lists += [names for op in proto.op for names in (op.input, op.output, op.control_input)]
        for names in lists:
            names[:] = [remap.get(blob, blob) for blob in names]
        return Net(proto, inplace=True)

    def AddGradientOperators(
        self, ys: Blobs | Mapping[Any, Blob | None], skip: int = 0
    ) -> dict[Any, Any]:
        """Appends the backward pass, and returns the map from blobs to their gradients.

        `ys` are the blobs to differentiate, or a map from them to blobs that hold their gradients.
        The first `skip` operators are left out. A table that is only looked up gets a
        GradientSlice, and any other blob a BlobReference.
        """
        given = ys if isinstance(ys, Mapping) else dict.fromkeys(as_list(ys))
        seeds = [(name_of(y), None if dy is None else name_of(dy)) for y, dy in given.items()]
        # The skipped operators' blobs are listed, so that no gradient takes one of their names.
        skipped = [name for op in self._proto.op[:skip] for name in (*op.input, *op.output)]
        forward = caffe2_pb2.NetDef(
            op=self._proto.op[skip:], external_input=[*self._proto.external_input, *skipped]
        )
        both, dense, sparse = _native.with_gradient_operators(forward.SerializeToString(), seeds)
        ops = caffe2_pb2.NetDef.FromString(both).op
        defined = self._defined_names()
        for op, differentiated in zip(self._proto.op[skip:], ops):
            if op != differentiated:  # It has a further output, which its gradient reads.
                op.CopyFrom(differentiated)
                defined.update(op.output)
        self._append(*ops[len(forward.op) :])
        blob = partial(BlobReference, net=self)
        gradients: dict[Any, Any] = {blob(x): blob(dx) for x, dx in dense.items()}
        return gradients | {blob(x): GradientSlice(*map(blob, dx)) for x, dx in sparse.items()}

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        option = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CUDA, device_id=gpu_id)
        self._proto.device_option.CopyFrom(option)
        if use_cudnn:
            for op in self._proto.op:
                op.engine = "CUDNN"

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        require_operator(op_type)
        return partial(self._add_operator, op_type)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_native.list_operators()]

    def _add_operator(
        self, op_type: str, inputs: Blobs, outputs: Blobs | int | None = None, **kwargs: Any
    ) -> Any:
        if outputs is None or isinstance(outputs, int):
            outputs = [self.NextName() for _ in range(1 if outputs is None else outputs)]
        op = CreateOperator(op_type, scoped_list(inputs), outputs, **kwargs)
        self._append(op)
        references = tuple(BlobReference(name, self) for name in op.output)
        return references[0] if len(references) == 1 else references or None

    def _append(self, *ops: caffe2_pb2.OperatorDef) -> None:
        defined = self._defined_names()
        for op in ops:
            for name in op.input:
                if name not in defined:
                    self._proto.external_input.append(name)
                    defined.add(name)
            defined.update(op.output)
        self._proto.op.extend(ops)
        self._defined_at = self._lengths()

    def _defined_names(self) -> set[str]:
        if self._defined_at != self._lengths():  # The proto has been edited directly.
            self._defined = {name for op in self._proto.op for name in op.output}
            self._define(self._proto.external_input)
        return self._defined

    def _lengths(self) -> tuple[int, int]:
        return len(self._proto.op), len(self._proto.external_input)

    def _define(self, names: Iterable[str]) -> None:
        self._defined.update(names)
        self._defined_at = self._lengths()
