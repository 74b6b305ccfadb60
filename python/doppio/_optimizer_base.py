"""What the optimisers share: the learning rate, and the state that they keep for each parameter."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from doppio import _native
from doppio._graph.blobs import BlobReference, GradientSlice
from doppio._graph.net import Net
from doppio._training import ON_CPU, constant, iteration

ITERATION = BlobReference("optimizer_iteration")


class AuxOptimizerParams(NamedTuple):
    """An optimiser's blobs: those that belong to one parameter, and those of all."""

    local: list[BlobReference]
    shared: list[BlobReference]


class Optimizer:
    """Adds a parameter's update to a net when it is called.

    Afterwards `learning_rate` is the blob of the rate. To resume, a checkpoint must hold `state`.
    """

    def __init__(
        self,
        rate: float,
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        iter_val: int = 0,
        learning_rate_blob: Any = None,
        **schedule: Any,
    ) -> None:
        if rate < 0:
            raise _native.Error(f"the learning rate is {rate}, but must not be negative")
        if lars is not None and lars < 0:
            raise _native.Error(f"lars is {lars}, but must not be negative")
        self.base_learning_rate = rate
        self.learning_rate: Any = None
        self.state: list[BlobReference] = []
        self._aggregator, self._lars, self._schedule = sparse_dedup_aggregator, lars, schedule
        self._first_iteration, self._rate_name = iter_val, learning_rate_blob
        self._multiplier: Any = None
        self._rate_net: Net | None = None  # The one that computes `learning_rate`.

    def __call__(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> None:
        """`param` is a blob, or without `grad` a ParameterInfo that has the gradient."""
        if grad is None:
            param, grad = param.blob, param.grad
        unknown: dict[str, Any] = {"param_to_grad": {}, "param_shapes": {}, "biases": []}
        model = SimpleNamespace(net=net, param_init_net=param_init_net, **unknown)
        self.update(model, BlobReference(param), grad)

    def update(self, model: Any, param: Any, gradient: Any) -> None:
        """The same, for a parameter of a ModelHelper."""
        if self._aggregator and isinstance(gradient, GradientSlice):
            gradient = model.net.DeduplicateGradientSlices(gradient, self._aggregator)
        self._add_update(model, param, gradient)

    def add_lr_multiplier(self, lr_multiplier: Any) -> None:
        """Multiplies the rate of the updates that follow by this blob."""
        self._multiplier, self._rate_net = lr_multiplier, None

    def scale_learning_rate(self, scale: float) -> None:
        """For the updates that follow, which then get a rate of their own."""
        self.base_learning_rate *= scale
        self._rate_net = None

    def get_auxiliary_parameters(self) -> AuxOptimizerParams:
        local = [blob for blob in self.state if blob != ITERATION]
        return AuxOptimizerParams(local, [blob for blob in self.state if blob == ITERATION])

    def add_rate(self, model: Any) -> Any:
        """Adds the rate once to each net. It is negative, unless the update subtracts its step."""
        net = model.net
        if self._rate_net is net:
            return self.learning_rate
        if not net.BlobIsDefined(ITERATION):
            iteration(model, ITERATION, self._first_iteration)
        if ITERATION not in self.state:
            self.state.insert(0, ITERATION)
        name = self._rate_name or BlobReference(net.NextName(f"{type(self).__name__}_0_lr_cpu"))
        if net.BlobIsDefined(name):
            rate = BlobReference(name, net)
        else:
            base_lr = float(
                self.base_learning_rate if self._subtracts() else -self.base_learning_rate
            )
            args = {"policy": "fixed", **self._schedule, "base_lr": base_lr}
            rate = net.LearningRate(ITERATION, name, device_option=ON_CPU, **args)
        if self._multiplier is not None:
            rate = net.Mul([rate, self._multiplier], BlobReference(net.NextName(f"{rate}_scaled")))
        self.learning_rate, self._rate_net = rate, net
        return rate

    def _subtracts(self) -> bool:
        return False

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        raise NotImplementedError

    def _rate_of(self, model: Any, param: Any, gradient: Any) -> Any:
        """The rate, scaled by LARS if that is on. As in Caffe2, not for a sparse gradient."""
        rate = self.add_rate(model)
        if self._lars is None or isinstance(gradient, GradientSlice):
            return rate
        largest = float(np.finfo(np.float32).max)
        decay, trust = constant(model, "ZERO", 0), constant(model, "ONE", 1)
        inputs = [param, gradient, decay, trust, constant(model, "lars_lr_max", largest)]
        factor = model.net.Lars(inputs, param + "_lars", offset=float(self._lars), lr_min=0.0)
        return model.net.Mul([rate, factor], param + "_lars_lr")

    def _fill(self, model: Any, name: Any, like: Any, value: float = 0.0, **args: Any) -> Any:
        """A new blob of `state`."""
        self.state.append(model.param_init_net.ConstantFill(like, name, value=value, **args))
        return self.state[-1]

    def _fill_rows(self, model: Any, name: Any, param: Any, **args: Any) -> Any:
        """The same, with an element for each row of `param`."""
        init = model.param_init_net
        rows = init.Slice(init.Shape(param, name + "_shape"), name + "_rows", starts=[0], ends=[1])
        return self._fill(model, name, rows, input_as_shape=1, **args)
