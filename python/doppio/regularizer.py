"""Penalties and constraints for one parameter, as in caffe2.python.regularizer.

Call one with `by=RegularizationBy.ON_LOSS` before the gradients, and add what it returns to the
loss. Call it with `AFTER_OPTIMIZER` after the updates. Each acts at only one of those two points.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from doppio import _native
from doppio._graph.blobs import GradientSlice
from doppio._graph.net import Net

__all__ = [
    "BoundedGradientProjection",
    "ConstantNorm",
    "ElasticNet",
    "GroupL1Norm",
    "L1Norm",
    "L2Norm",
    "MaxNorm",
    "RegularizationBy",
    "Regularizer",
    "SparseL1Norm",
    "SparseL2Norm",
    "SparseLpNorm",
]


class RegularizationBy:
    AFTER_OPTIMIZER = "after_optimizer"
    ON_LOSS = "on_loss"


class Regularizer:
    """A subclass overrides one of the two private methods, which have Caffe2's names."""

    def __call__(
        self, net: Net, param_init_net: Net, param: Any, grad: Any = None, by: str | None = None
    ) -> Any:
        if by == RegularizationBy.ON_LOSS:
            return self._run_on_loss(net, param_init_net, param, grad)
        if by == RegularizationBy.AFTER_OPTIMIZER:
            return self._run_after_optimizer(net, param_init_net, param, grad)
        raise _native.Error(f"`by` must be one of RegularizationBy's, not {by!r}")

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        return None

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> Any:
        return None


def _factor(value: float) -> float:
    if value < 0:
        raise _native.Error(f"the factor of a penalty is {value}, but must not be negative")
    return float(value)


class ElasticNet(Regularizer):
    """`l1` times the sum of magnitudes, plus `l2` times the sum of squares."""

    def __init__(self, l1: float, l2: float) -> None:
        self._terms = {"Abs": _factor(l1), "Sqr": _factor(l2)}

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        elements = net.FlattenToVec(param)
        terms = {name: factor for name, factor in self._terms.items() if factor} or self._terms
        return net.Sum(
            [net.Scale(net.ReduceSum(getattr(net, f)(elements)), scale=k) for f, k in terms.items()]
        )


class L1Norm(ElasticNet):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(reg_lambda, 0)


class L2Norm(ElasticNet):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(0, reg_lambda)


class GroupL1Norm(Regularizer):
    """The sum over groups of a matrix's columns of their L2 norm times the root of their number."""

    def __init__(
        self, reg_lambda: float, groups: Sequence[int], stabilizing_val: float = 0
    ) -> None:
        self.reg_lambda, self.groups = _factor(reg_lambda), groups
        self.stabilizing_val = stabilizing_val

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        columns = net.ReduceSum(net.Sqr(param), axes=[0], keepdims=0)
        squares = net.LengthsSum([columns, net.Const(np.array(self.groups, np.int32))])
        norms = net.Sqrt(net.Add([squares, net.Const(np.float32(self.stabilizing_val))]))
        factors = np.array(self.reg_lambda * np.sqrt(self.groups), np.float32)
        return net.ReduceSum(net.Mul([norms, net.Const(factors)]))


class _OnUpdatedRows(Regularizer):
    """Runs an operator on the rows of a table that its sparse gradient names."""

    def __init__(self, op_type: str, **args: Any) -> None:
        self._op_type, self._args = op_type, args

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> None:
        if not isinstance(grad, GradientSlice):
            raise _native.Error(f"{type(self).__name__} needs a sparse gradient for '{param}'")
        getattr(net, self._op_type)([param, grad.indices], param, **self._args)


class MaxNorm(_OnUpdatedRows):
    def __init__(self, norm: float = 1) -> None:
        super().__init__("SparseNormalize", use_max_norm=True, norm=float(norm))


class ConstantNorm(_OnUpdatedRows):
    def __init__(self, norm: float = 1) -> None:
        super().__init__("SparseNormalize", use_max_norm=False, norm=float(norm))


class SparseLpNorm(_OnUpdatedRows):
    def __init__(self, p: float, reg_lambda: float) -> None:
        super().__init__("SparseLpRegularizer", p=float(p), reg_lambda=float(reg_lambda))


class SparseL1Norm(SparseLpNorm):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(1, reg_lambda)


class SparseL2Norm(SparseLpNorm):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(2, reg_lambda)


class BoundedGradientProjection(Regularizer):
    """Keeps the parameter between `lb` and `ub`. An open bound is moved inwards by `epsilon`."""

    def __init__(
        self,
        lb: float | None = None,
        ub: float | None = None,
        left_open: bool = False,
        right_open: bool = False,
        epsilon: float | None = None,
    ) -> None:
        margin = 1e-9 if epsilon is None else epsilon
        self._min = -np.inf if lb is None else float(lb + margin * left_open)
        self._max = np.inf if ub is None else float(ub - margin * right_open)
        if self._min > self._max:
            raise _native.Error(f"no number lies between the bounds {lb} and {ub}")

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> None:
        rows = [grad.indices] if isinstance(grad, GradientSlice) else []
        net.EnsureClipped([param, *rows], param, min=self._min, max=self._max)
