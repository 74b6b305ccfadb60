"""The optimisers, with the arguments that Caffe2's have, in its order.

Any other keyword is Optimizer's, or else goes to the LearningRate operator. An `engine` changes no
result.
"""

from __future__ import annotations

from typing import Any

from doppio import _native, workspace
from doppio._graph.blobs import GradientSlice
from doppio._optimizer_base import ITERATION, Optimizer
from doppio._training import constant, gradient_destination, require_dense, values_of
from doppio.proto import caffe2_pb2


def _operands(gradient: Any) -> list[Any]:
    return list(gradient) if isinstance(gradient, GradientSlice) else [gradient]


def _operator(model: Any, name: str, gradient: Any) -> Any:
    """The operator of this name, or its form for a sparse gradient."""
    return getattr(model.net, f"Sparse{name}" if isinstance(gradient, GradientSlice) else name)


def _require_sparse(param: Any, gradient: Any, option: str) -> None:
    if not isinstance(gradient, GradientSlice):
        raise _native.Error(f"'{param}' has a dense gradient, which {option} does not take")


def _reports(param: Any, gradient: Any, rate: bool, update: bool) -> list[Any]:
    """The outputs for the effective rate and the update, which only dense operators have."""
    suffixes = ["_effective_lr", "_update"][: 2 if update else 1 if rate else 0]
    return [] if isinstance(gradient, GradientSlice) else [param + suffix for suffix in suffixes]


class SgdOptimizer(Optimizer):
    """As in Caffe2, momentum is Nesterov's unless that is turned off."""

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0,
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(base_learning_rate, sparse_dedup_aggregator, lars, policy=policy, **kwargs)
        self.momentum, self.nesterov = float(momentum), nesterov

    def _subtracts(self) -> bool:
        return bool(self.momentum)

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        rate, net = self._rate_of(model, param, gradient), model.net
        sparse = isinstance(gradient, GradientSlice)
        if not self.momentum:
            add = net.ScatterWeightedSum if sparse else net.WeightedSum
            add([param, constant(model, "ONE", 1), *_operands(gradient), rate], param)
            return
        moment = self._fill(model, param + "_momentum", param)
        _operator(model, "MomentumSGDUpdate", gradient)(
            [values_of(gradient), moment, rate, param, *([gradient.indices] if sparse else [])],
            [gradient_destination(model, gradient, param), moment, param],
            momentum=self.momentum,
            nesterov=self.nesterov,
        )


class AdagradOptimizer(Optimizer):
    """As in Caffe2, `weight_decay` spares the parameters with one axis, such as biases."""

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 1,
        weight_decay: float = 0,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        *,
        counter_halflife: int = -1,
        **kwargs: Any,
    ) -> None:
        for option in ("pruning_options", "swa_options", "ema_options", "weight_scale"):
            if kwargs.pop(option, None):
                raise _native.Error(f"the option {option} is not implemented")
        if lars is not None and weight_decay:
            raise _native.Error("Adagrad takes lars or weight_decay, but not both")
        if rowWise and decay != 1:
            raise _native.Error("the option rowWise takes no decay")
        if counter_halflife > 0 and not rowWise:
            raise _native.Error("the option counter_halflife needs rowWise")
        super().__init__(alpha, sparse_dedup_aggregator, lars, policy=policy, **kwargs)
        self.epsilon, self.decay, self.weight_decay = map(float, (epsilon, decay, weight_decay))
        self.rowWise, self.counter_halflife = rowWise, counter_halflife
        self._reported = output_effective_lr, output_effective_lr_and_update

    def _weight_decay_of(self, model: Any, param: Any) -> float:
        """A parameter whose shape is not known is spared if it is a bias."""
        if not self.weight_decay:
            return 0.0
        shape = model.param_shapes.get(param)
        if shape is None:
            shape = workspace.InferShapesAndTypes([model.param_init_net])[0].get(str(param))
        spared = param in model.biases if shape is None else len(shape) == 1
        return 0.0 if spared else self.weight_decay

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        operands = [*_operands(gradient), self._rate_of(model, param, gradient)]
        args = {"epsilon": self.epsilon, "weight_decay": self._weight_decay_of(model, param)}
        if not self.rowWise:
            state = [param, self._fill(model, param + "_squared_sum", param)]
            outputs = [*state, *_reports(param, gradient, *self._reported)]
            _operator(model, "Adagrad", gradient)(
                [*state, *operands], outputs, decay=self.decay, **args
            )
            return
        _require_sparse(param, gradient, "rowWise")
        state = [param, self._fill_rows(model, param + "_avg_squared_sum", param)]
        if self.counter_halflife <= 0:
            model.net.RowWiseSparseAdagrad([*state, *operands], state, **args)
            return
        types, halflife = caffe2_pb2.TensorProto, {"counter_halflife": self.counter_halflife}
        counter = self._fill_rows(model, param + "_update_counter", param, dtype=types.DOUBLE)
        last = self._fill_rows(
            model, param + "_prev_update_iter", param, value=0, dtype=types.INT64
        )
        model.net.RowWiseSparseAdagrad([*state, *operands, counter], state, **args, **halflife)
        model.net.RowWiseCounter(
            [last, counter, gradient.indices, ITERATION], [last, counter], **halflife
        )


class AdamOptimizer(Optimizer):
    """As in Caffe2, `enableRAdam` and `use_smart_decay` are only for sparse gradients."""

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        policy: str = "fixed",
        use_lr_adaption: bool = False,
        lr_alpha: float = 0.01,
        normalized_lr_adaption: bool = True,
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        enableRAdam: bool = False,
        use_smart_decay: bool = False,
        **kwargs: Any,
    ) -> None:
        if sum(map(bool, (rowWise, enableRAdam, use_smart_decay))) > 1:
            raise _native.Error("Adam takes only one of rowWise, enableRAdam and use_smart_decay")
        if use_smart_decay and use_lr_adaption:
            raise _native.Error("Adam takes use_smart_decay or use_lr_adaption, but not both")
        super().__init__(alpha, sparse_dedup_aggregator, policy=policy, **kwargs)
        self.rowWise, self.enableRAdam, self.use_smart_decay = rowWise, enableRAdam, use_smart_decay
        self._args = {"beta1": float(beta1), "beta2": float(beta2), "epsilon": float(epsilon)}
        adaption = {"lr_alpha": float(lr_alpha), "normalized_lr_adaption": normalized_lr_adaption}
        self._adaption = adaption if use_lr_adaption else None

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        rate, net = self._rate_of(model, param, gradient), model.net
        sparse = isinstance(gradient, GradientSlice)
        adam, args = _operator(model, "Adam", gradient), dict(self._args)
        state = [param, self._fill(model, param + "_first_moment", param)]
        if self.rowWise:
            _require_sparse(param, gradient, "rowWise")
            adam = net.RowWiseSparseAdam
            state.append(self._fill_rows(model, param + "_avg_second_moment", param))
        else:
            state.append(self._fill(model, param + "_second_moment", param))
        if sparse and self.use_smart_decay:
            adam, dtype = net.SmartDecaySparseAdam, caffe2_pb2.TensorProto.INT64
            state.append(self._fill_rows(model, param + "_last_seen", param, value=0, dtype=dtype))
        if sparse and self.enableRAdam:
            args["enableRAdam"] = True
        direction = [param + "_effective_grad"] if self._adaption else []
        adam([*state, *_operands(gradient), rate, ITERATION], [*state, *direction], **args)
        if self._adaption:
            net.LearningRateAdaption(
                [rate, values_of(gradient), *direction], rate, **self._adaption
            )


class AdadeltaOptimizer(Optimizer):
    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 0.95,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, sparse_dedup_aggregator, policy=policy, **kwargs)
        self._args = {"epsilon": float(epsilon), "decay": float(decay)}

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        names = [param + "_squared_moment", param + "_squared_moment_update"]
        state = [param, *(self._fill(model, name, param) for name in names)]
        inputs = [*state, *_operands(gradient), self._rate_of(model, param, gradient)]
        _operator(model, "Adadelta", gradient)(inputs, state, **self._args)


class WngradOptimizer(Optimizer):
    def __init__(
        self,
        alpha: float = 1,
        epsilon: float = 1e-9,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        moment_init: float = 100,
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, sparse_dedup_aggregator, lars, policy=policy, **kwargs)
        self.epsilon, self.moment_init = float(epsilon), float(moment_init)
        self._reported = output_effective_lr, output_effective_lr_and_update

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        state = [param, self._fill(model, param + "_moment", [], self.moment_init, shape=[1])]
        inputs = [*state, *_operands(gradient), self._rate_of(model, param, gradient)]
        outputs = [*state, *_reports(param, gradient, *self._reported)]
        _operator(model, "Wngrad", gradient)(inputs, outputs, epsilon=self.epsilon)


class FtrlOptimizer(Optimizer):
    """Its rate is an argument of the operator, so it follows no policy."""

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 1e-4,
        lambda1: float = 0,
        lambda2: float = 0,
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
    ) -> None:
        super().__init__(alpha, sparse_dedup_aggregator)
        self._args = {"beta": float(beta), "lambda1": float(lambda1), "lambda2": float(lambda2)}

    def add_rate(self, model: Any) -> None:
        if self._multiplier is not None:
            raise _native.Error("the learning rate of Ftrl cannot be multiplied")

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        self.add_rate(model)
        if alpha := float(self.base_learning_rate):  # The operator divides by it.
            state = [param, self._fill(model, param + "_ftrl_nz", param, extra_shape=[2])]
            ftrl = _operator(model, "Ftrl", gradient)
            ftrl([*state, *_operands(gradient)], state, alpha=alpha, **self._args)


class RmsPropOptimizer(Optimizer):
    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0,
        epsilon: float = 1e-5,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy=policy, **kwargs)
        self._args = {"decay": float(decay), "momentum": float(momentum), "epsilon": float(epsilon)}

    def _add_update(self, model: Any, param: Any, gradient: Any) -> None:
        require_dense(param, gradient, "RmsProp")
        rate = self._rate_of(model, param, gradient)
        state = [self._fill(model, param + name, param) for name in ("_mean_squares", "_momentum")]
        one, step = constant(model, "ONE", 1), gradient_destination(model, gradient, param)
        model.net.RmsProp([gradient, *state, one], [step, *state], **self._args)
        model.net.WeightedSum([param, one, step, rate], param)
