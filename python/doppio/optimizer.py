"""Appends the updates of a model's parameters to its net, as in caffe2.python.optimizer.

Call `model.AddGradientOperators` first. A builder takes the keywords of its optimiser's class, and:

- `max_gradient_norm` lowers the rate of a step whose gradients have a larger joint L2 norm.
- `allow_lr_injection` multiplies the rate by what `set_lr_injection` was last given.
- `iter_val` is where the count of iterations starts.
- `learning_rate_blob` names the rate. If the net already has that blob, it is used as it is.

Any other keyword, such as `policy`, `stepsize` and `gamma`, goes to the LearningRate operator.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from doppio import _native, workspace
from doppio._graph.blobs import BlobReference
from doppio._optimizer_base import AuxOptimizerParams, Optimizer
from doppio._optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    RmsPropOptimizer,
    SgdOptimizer,
    WngradOptimizer,
)
from doppio._training import constant, decay_weights, for_each_parameter, gradients_of, values_of
from doppio.model_helper import ModelHelper

__all__ = [
    "AdadeltaOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "AuxOptimizerParams",
    "FtrlOptimizer",
    "Optimizer",
    "RmsPropOptimizer",
    "SgdOptimizer",
    "WngradOptimizer",
    "add_weight_decay",
    "build_adadelta",
    "build_adagrad",
    "build_adam",
    "build_ftrl",
    "build_multi_precision_sgd",
    "build_rms_prop",
    "build_sgd",
    "build_wngrad",
    "get_lr_injection",
    "set_lr_injection",
]

_INJECTION = BlobReference("lr_injection")


def set_lr_injection(lr_injection_value: float) -> None:
    """Sets the factor for the rates of optimisers that were built with `allow_lr_injection`."""
    workspace.FeedBlob(_INJECTION, np.array([lr_injection_value], np.float32))


def get_lr_injection() -> Any:
    return workspace.FetchBlob(_INJECTION)


def _rate_multiplier(model: ModelHelper, max_gradient_norm: float | None, injected: bool) -> Any:
    net, multiplier = model.net, None
    if max_gradient_norm is not None:
        gradients = map(values_of, gradients_of(model).values())
        norm = net.Sqrt(net.Sum([net.Sqr(net.ReduceL2(g, keepdims=0)) for g in gradients]))
        multiplier = net.Reciprocal(net.Clip(net.Scale(norm, scale=1 / max_gradient_norm), min=1.0))
    if not injected:
        return multiplier
    if not net.BlobIsDefined(_INJECTION):
        constant(model, str(_INJECTION), 1)
    return _INJECTION if multiplier is None else net.Mul([multiplier, _INJECTION])


def _build(
    model: ModelHelper,
    optimizer: Optimizer,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
) -> Optimizer:
    """A parameter whose ParameterInfo names an optimiser of its own is updated by that one."""
    infos = model.GetOptimizationParamInfo(gradients_of(model))
    chosen = {info.blob: info.optimizer for info in infos if info.optimizer}
    optimizer.add_lr_multiplier(_rate_multiplier(model, max_gradient_norm, allow_lr_injection))
    optimizer.add_rate(model)

    @for_each_parameter(model)
    def _(param: Any, gradient: Any) -> None:
        chosen.get(param, optimizer).update(model, param, gradient)

    return optimizer


def _builder(kind: Callable[..., Optimizer]) -> Callable[..., Optimizer]:
    def build(
        model: ModelHelper,
        base_learning_rate: float,
        max_gradient_norm: float | None = None,
        allow_lr_injection: bool = False,
        **kwargs: Any,
    ) -> Optimizer:
        return _build(
            model, kind(base_learning_rate, **kwargs), max_gradient_norm, allow_lr_injection
        )

    return build


def _builder_with_parameters(kind: Callable[..., Optimizer]) -> Callable[..., Optimizer]:
    """Three of Caffe2's builders have a further argument, which they do not use."""

    def build(
        model: ModelHelper,
        base_learning_rate: float,
        parameters: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Optimizer:
        return _builder(kind)(model, base_learning_rate, *args, **kwargs)

    return build


build_sgd = _builder(SgdOptimizer)
build_adam = _builder(AdamOptimizer)
build_rms_prop = _builder(RmsPropOptimizer)
build_adagrad = _builder_with_parameters(AdagradOptimizer)
build_adadelta = _builder_with_parameters(AdadeltaOptimizer)
build_wngrad = _builder_with_parameters(WngradOptimizer)


def build_ftrl(model: ModelHelper, engine: str = "", **kwargs: Any) -> Optimizer:
    return _build(model, FtrlOptimizer(**kwargs))


def build_multi_precision_sgd(
    model: ModelHelper, base_learning_rate: float, *args: Any, **kwargs: Any
) -> Optimizer:
    """SGD, for parameters that have no copy in another type."""
    for info in model.GetOptimizationParamInfo(gradients_of(model)):
        if info.blob_copy:
            raise _native.Error(f"'{info}' has a copy in another type, which is not implemented")
    return build_sgd(model, base_learning_rate, *args, **kwargs)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds `weight_decay` times each weight, but no bias, to its gradient. Call it first."""
    decay_weights(model, model.weights, weight_decay)
