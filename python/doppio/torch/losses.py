"""The Fenchel-Young losses, of logits [N, C] and labels [N].

A row whose label is `ignore_index` has no loss and no gradient.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from doppio.torch import _operators

_REDUCTIONS = ("elementwise_mean", "mean", "sum", "none")


def _fixed_alpha_loss(
    op_type: str, alpha: float, x: Tensor, target: Tensor, with_size: bool, ignore_index: int
) -> Any:
    loss, p = _operators.loss(x, target, None, op_type, alpha, None, ignore_index)
    return (loss, (p > 0).sum(1, keepdim=True)) if with_size else loss


def _bisection_loss(
    op_type: str, alpha: float | Tensor, x: Tensor, target: Tensor, n_iter: int, ignore_index: int
) -> Tensor:
    given, value = _operators.split_parameter(alpha)
    return _operators.loss(x, target, given, op_type, value, n_iter, ignore_index)[0]


def sparsemax_loss(
    X: Tensor,
    target: Tensor,
    k: int | None = None,
    return_support_size: bool = False,
    ignore_index: int = -100,
) -> Any:
    return _fixed_alpha_loss("Sparsemax", 2.0, X, target, return_support_size, ignore_index)


def entmax15_loss(
    X: Tensor,
    target: Tensor,
    k: int | None = None,
    return_support_size: bool = False,
    ignore_index: int = -100,
) -> Any:
    return _fixed_alpha_loss("Entmax15", 1.5, X, target, return_support_size, ignore_index)


def entmax_bisect_loss(
    X: Tensor,
    target: Tensor,
    alpha: float | Tensor = 1.5,
    n_iter: int = 50,
    ignore_index: int = -100,
) -> Tensor:
    """A tensor `alpha` is a scalar or [N, 1], and has a gradient."""
    return _bisection_loss("EntmaxBisect", alpha, X, target, n_iter, ignore_index)


def sparsemax_bisect_loss(
    X: Tensor, target: Tensor, n_iter: int = 50, ignore_index: int = -100
) -> Tensor:
    return entmax_bisect_loss(X, target, 2, n_iter, ignore_index)


def normmax_bisect_loss(
    X: Tensor, target: Tensor, alpha: float | Tensor = 2, n_iter: int = 50, ignore_index: int = -100
) -> Tensor:
    """A tensor `alpha` is a scalar or [N, 1], and has no gradient."""
    return _bisection_loss("NormmaxBisect", alpha, X, target, n_iter, ignore_index)


class _ReducedLoss(nn.Module):
    def __init__(self, ignore_index: int, reduction: str) -> None:
        super().__init__()
        if reduction not in _REDUCTIONS:
            raise ValueError(f"reduction is {reduction!r}, but must be one of {_REDUCTIONS}")
        self.ignore_index, self.reduction = int(ignore_index), reduction

    def loss(self, X: Tensor, target: Tensor) -> Any:
        raise NotImplementedError

    def forward(self, X: Tensor, target: Tensor) -> Any:
        result = self.loss(X, target)
        loss, *rest = result if isinstance(result, tuple) else (result,)
        ignored = target == self.ignore_index
        loss = loss.masked_fill(ignored, 0)  # A subclass's `loss` may not have done so.
        if self.reduction == "sum":
            loss = loss.sum()
        elif self.reduction != "none":
            total = loss.sum(dtype=torch.promote_types(loss.dtype, torch.float32))
            loss = (total / (~ignored).sum().clamp(min=1)).to(loss.dtype)
        return (loss, *rest) if rest else loss


class SparsemaxLoss(_ReducedLoss):
    def __init__(
        self,
        k: int | None = None,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
        return_support_size: bool = False,
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.k, self.return_support_size = k, return_support_size

    def loss(self, X: Tensor, target: Tensor) -> Any:
        return sparsemax_loss(X, target, self.k, self.return_support_size, self.ignore_index)


class Entmax15Loss(_ReducedLoss):
    def __init__(
        self,
        k: int | None = 100,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
        return_support_size: bool = False,
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.k, self.return_support_size = k, return_support_size

    def loss(self, X: Tensor, target: Tensor) -> Any:
        return entmax15_loss(X, target, self.k, self.return_support_size, self.ignore_index)


class SparsemaxBisectLoss(_ReducedLoss):
    def __init__(
        self, n_iter: int = 50, ignore_index: int = -100, reduction: str = "elementwise_mean"
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.n_iter = n_iter

    def loss(self, X: Tensor, target: Tensor) -> Tensor:
        return sparsemax_bisect_loss(X, target, self.n_iter, self.ignore_index)


class EntmaxBisectLoss(_ReducedLoss):
    def __init__(
        self,
        alpha: float | Tensor = 1.5,
        n_iter: int = 50,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.alpha, self.n_iter = alpha, n_iter

    def loss(self, X: Tensor, target: Tensor) -> Tensor:
        return entmax_bisect_loss(X, target, self.alpha, self.n_iter, self.ignore_index)


class NormmaxBisectLoss(_ReducedLoss):
    def __init__(
        self,
        alpha: float | Tensor = 2,
        n_iter: int = 50,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.alpha, self.n_iter = alpha, n_iter

    def loss(self, X: Tensor, target: Tensor) -> Tensor:
        return normmax_bisect_loss(X, target, self.alpha, self.n_iter, self.ignore_index)
