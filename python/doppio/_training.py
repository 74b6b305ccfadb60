"""What brew and the optimisers share."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import nullcontext
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, GradientSlice
from doppio._graph.scopes import DeviceScope
from doppio.model_helper import ModelHelper
from doppio.proto import caffe2_pb2

ON_CPU = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)
_Update = Callable[[Any, Any], None]


def iteration(model: ModelHelper, name: Blob, start: int = 0) -> Any:
    """Adds a counter that goes up by 1 at each run of the net."""
    count = model.param_init_net.ConstantFill(
        [],
        name,
        shape=[1],
        value=int(start),
        dtype=caffe2_pb2.TensorProto.INT64,
        device_option=ON_CPU,
    )
    return model.net.Iter(count, count, device_option=ON_CPU)


def constant(model: ModelHelper, name: str, value: float) -> Any:
    """A blob of one float, with no name scope. It is created at the first call."""
    blob = BlobReference(name)
    if not model.param_init_net.BlobIsDefined(blob):
        model.param_init_net.ConstantFill([], blob, shape=[1], value=float(value))
    return blob


def gradients_of(model: ModelHelper) -> dict[Any, Any]:
    """The parameters to update, each with its gradient."""
    if not model.param_to_grad:
        raise _native.Error(
            f"no parameter of '{model.name}' has a gradient; call AddGradientOperators first"
        )
    return {
        param: gradient
        for param, gradient in model.param_to_grad.items()
        if not (model.skip_sparse_optim and isinstance(gradient, GradientSlice))
    }


def for_each_parameter(model: ModelHelper) -> Callable[[_Update], None]:
    """A decorator that calls its function at once for each (parameter, gradient), on its device."""
    placed = [op for op in model.net.Proto().op if op.HasField("device_option")]
    devices = {name: op.device_option for op in placed for name in op.output}

    def apply(update: _Update) -> None:
        for param, gradient in gradients_of(model).items():
            device = devices.get(str(values_of(gradient)))
            with nullcontext() if device is None else DeviceScope(device):
                update(param, gradient)

    return apply


def values_of(gradient: Any) -> Any:
    return gradient.values if isinstance(gradient, GradientSlice) else gradient


def gradient_destination(model: ModelHelper, gradient: Any, param: Any) -> Any:
    """The blob for a modified gradient: its own, unless another parameter shares it."""
    blob = values_of(gradient)
    users = sum(values_of(other) == blob for other in model.param_to_grad.values())
    return blob if users == 1 else BlobReference(model.net.NextName(f"{param}_step"))


def require_dense(param: Any, gradient: Any, what: str) -> None:
    if isinstance(gradient, GradientSlice):
        raise _native.Error(f"'{param}' has a sparse gradient, which {what} does not take")


def decay_weights(model: ModelHelper, weights: Container[Any], weight_decay: float) -> None:
    @for_each_parameter(model)
    def _(param: Any, gradient: Any) -> None:
        if param in weights and weight_decay:
            require_dense(param, gradient, "weight decay")
            factors = constant(model, "ONE", 1), constant(model, f"wd_{weight_decay}", weight_decay)
            model.param_to_grad[param] = model.net.WeightedSum(
                [gradient, factors[0], param, factors[1]],
                gradient_destination(model, gradient, param),
            )
