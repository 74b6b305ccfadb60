"""Appends the updates of a model's parameters to its net, as in caffe2.python.optimizer.

Call `model.AddGradientOperators` first. Every optimiser takes these keywords:

- `max_gradient_norm` lowers the rate of a step whose gradients have a larger joint L2 norm.
- `allow_lr_injection` multiplies the rate by what `set_lr_injection` was last given.
- `iter_val` is where the count of iterations starts.
- `learning_rate_blob` names the rate. If the net already has that blob, it is used as it is.

The other options of Caffe2's builders raise doppio.Error where they would change the training. Any
other keyword, such as `policy`, `stepsize` and `gamma`, goes to the LearningRate operator.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from doppio import _native, workspace
from doppio._graph.blobs import BlobReference, GradientSlice
from doppio._training import (
    ON_CPU,
    constant,
    decay_weights,
    for_each_parameter,
    gradient_destination,
    gradients_of,
    iteration,
    require_dense,
    values_of,
)
from doppio.model_helper import ModelHelper

__all__ = [
    "Optimizer",
    "add_weight_decay",
    "build_adagrad",
    "build_adam",
    "build_rms_prop",
    "build_sgd",
    "get_lr_injection",
    "set_lr_injection",
]

_ITERATION = BlobReference("optimizer_iteration")
_INJECTION = BlobReference("lr_injection")


@dataclass
class Optimizer:
    """The blobs that an optimiser has added. To resume, a checkpoint must hold `state`."""

    learning_rate: BlobReference
    state: list[BlobReference] = field(default_factory=lambda: [_ITERATION])


def _refuse(args: dict[str, Any], *options: str) -> None:
    """Removes these unsupported options of Caffe2's from `args`, and raises if one is on."""
    for option in options:
        if args.pop(option, None):
            raise _native.Error(f"the option {option} is not implemented")


def _refuse_if_sparse(model: ModelHelper, args: dict[str, Any], *options: str) -> None:
    """As _refuse, for options that matter only to a sparse gradient."""
    for option in options:
        if args.pop(option, None):
            for param, gradient in gradients_of(model).items():
                require_dense(param, gradient, f"the option {option}")


def _add_rate(
    model: ModelHelper, kind: str, base_lr: float, args: dict[str, Any], subtracts: bool = False
) -> Optimizer:
    """Adds the rate. That is negative, unless the operator of the update subtracts its step."""
    if base_lr < 0:
        raise _native.Error(f"the learning rate is {base_lr}, but must not be negative")
    gradients = gradients_of(model)
    net = model.net
    limit = args.pop("max_gradient_norm", None)
    injected = args.pop("allow_lr_injection", False)
    first_iteration = args.pop("iter_val", 0)
    name = args.pop("learning_rate_blob", None)
    name = name or BlobReference(net.NextName(f"{kind}Optimizer_0_lr_cpu"))

    if not net.BlobIsDefined(_ITERATION):
        iteration(model, _ITERATION, first_iteration)
    if net.BlobIsDefined(name):
        rate = BlobReference(name, net)
    else:
        args = {"policy": "fixed", **args, "base_lr": float(base_lr if subtracts else -base_lr)}
        rate = net.LearningRate(_ITERATION, name, device_option=ON_CPU, **args)
    if limit is not None:
        squares = [net.Sqr(net.ReduceL2(values_of(g), keepdims=0)) for g in gradients.values()]
        excess = net.Clip(net.Scale(net.Sqrt(net.Sum(squares)), scale=1 / limit), min=1.0)
        rate = net.Div([rate, excess], rate + "_clipped")
    if injected:
        if not net.BlobIsDefined(_INJECTION):
            constant(model, str(_INJECTION), 1)
        rate = net.Mul([rate, _INJECTION], rate + "_injected")
    return Optimizer(rate)


def set_lr_injection(lr_injection_value: float) -> None:
    """Sets the factor for the rates of optimisers that were built with `allow_lr_injection`."""
    workspace.FeedBlob(_INJECTION, np.array([lr_injection_value], np.float32))


def get_lr_injection() -> Any:
    return workspace.FetchBlob(_INJECTION)


def _zeros(model: ModelHelper, optimizer: Optimizer, param: Any, suffix: str) -> Any:
    optimizer.state.append(model.param_init_net.ConstantFill(param, param + suffix, value=0.0))
    return optimizer.state[-1]


def _layer_rate(
    model: ModelHelper, rate: Any, param: Any, gradient: Any, lars: float | None
) -> Any:
    """The rate, scaled by LARS with this offset. As in Caffe2, not for a sparse gradient."""
    if lars is None or isinstance(gradient, GradientSlice):
        return rate
    if lars < 0:
        raise _native.Error(f"lars is {lars}, but must not be negative")
    largest = float(np.finfo(np.float32).max)
    decay, trust = constant(model, "ZERO", 0), constant(model, "ONE", 1)
    inputs = [param, gradient, decay, trust, constant(model, "lars_lr_max", largest)]
    factor = model.net.Lars(inputs, param + "_lars", offset=float(lars), lr_min=0.0)
    return model.net.Mul([rate, factor], param + "_lars_lr")


def build_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    *,
    momentum: float = 0,
    nesterov: bool = True,
    lars: float | None = None,
    **kwargs: Any,
) -> Optimizer:
    """As in Caffe2, momentum is Nesterov's unless that is turned off. With `lars`, a parameter's
    rate is divided by |gradient| / |parameter| + lars."""
    _refuse_if_sparse(model, kwargs, "sparse_dedup_aggregator")
    optimizer = _add_rate(model, "Sgd", base_learning_rate, kwargs, subtracts=bool(momentum))
    net = model.net
    args = {"momentum": float(momentum), "nesterov": nesterov}

    @for_each_parameter(model)
    def _(param: Any, gradient: Any) -> None:
        sparse = isinstance(gradient, GradientSlice)
        rate = _layer_rate(model, optimizer.learning_rate, param, gradient, lars)
        if momentum:
            moment = _zeros(model, optimizer, param, "_momentum")
            inputs = [values_of(gradient), moment, rate, param]
            outputs = [gradient_destination(model, gradient, param), moment, param]
            if sparse:
                net.SparseMomentumSGDUpdate([*inputs, gradient.indices], outputs, **args)
            else:
                net.MomentumSGDUpdate(inputs, outputs, **args)
        elif sparse:
            net.ScatterWeightedSum([param, constant(model, "ONE", 1), *gradient, rate], param)
        else:
            net.WeightedSum([param, constant(model, "ONE", 1), gradient, rate], param)

    return optimizer


def _one_axis_parameters(model: ModelHelper) -> set[Any]:
    """The parameters with one axis. One whose shape is not known counts if it is a bias."""
    shapes = workspace.InferShapesAndTypes([model.param_init_net])[0] | model.param_shapes
    return {
        p
        for p in model.param_to_grad
        if (len(shapes[p]) == 1 if p in shapes else p in model.biases)
    }


def build_adagrad(
    model: ModelHelper,
    base_learning_rate: float,
    *,
    epsilon: float = 1e-4,
    decay: float = 1,
    weight_decay: float = 0,
    lars: float | None = None,
    output_effective_lr: bool = False,
    output_effective_lr_and_update: bool = False,
    **kwargs: Any,
) -> Optimizer:
    """As in Caffe2, `weight_decay` spares the parameters with one axis, such as biases. `lars` is
    as for SGD. The last two options write a dense parameter's name + "_effective_lr" and "_update".
    """
    kwargs.pop("parameters", None)  # Caffe2 does not use it either.
    kwargs["counter_halflife"] = kwargs.get("counter_halflife", -1) > 0
    _refuse(kwargs, "rowWise", "counter_halflife", "weight_scale")
    _refuse(kwargs, "pruning_options", "swa_options", "ema_options")
    _refuse_if_sparse(model, kwargs, "sparse_dedup_aggregator")
    if lars is not None and weight_decay:
        raise _native.Error("Adagrad takes lars or weight_decay, but not both")
    optimizer = _add_rate(model, "Adagrad", base_learning_rate, kwargs)
    spared = _one_axis_parameters(model) if weight_decay else set()
    reports = ["_effective_lr"] if output_effective_lr or output_effective_lr_and_update else []
    reports += ["_update"] if output_effective_lr_and_update else []

    @for_each_parameter(model)
    def _(param: Any, gradient: Any) -> None:
        args = {"epsilon": float(epsilon), "decay": float(decay)}
        args["weight_decay"] = 0.0 if param in spared else float(weight_decay)
        state = [param, _zeros(model, optimizer, param, "_squared_sum")]
        rate = _layer_rate(model, optimizer.learning_rate, param, gradient, lars)
        if isinstance(gradient, GradientSlice):
            model.net.SparseAdagrad([*state, *gradient, rate], state, **args)
        else:
            outputs = [*state, *(param + suffix for suffix in reports)]
            model.net.Adagrad([*state, gradient, rate], outputs, **args)

    return optimizer


def build_adam(
    model: ModelHelper,
    base_learning_rate: float,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    **kwargs: Any,
) -> Optimizer:
    _refuse(kwargs, "rowWise", "use_lr_adaption")
    for option_of_lr_adaption in ("lr_alpha", "normalized_lr_adaption"):
        kwargs.pop(option_of_lr_adaption, None)
    _refuse_if_sparse(model, kwargs, "sparse_dedup_aggregator", "enableRAdam", "use_smart_decay")
    optimizer = _add_rate(model, "Adam", base_learning_rate, kwargs)
    args = {"beta1": float(beta1), "beta2": float(beta2), "epsilon": float(epsilon)}

    @for_each_parameter(model)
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
    *,
    decay: float = 0.9,
    momentum: float = 0,
    epsilon: float = 1e-5,
    **kwargs: Any,
) -> Optimizer:
    optimizer = _add_rate(model, "RmsProp", base_learning_rate, kwargs)
    args = {"decay": float(decay), "momentum": float(momentum), "epsilon": float(epsilon)}

    @for_each_parameter(model)
    def _(param: Any, gradient: Any) -> None:
        require_dense(param, gradient, "RmsProp")
        state = [_zeros(model, optimizer, param, n) for n in ("_mean_squares", "_momentum")]
        one, step = constant(model, "ONE", 1), gradient_destination(model, gradient, param)
        model.net.RmsProp([gradient, *state, one], [step, *state], **args)
        model.net.WeightedSum([param, one, step, optimizer.learning_rate], param)

    return optimizer


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds `weight_decay` times each weight, but no bias, to its gradient. Call it first."""
    decay_weights(model, model.weights, weight_decay)
