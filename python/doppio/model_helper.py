"""A net together with its parameters and the net that initialises them, as in Caffe2."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, name_of, scoped_list
from doppio._graph.net import Net
from doppio._graph.operators import MakeArgument
from doppio._graph.scopes import CurrentNameScope
from doppio.proto import caffe2_pb2

__all__ = ["ExtractPredictorNet", "ModelHelper"]

# The type of a fill, and its arguments.
_Fill = tuple[str, Mapping[str, Any]]


class ModelHelper:
    """`model.Relu(...)` adds to `net`. The functions of `brew` also make the parameters."""

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        """Without `init_params` it makes no weights. `arg_scope` has defaults for brew."""
        self.name = name or "model"
        self.net = Net(self.name)
        self.init_params = init_params
        self.skip_sparse_optim = skip_sparse_optim
        self.arg_scope = {"order": "NCHW", **(arg_scope or {})}
        self.gradient_ops_added = False
        self.grad_map: dict[Any, Any] = {}
        shared = param_model
        self.param_init_net: Net = shared.param_init_net if shared else Net(f"{self.name}_init")
        self.param_shapes: dict[Any, list[int]] = shared.param_shapes if shared else {}
        self.param_to_grad: dict[Any, Any] = shared.param_to_grad if shared else {}
        self.params: list[BlobReference] = shared.params if shared else []
        self.weights: list[BlobReference] = shared.weights if shared else []
        self.biases: list[BlobReference] = shared.biases if shared else []
        self._computed: list[BlobReference] = shared._computed if shared else []

    def create_param(
        self,
        param_name: Blob,
        shape: Sequence[int],
        initializer: _Fill,
        tags: str | Iterable[str] | None = None,
    ) -> BlobReference:
        """A name that the model already has is shared. `tags` is as for AddParameter."""
        param = BlobReference(scoped_list(param_name)[0], self.param_init_net)
        known = self.param_shapes.setdefault(param, list(shape))
        if known != list(shape):
            raise _native.Error(
                f"'{param}' has the shape {known}, so it cannot be shared as {list(shape)}"
            )
        if param not in self.params and param not in self._computed:
            if self.init_params:
                fill, args = initializer
                getattr(self.param_init_net, fill)([], param, shape=shape, **args)
            self.AddParameter(param, tags)
        return param

    def AddParameter(self, param: Blob, tags: str | Iterable[str] | None = None) -> None:
        """A "WEIGHT" decays, a "BIAS" does not, and a "COMPUTED_PARAM" has no gradient."""
        blob = BlobReference(param, self.param_init_net)
        given = {tags} if isinstance(tags, str) else set(tags or ())
        (self._computed if "COMPUTED_PARAM" in given else self.params).append(blob)
        if "WEIGHT" in given:
            self.weights.append(blob)
        if "BIAS" in given:
            self.biases.append(blob)

    def GetParams(self, namescope: str | None = None) -> list[BlobReference]:
        """The learned parameters, in this name scope or else the current one."""
        return _in_name_scope(self.params, namescope)

    def GetComputedParams(self, namescope: str | None = None) -> list[BlobReference]:
        """The parameters that the net itself updates, such as SpatialBN's running moments."""
        return _in_name_scope(self._computed, namescope)

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        """As Net's. Afterwards `param_to_grad` has the parameters that got a gradient."""
        if self.gradient_ops_added:
            raise _native.Error(f"model '{self.name}' already has its gradient operators")
        self.grad_map = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        # A new dict, since the gradients of a model that shares the parameters are not this net's.
        self.param_to_grad = {p: self.grad_map[p] for p in self.params if p in self.grad_map}
        return self.grad_map

    def Proto(self) -> caffe2_pb2.NetDef:
        return self.net.Proto()

    def InitProto(self) -> caffe2_pb2.NetDef:
        return self.param_init_net.Proto()

    def RunAllOnGPU(self, *args: Any, **kwargs: Any) -> None:
        self.param_init_net.RunAllOnGPU(*args, **kwargs)
        self.net.RunAllOnGPU(*args, **kwargs)

    def __getattr__(self, op_type: str) -> Any:
        if op_type.startswith("_") or op_type == "net":
            raise AttributeError(op_type)
        return self.net.__getattr__(op_type)


def _in_name_scope(blobs: list[BlobReference], namescope: str | None) -> list[BlobReference]:
    scope = (CurrentNameScope() if namescope is None else namescope).rstrip("/")
    return [blob for blob in blobs if not scope or str(blob).startswith(scope + "/")]


def _for_inference(op: caffe2_pb2.OperatorDef) -> caffe2_pb2.OperatorDef:
    copy = caffe2_pb2.OperatorDef.FromString(op.SerializeToString())
    if op.type in ("Dropout", "SpatialBN"):
        del copy.arg[:], copy.output[1:]
        copy.arg.extend([*(a for a in op.arg if a.name != "is_test"), MakeArgument("is_test", 1)])
    return copy


def _disable(ops: list[caffe2_pb2.OperatorDef], disabled: set[str]) -> list[caffe2_pb2.OperatorDef]:
    """Leaves out the operators that read these blobs, or what only they have written."""
    kept = []
    written: set[str] = set()
    for op in ops:
        if disabled.isdisjoint(op.input):
            kept.append(op)
            written.update(op.output)
        else:
            disabled = disabled.union(set(op.output).difference(written, op.input))
    return kept


def ExtractPredictorNet(
    net_proto: caffe2_pb2.NetDef,
    input_blobs: Iterable[Blob],
    output_blobs: Iterable[Blob],
    device: caffe2_pb2.DeviceOption | None = None,
    renames: Mapping[Any, Blob] | None = None,
    disabled_inputs: Iterable[Blob] | None = None,
) -> tuple[Net, list[str]]:
    """Returns what leads from the inputs to the outputs of a training net, set for inference, and
    the other blobs that this reads. A branch that reads one of `disabled_inputs` is left out."""
    inputs, outputs = list(map(name_of, input_blobs)), list(map(name_of, output_blobs))
    ops = list(net_proto.op)
    forward = ops[: next((i for i, op in enumerate(ops) if op.is_gradient_op), len(ops))]
    forward = _disable(forward, set(map(name_of, disabled_inputs or ())))
    for name in set(outputs).difference(name for op in forward for name in op.output):
        raise _native.Error(f"the forward pass of '{net_proto.name}' does not write '{name}'")

    needed = set(outputs)
    kept: list[caffe2_pb2.OperatorDef] = []
    for op in map(_for_inference, reversed(forward)):
        # An operator that only makes an input is dropped, unless it works in place.
        wanted = needed.intersection(op.output) - set(inputs).difference(op.input)
        if wanted:
            needed = needed.difference(op.output).union(op.input)
            kept.insert(0, op)
    read = dict.fromkeys(name for op in kept for name in op.input)
    params = [name for name in read if name in needed and name not in inputs]

    def renamed(names: Iterable[str]) -> list[str]:
        return [name_of((renames or {}).get(name, name)) for name in names]

    for op in kept:
        op.input[:], op.output[:] = renamed(op.input), renamed(op.output)
        if device is not None:
            op.device_option.device_type = device.device_type
            op.device_option.device_id = device.device_id
    proto = caffe2_pb2.NetDef(
        name=f"{net_proto.name}_predict",
        op=kept,
        external_input=renamed(inputs + params),
        external_output=renamed(outputs),
    )
    return Net(proto, inplace=True), renamed(params)
