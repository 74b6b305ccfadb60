"""The net builder."""

from __future__ import annotations

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Union

import numpy as np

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
from doppio._graph.dataflow import free_inputs, operators_between, unread_outputs
from doppio._graph.functions import python_arguments
from doppio._graph.operators import CreateOperator, MakeArgument, given_tensor_fill
from doppio._graph.rewriting import nested_operators, rename_blobs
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
        self._reserved: set[str] = set()
        self._attributes: defaultdict[str, list[Any]] = defaultdict(list)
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

    def UsesBlob(self, blob: Blob) -> bool:
        """Whether it is an input of the net or of one of its operators."""
        name = name_of(blob)
        return name in self._proto.external_input or any(name in op.input for op in self._proto.op)

    def UsedBlobNames(self) -> set[str]:
        read = (name for op in self._proto.op for name in op.input)
        return {*self._defined_names(), *read, *self._proto.external_output}

    def GetBlobRef(self, blob_name: Blob) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f"net '{self}' has no blob '{name_of(blob_name)}'")
        return BlobReference(blob_name, self)

    def NextBlob(self, prefix: Blob = "unnamed") -> BlobReference:
        """A new blob, whose name no later call returns. It gets no name scope."""
        name, numbers = name_of(prefix), itertools.count()
        while name in self._reserved or self.BlobIsDefined(name):
            name = f"{name_of(prefix)}_auto_{next(numbers)}"
        self._reserved.add(name)
        return BlobReference(name, self)

    def NextScopedBlob(self, prefix: str = "unnamed") -> BlobReference:
        return self.NextBlob(ScopedName(prefix))

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """A name that no blob of the net has."""
        if prefix and output_id is not None:
            prefix = f"{prefix}:{output_id}"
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

    def AddScopedExternalInputs(self, *inputs: Blob) -> list[BlobReference]:
        return [self.AddExternalInput(ScopedName(name_of(blob))) for blob in inputs]

    def AddScopedExternalOutputs(self, *outputs: Blob) -> None:
        self.AddExternalOutput(*(ScopedName(name_of(blob)) for blob in outputs))

    def is_external_input(self, blob: Blob) -> bool:
        return name_of(blob) in self._proto.external_input

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_output]

    def AddArgument(self, arg_name: str, arg_value: Any) -> None:
        self._proto.arg.append(MakeArgument(arg_name, arg_value))

    def add_attribute(self, name: str, obj: Any) -> None:
        """Keeps a Python object with the net. It is not a part of the NetDef."""
        self._attributes[name].append(obj)

    def get_attributes(self, name: str) -> list[Any]:
        return self._attributes.get(name, [])

    def Const(self, array: Any, blob_out: Blob | None = None, dtype: Any = None) -> Any:
        """Adds a fill with these values. As in Caffe2, floats become float32."""
        values = np.array(array, dtype)
        if values.dtype.kind == "f" or values.dtype.name in ("int8", "uint8", "int16", "uint16"):
            values = values.astype(np.float32)
        fill, arguments = given_tensor_fill(values)
        return self._add_operator(fill, [], blob_out or 1, **arguments)

    def LogInfo(self, *msg_or_blobs: Any) -> None:
        """Prints these texts and BlobReferences at each run."""
        for item in msg_or_blobs:
            self.Print(item if isinstance(item, BlobReference) else self.Const(item), [])

    def Python(self, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        """`net.Python(f, grad_f)(inputs, outputs)` adds an operator that calls `f`."""
        return partial(self._add_operator, "Python", **python_arguments(*args, **kwargs))

    def extend_ops(self, new_ops: Iterable[caffe2_pb2.OperatorDef]) -> None:
        self._append(*new_ops)

    def AppendNet(self, net: Net, device_option: caffe2_pb2.DeviceOption | None = None) -> Net:
        """Copies the other net's operators, inputs and outputs to the end of this one."""
        other = caffe2_pb2.NetDef()
        other.CopyFrom(net.Proto())
        if device_option is not None:
            for op in nested_operators(other):
                op.device_option.CopyFrom(device_option)
        self.AddExternalInput(*(b for b in other.external_input if not self.BlobIsDefined(b)))
        self._append(*other.op)
        outputs = self._proto.external_output
        outputs.extend([name for name in other.external_output if name not in outputs])
        return self

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, Blob] | None = None,
        op_id_mask: Iterable[int] | None = None,
        *,
        keep_schema: bool = True,
        update_external_list: bool = False,
    ) -> Net:
        """A copy, with blobs renamed, and only the operators at `op_id_mask` if that is given.

        `update_external_list` lists the inputs and outputs anew. `keep_schema` has no effect.
        """
        proto = caffe2_pb2.NetDef()
        proto.CopyFrom(self._proto)
        proto.name = name
        if op_id_mask is not None:
            del proto.op[:]
            proto.op.extend(self._proto.op[i] for i in op_id_mask)
        rename_blobs(proto, {name_of(old): name_of(new) for old, new in (blob_remap or {}).items()})
        if update_external_list:
            proto.external_input[:] = free_inputs(proto.op)
            proto.external_output[:] = unread_outputs(proto.op)
        clone = Net(proto, inplace=True)
        clone._attributes.update({key: [*values] for key, values in self._attributes.items()})
        return clone

    def ClonePartial(
        self, name: str, inputs: Iterable[Any], outputs: Iterable[Blob]
    ) -> tuple[Net, list[BlobReference]]:
        """Copies what leads from the inputs to the outputs, and returns it with its outputs.

        `inputs` may map them to new names. What the copy writes gets the prefix `name/`.
        """
        items = inputs.items() if isinstance(inputs, Mapping) else inputs
        pairs = (item if isinstance(item, tuple) else (item, item) for item in items)
        given = {name_of(old): name_of(new) for old, new in pairs}
        wanted = [str(self.GetBlobRef(blob)) for blob in outputs]
        ids = operators_between(self._proto, given, wanted)
        ops = [self._proto.op[i] for i in ids]
        outside = [blob for blob in free_inputs(ops) if blob not in given]
        own = {blob for op in ops for blob in op.output}.difference(outside)
        names = {blob: f"{name}/{blob}" if name else blob for blob in own} | given
        clone = self.Clone(name, names, ids)
        clone.Proto().external_input[:] = [*given.values(), *outside]
        clone.Proto().external_output[:] = [names.get(blob, blob) for blob in wanted]
        return clone, clone.external_outputs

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

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        """Merges the rows that have one index, by their "sum" or their "mean"."""
        if aggregator.lower() not in ("sum", "mean"):
            raise ValueError(f"the aggregator must be 'sum' or 'mean', not {aggregator!r}")
        indices, positions = self.Unique(g.indices, 2)
        merge = getattr(self, f"UnsortedSegment{aggregator.capitalize()}")
        return GradientSlice(indices, merge([g.values, positions]))

    def set_rand_seed(self, seed: int = 100, sequence_seed: bool = True) -> None:
        """Seeds the operators that the net has so far: with `seed`, plus their position."""
        for position, op in enumerate(self._proto.op):
            op.device_option.random_seed = seed + position if sequence_seed else seed

    def RunAllOnMKL(self) -> None:
        self._proto.device_option.CopyFrom(caffe2_pb2.DeviceOption(device_type=caffe2_pb2.MKLDNN))

    def RunAllOnIDEEP(self) -> None:
        self._proto.device_option.CopyFrom(caffe2_pb2.DeviceOption(device_type=caffe2_pb2.IDEEP))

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


AnyNet = Union[Net, caffe2_pb2.NetDef, bytes]


def proto_of(net: Net | caffe2_pb2.NetDef) -> caffe2_pb2.NetDef:
    return net.Proto() if isinstance(net, Net) else net


def serialized(net: AnyNet) -> bytes:
    if isinstance(net, Net):
        net = net.Proto()
    if isinstance(net, bytes):
        return net
    if not hasattr(net, "SerializeToString"):
        raise TypeError(f"expected a Net, a NetDef or its bytes, not {type(net).__name__}")
    return net.SerializeToString()


def get_net_name(netlike: str | Net | caffe2_pb2.NetDef) -> str:
    return netlike.name if isinstance(netlike, caffe2_pb2.NetDef) else str(netlike)
