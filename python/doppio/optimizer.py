"""Appends the updates of a model's parameters to its net, as in caffe2.python.optimizer.

Call `model.AddGradientOperators` first. Keywords that an optimiser does not name, such as `policy`,
`stepsize` and `gamma`, go to the LearningRate operator. `max_gradient_norm` lowers the rate of a
step whose gradients are together longer than that.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from doppio import _native
from doppio._graph.blobs import BlobReference, GradientSlice
from doppio._graph.scopes import DeviceScope
from doppio._training import ON_CPU, constant, iteration
from doppio.model_helper import ModelHelper

__all__ = [
    "Optimizer",
    "add_weight_decay",
    "build_adagrad",
    "build_adam",
    "build_rms_prop",
    "build_sgd",
]

_Update = Callable[[Any, Any], None]
_ITERATION = BlobReference("optimizer_iteration")


@dataclass
class Optimizer:
    """The blobs that an optimiser has added. A checkpoint needs `state` to go on from."""

    learning_rate: BlobReference
    state: list[BlobReference] = field(default_factory=lambda: [_ITERATION])


def _gradients(model: ModelHelper) -> dict[Any, Any]:
    if not model.param_to_grad:
        raise _native.Error(
            f"no parameter of '{model.name}' has a gradient; call AddGradientOperators first"
        )
    return {
        param: gradient
        for param, gradient in model.param_to_grad.items()
        if not (model.skip_sparse_optim and isinstance(gradient, GradientSlice))
    }


def _for_each(model: ModelHelper) -> Callable[[_Update], None]:
    """Calls what it decorates with each parameter and its gradient, on that gradient's device."""
    placed = [op for op in model.net.Proto().op if op.HasField("device_option")]
    devices = {name: op.device_option for op in placed for name in op.output}

    def apply(update: _Update) -> None:
        for param, gradient in _gradients(model).items():
            device = devices.get(str(_values(gradient)))
            with nullcontext() if device is None else DeviceScope(device):
                update(param, gradient)

    return apply


def _values(gradient: Any) -> Any:
    return gradient.values if isinstance(gradient, GradientSlice) else gradient


def _start(model: ModelHelper, kind: str, base_lr: float, args: dict[str, Any]) -> Optimizer:
    gradients = _gradients(model)
    net = model.net
    if not net.BlobIsDefined(_ITERATION):
        iteration(model, _ITERATION)
    limit = args.pop("max_gradient_norm", None)
    name = BlobReference(net.NextName(f"{kind}Optimizer_0_lr_cpu"))
    args = {"policy": "fixed", **args}
    rate = net.LearningRate(_ITERATION, name, base_lr=float(base_lr), device_option=ON_CPU, **args)
    if limit is not None:
        squares = [net.Sqr(net.ReduceL2(_values(g), keepdims=0)) for g in gradients.values()]
        excess = net.Clip(net.Scale(net.Sqrt(net.Sum(squares)), scale=1 / limit), min=1.0)
        rate = net.Div([rate, excess], rate + "_clipped")
    return Optimizer(rate)


def _zeros(model: ModelHelper, optimizer: Optimizer, param: Any, suffix: str) -> Any:
    optimizer.state.append(model.param_init_net.ConstantFill(param, param + suffix, value=0.0))
    return optimizer.state[-1]


def build_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    momentum: float = 0,
    nesterov: bool = True,
    **kwargs: Any,
) -> Optimizer:
    """As in Caffe2, momentum is Nesterov's unless that is turned off."""
    # The operator with momentum subtracts its step, and the others add it.
    optimizer = _start(model, "Sgd", base_learning_rate * (1 if momentum else -1), kwargs)
    net, rate = model.net, optimizer.learning_rate
    args = {"momentum": float(momentum), "nesterov": nesterov}

    @_for_each(model)
    def _(param: Any, gradient: Any) -> None:
        sparse = isinstance(gradient, GradientSlice)
        if momentum:
            moment = _zeros(model, optimizer, param, "_momentum")
            inputs = [_values(gradient), moment, rate, param]
            outputs = [_own(model, gradient, param), moment, param]
            if sparse:
                net.SparseMomentumSGDUpdate([*inputs, gradient.indices], outputs, **args)
            else:
                net.MomentumSGDUpdate(inputs, outputs, **args)
        elif sparse:
            net.ScatterWeightedSum([param, constant(model, "ONE", 1), *gradient, rate], param)
        else:
            net.WeightedSum([param, constant(model, "ONE", 1), gradient, rate], param)

    return optimizer


def _own(model: ModelHelper, gradient: Any, param: Any) -> Any:
    """Where to write what becomes of a gradient: over it, unless another parameter has it too."""
    blob = _values(gradient)
    users = sum(_values(other) == blob for other in model.param_to_grad.values())
    return blob if users == 1 else BlobReference(model.net.NextName(f"{param}_step"))


def build_adagrad(
    model: ModelHelper,
    base_learning_rate: float,
    epsilon: float = 1e-4,
    decay: float = 1,
    weight_decay: float = 0,
    **kwargs: Any,
) -> Optimizer:
    optimizer = _start(model, "Adagrad", -base_learning_rate, kwargs)
    args = {"epsilon": float(epsilon), "decay": float(decay), "weight_decay": float(weight_decay)}

    @_for_each(model)
    def _(param: Any, gradient: Any) -> None:
        state = [param, _zeros(model, optimizer, param, "_squared_sum")]
        if isinstance(gradient, GradientSlice):
            model.net.SparseAdagrad([*state, *gradient, optimizer.learning_rate], state, **args)
        else:
            model.net.Adagrad([*state, gradient, optimizer.learning_rate], state, **args)

    return optimizer


def build_adam(
    model: ModelHelper,
    base_learning_rate: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    **kwargs: Any,
) -> Optimizer:
    optimizer = _start(model, "Adam", -base_learning_rate, kwargs)
    args = {"beta1": float(beta1), "beta2": float(beta2), "epsilon": float(epsilon)}

    @_for_each(model)
    def _(param: Any, gradient: Any) -> None:
        moments = [_zeros(model, optimizer, param, f"_{n}_moment") for n in ("first", "second")]
        state, schedule = [param, *moments], [optimizer.learning_rate, _ITERATION]
        if isinstance(gradient, GradientSlice):
            model.net.SparseAdam([*state, *gradient, *schedule], state, **args)
        else:
            model.net.Adam([*state, gradient, *schedule], state, **args)

    return optimizer


def build_rms_prop(
    model: ModelHelper,
    base_learning_rate: float,
    decay: float = 0.9,
    momentum: float = 0,
    epsilon: float = 1e-5,
    **kwargs: Any,
) -> Optimizer:
    optimizer = _start(model, "RmsProp", -base_learning_rate, kwargs)
    args = {"decay": float(decay), "momentum": float(momentum), "epsilon": float(epsilon)}

    @_for_each(model)
    def _(param: Any, gradient: Any) -> None:
        _require_dense(param, gradient, "RmsProp")
        state = [_zeros(model, optimizer, param, n) for n in ("_mean_squares", "_momentum")]
        one, step = constant(model, "ONE", 1), _own(model, gradient, param)
        model.net.RmsProp([gradient, *state, one], [step, *state], **args)
        model.net.WeightedSum([param, one, step, optimizer.learning_rate], param)

    return optimizer


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds this times each weight, but no bias, to its gradient. It comes before the optimiser."""

    @_for_each(model)
    def _(param: Any, gradient: Any) -> None:
        if param in model.weights and weight_decay:
            _require_dense(param, gradient, "weight decay")
            factors = constant(model, "ONE", 1), constant(model, f"wd_{weight_decay}", weight_decay)
            model.param_to_grad[param] = model.net.WeightedSum(
                [gradient, factors[0], param, factors[1]], _own(model, gradient, param)
            )


def _require_dense(param: Any, gradient: Any, what: str) -> None:
    if isinstance(gradient, GradientSlice):
        raise _native.Error(f"'{param}' has a sparse gradient, which {what} does not take")
